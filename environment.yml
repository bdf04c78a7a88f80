# Everything that builds netgraft. scripts/environment creates it.
name: netgraft
channels:
  - conda-forge
dependencies:
  - gxx=14.4.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - mold=2.40.4
  - libonnx=1.22.0
  - libprotobuf=7.35.1
  - onnxruntime-cpp 1.24.2 *cpu
  - flatbuffers=25.12.19
  - miniz=3.1.1
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - hdf5 1.14.6 nompi*
  - snappy=1.2.2
  - libcrc32c=1.1.2
  - nlohmann_json=3.12.0
  - cli11=2.7.2
  - fmt=12.2.0
  - gtest=1.18.0
  # scripts/environment fills in the machine's platform. The wheel's tag names this version of the C library.
  - sysroot_$PLATFORM=2.28
