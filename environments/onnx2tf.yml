# The peer of bench/to_tflite_bench.py. onnx2tf.txt lists what pip adds.
name: netgraft-onnx2tf
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
