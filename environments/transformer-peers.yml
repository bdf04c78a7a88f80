name: netgraft-transformer-peers
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - pip
