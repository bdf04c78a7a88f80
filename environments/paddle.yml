# The reference for the tests of Paddle 3's JSON programs. paddle.txt lists what pip adds.
name: netgraft-paddle
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
