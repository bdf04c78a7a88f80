netgraft_library(formats/paddle USES backend EXTERNAL protobuf::libprotobuf nlohmann_json::nlohmann_json)
