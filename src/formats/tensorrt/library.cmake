netgraft_library(formats/tensorrt USES backend formats/onnx EXTERNAL nlohmann_json::nlohmann_json absl::strings)
