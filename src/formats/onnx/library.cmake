netgraft_library(formats/onnx USES backend EXTERNAL nlohmann_json::nlohmann_json)
