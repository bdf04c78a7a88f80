netgraft_library(formats/tensorrt USES backend EXTERNAL nlohmann_json::nlohmann_json absl::strings)
