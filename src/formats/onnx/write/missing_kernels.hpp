// Nodes that ONNX allows, but that ONNX Runtime can't run on a CPU.
#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"

namespace netgraft {

struct MissingKernel {
  std::string op;
  DType dtype;
  size_t count = 0;
  /// One such node, for people.
  std::string example;
};

/// The type by which the runtime chooses a kernel.
DType kernel_type(const Node& node);
/// Loads a model of this node alone. One that is refused for another reason says nothing about kernels.
bool lacks_cpu_kernel(const Node& node, int opset);
/// Outside functions.
std::vector<Node*> nodes_without_cpu_kernel(const Model& model);

/// Asks the runtime about the standard operators of an inferred model, but loads it only if one of them is unusual.
std::vector<MissingKernel> missing_cpu_kernels(const Model& model);

/// What they are and what to do, as indented lines. Empty if there are none.
std::string describe(const std::vector<MissingKernel>& kernels);

}  // namespace netgraft
