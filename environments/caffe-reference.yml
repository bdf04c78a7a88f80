# BVLC Caffe itself. It exists only for Python 3.6, so the tests run it as a process of its own.
name: netgraft-caffe-reference
channels:
  - conda-forge
dependencies:
  - python=3.6
  - caffe=1.0
  # Caffe was built against 4.2, and runs with this one through the links that the test harness makes.
  - libopencv=4.5.1
