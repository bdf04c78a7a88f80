// What TensorRT's ONNX parser refuses, worked out without it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/legalize.hpp"

namespace netgraft::tensorrt {

/// TensorRT for RTX has no plugins, through which classic TensorRT runs some standard operators.
enum class Flavor : uint8_t { Classic, Rtx };

/// For an inferred model.
std::vector<Refusal> refusals_of(const Model& model, Flavor flavor);
/// Empty if the node will do.
std::string objection_to(const Node& node, Flavor flavor);

/// Spells refused nodes with others, where that can be done exactly. Returns all that was refused before.
std::vector<Refusal> rewrite_for_parser(Model& model, Flavor flavor);

}  // namespace netgraft::tensorrt
