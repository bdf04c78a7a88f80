# For the tests that start from ONNX, and the peers that they are compared with. onnx.txt lists what pip adds.
name: netgraft-onnx
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
