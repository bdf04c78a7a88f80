# The headers of LLVM's standard library, which macOS has.
name: netgraft-libcxx
channels:
  - conda-forge
dependencies:
  - libcxx-devel=22.1
