netgraft_library(formats/tfjs USES backend formats/keras formats/tensorflow
  EXTERNAL nlohmann_json::nlohmann_json protobuf::libprotobuf absl::strings)
target_include_directories(netgraft_formats_tfjs SYSTEM PRIVATE ${CMAKE_BINARY_DIR}/generated)
add_dependencies(netgraft_formats_tfjs schemas_of_formats_tensorflow)
