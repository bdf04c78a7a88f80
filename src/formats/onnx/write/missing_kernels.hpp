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

/// Asks the runtime about the standard operators of an inferred model, but loads it only if one of them is unusual.
std::vector<MissingKernel> missing_cpu_kernels(const Model& model);

/// What they are and what to do, as indented lines. Empty if there are none.
std::string describe(const std::vector<MissingKernel>& kernels);

}  // namespace netgraft
