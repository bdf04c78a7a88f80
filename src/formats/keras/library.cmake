netgraft_library(formats/keras USES backend formats/tensorflow EXTERNAL nlohmann_json::nlohmann_json absl::strings)

find_path(HDF5_INCLUDE_DIR hdf5.h REQUIRED)
find_library(HDF5_LIBRARY hdf5 REQUIRED)
# HDF5 is loaded on first use, by the name that holds for all of its compatible releases.
file(REAL_PATH ${HDF5_LIBRARY} hdf5_file)
string(REGEX MATCH "libhdf5[^/0-9]*[0-9]+(\\.dylib)?" hdf5_name ${hdf5_file})
target_include_directories(netgraft_formats_keras SYSTEM PRIVATE ${HDF5_INCLUDE_DIR})
target_compile_definitions(netgraft_formats_keras PRIVATE NETGRAFT_HDF5="${hdf5_name}")
