# The linters and sanitizers. They are apart from the build environment so that a first conversion does not wait for them.
name: netgraft-lint
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - clang-tools=22.1.0
  - clang-format=22.1.0
  - clang=22.1.0
  - clangxx=22.1.0
  - compiler-rt=22.1.0
  - actionlint=1.7.12
