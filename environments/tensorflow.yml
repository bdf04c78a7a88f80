# The reference for the TensorFlow tests. tensorflow.txt lists what pip adds.
name: netgraft-tensorflow
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
