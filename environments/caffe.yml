# For the Caffe tests, with OpenCV as the reference for the layers of forks. caffe.txt lists what pip adds.
name: netgraft-caffe
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
