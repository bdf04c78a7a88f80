# Everything that builds and lints netgraft. scripts/environment creates it.
name: netgraft
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake>=3.28
  - ninja
  - ccache
  - mold
  - libonnx=1.22
  - libprotobuf
  - onnxruntime-cpp 1.24.* *cpu
  - flatbuffers
  - miniz
  - libjpeg-turbo>=3
  - libpng
  - hdf5 1.14.* nompi*
  - snappy
  - libcrc32c
  - nlohmann_json
  - cli11
  - fmt
  - gtest
