# Runs what netgraft writes as TFLite. Mesa's lavapipe stands in for a GPU. litert.txt lists what pip adds.
name: netgraft-litert
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - libvulkan-loader
  - mesa-lavapipe
