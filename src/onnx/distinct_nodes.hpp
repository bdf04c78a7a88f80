#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// A model with one node of each kind that ONNX's checker and inference can tell apart, by operator, attributes, types
/// and the constants that steer shapes. It has the same interface, and inputs in place of the other nodes' results.
/// `model` must have no functions.
Model distinct_nodes(const Model& model);

}  // namespace netgraft
