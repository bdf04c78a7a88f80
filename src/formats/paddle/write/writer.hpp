// Writes a model for Paddle: as programs of both generations, and as Python code.
#pragma once

#include "backend/legalize.hpp"
#include "ir/model.hpp"
#include "platform/file_range.hpp"

namespace netgraft::paddle {

/// The ONNX operators that lower() takes, sorted.
Strings writable_operators();

/// Replaces the nodes of an inferred model at kLoweringOpset with Paddle's, which primitives.hpp describes.
/// Returns all that is in the way, and the model is then of no use.
Refusals lower(Model& model);

struct WriteOptions {
  /// The layout of X2Paddle 0.8.
  bool is_legacy = false;
  /// In that layout, whether the parameters of the program share one file.
  bool merges_parameters = false;
  /// In the current layout, what the names of the static model's files start with.
  std::string program = "inference_model/model";
  /// Of the generated Layer.
  std::string class_name = "ONNXModel";
};

/// Lets the OutputTransaction know before any work which files write() is going to make, as far as their names are
/// fixed. Returns those of an earlier result that it may replace.
std::vector<Path> plan_files(const Path& folder, const WriteOptions& options);

/// Takes a lowered model, and names its values. If it throws, existing files are untouched. Returns the bytes written.
uint64_t write(Model& model, const Path& folder, const WriteOptions& options);

}  // namespace netgraft::paddle
