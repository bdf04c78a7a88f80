netgraft_library(formats/torch USES backend EXTERNAL nlohmann_json::nlohmann_json absl::strings)
