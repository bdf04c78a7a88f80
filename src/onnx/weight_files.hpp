// The files beside an ONNX result that hold its weights.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "onnx/io.hpp"
#include "platform/destination.hpp"

namespace netgraft {

class WeightFiles {
 public:
  WeightFiles(const Path& model, const OnnxWriteOptions& options);

  /// What the model calls the file. Only with a file for each tensor does `index` matter.
  std::string location(size_t index) const;
  /// Tells the OutputTransaction of that file, and returns its path.
  Path plan(size_t index);
  /// Files that were named after the model that is replaced, and that nothing needs once it is.
  std::vector<Path> stale();

 private:
  bool is_used_by_model_before(const Path& file);
  bool is_used_by_neighbour(const Path& file);

  Destination model_;
  std::string default_name_;
  std::string name_;
  bool one_file_per_tensor_;
  std::set<Path> planned_;
  /// Real paths, which are looked up when first needed.
  std::optional<std::set<Path>> of_model_before_;
  std::optional<std::set<Path>> of_neighbours_;
};

/// Lets the OutputTransaction know before any work what write_onnx() is going to write beside `path`.
void plan_weight_files(const Path& path, const OnnxWriteOptions& options);

}  // namespace netgraft
