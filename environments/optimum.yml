# The programs that load what netgraft makes of a Hugging Face folder. optimum.txt lists what pip adds.
name: netgraft-optimum
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - pip
