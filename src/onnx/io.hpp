// ONNX files and text to and from the IR.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "ir/model.hpp"
#include "support/file_range.hpp"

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
  /// The real paths of files that must not be replaced.
  std::set<Path> spared_files;
};

/// Makes `write` spare the weights files that `read` finds in `source`, unless `output` replaces that model as well.
void spare_source_weights(const Path& source, OnnxReadOptions& read, const Path& output, OnnxWriteOptions& write);

/// Validates and writes, one tensor at a time. If it throws, existing files are untouched. Returns the bytes written.
uint64_t write_onnx(const Model& model, const Path& path, const OnnxWriteOptions& options = {});
/// The whole file in memory, not validated.
std::string serialize_onnx(const Model& model);
std::string to_onnx_text(const Model& model);
/// Runs ONNX's checker and strict inference on a copy without weights.
void validate_onnx(const Model& model);

/// The oldest IR version that has this opset.
int64_t ir_version_for(int opset);

/// Whether writing `output` does away with `source`. Writing over a link leaves the file that it points to.
bool replaces_file(const Path& source, const Path& output);

}  // namespace netgraft
