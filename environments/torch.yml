# The reference for the tests of PyTorch, which also exports the models that the ONNX bench times.
# torch.txt lists what pip adds.
# PyPI's own build of it brings several gigabytes of CUDA.
name: netgraft-torch
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - torchvision 0.28.* cpu*
  - pip
