// ONNX files and text to and from the IR.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "ir/model.hpp"
#include "platform/file_range.hpp"

namespace netgraft {

struct OnnxReadOptions {
  /// Where external weights are, if not beside the model.
  Path external_data_folder;
  /// External weights aren't opened. They keep their place in the file and have no content here.
  bool ignore_external_data = false;
  /// Told the real path of each weights file that the model names.
  std::function<void(const Path&)> on_data_file;
};

/// Weights stay in their mapped files. Values have the types that the file states: run infer_model() next.
Model read_onnx(const Path& path, const OnnxReadOptions& options = {});
/// ONNX's text syntax.
Model parse_onnx_text(std::string_view text);

struct OnnxWriteOptions {
  /// The name of a weights file beside the model; empty for MODEL.data. Past 2 GB one is written regardless.
  std::optional<std::string> external_data;
  /// Smaller tensors stay in the model.
  uint64_t external_threshold = 1024;
  bool one_file_per_tensor = false;
};

struct WrittenOnnx {
  uint64_t bytes = 0;
  /// Why ONNX's checker will reject the file, though it is as the user wants it. Empty if it is valid.
  Strings objections;
};

/// Validates and writes, one tensor at a time, through the OutputTransaction. If it throws, existing files are
/// untouched.
WrittenOnnx write_onnx(const Model& model, const Path& path, const OnnxWriteOptions& options = {});
/// The whole file in memory, not validated.
std::string serialize_onnx(const Model& model);
std::string to_onnx_text(const Model& model);
/// Runs ONNX's checker and strict inference on a copy without weights.
void validate_onnx(const Model& model);

/// The oldest IR version that has this opset.
int64_t ir_version_for(int opset);

}  // namespace netgraft
