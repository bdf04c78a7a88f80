// The command line of NVIDIA's own tool, for the machine that has TensorRT.
#pragma once

#include "formats/tensorrt/write/engine.hpp"

namespace netgraft::tensorrt {

/// In that release's spelling. A further line may say what it leaves out. `model` may be null.
std::string trtexec_line(const Release& release, const std::vector<Choice>& choices,
                         const std::vector<Profile>& profiles, const Path& onnx, const Path& engine,
                         const Model* model);

std::string for_the_shell(const std::string& word);

}  // namespace netgraft::tensorrt
