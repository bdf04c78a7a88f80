netgraft_library(formats/huggingface USES backend formats/torch EXTERNAL nlohmann_json::nlohmann_json absl::strings)
