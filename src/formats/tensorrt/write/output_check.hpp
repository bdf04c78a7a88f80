// TensorRT reads some operators otherwise than ONNX does, without a word. Where that changes a shape, it shows here.
#pragma once

#include "formats/tensorrt/write/profiles.hpp"

namespace netgraft::tensorrt {

/// The shapes of the inputs that have dynamic dimensions.
using InputSizes = std::map<std::string, Ints>;

/// The bounds of each profile, and the sizes next to its lowest, as strides round odd and even sizes differently.
std::vector<InputSizes> sizes_to_check(const Model& model, const std::vector<Profile>& profiles);

/// Throws if the outputs that TensorRT finds at these sizes differ from the graph's in shape or type.
void require_same_outputs(const Model& model, const InputSizes& sizes,
                          const std::vector<std::pair<std::string, Type>>& parsed);

}  // namespace netgraft::tensorrt
