# The reference for the tests of Paddle's protobuf programs. paddle2.txt lists what pip adds.
name: netgraft-paddle2
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
