#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "platform/file_range.hpp"

namespace onnx {
class TensorProto;
}

namespace netgraft {

/// Opens the weight files that a model names, and none outside its folder.
class ExternalData {
 public:
  /// `stays_unopened` says that a result is going to name the same files.
  ExternalData(const Path& model, Path folder, bool stays_unopened);
  /// `size` is what the tensor's type and shape need.
  FileRange find(const onnx::TensorProto& tensor, uint64_t size);
  /// The real path of the tensor's file, which need not exist. That makes it an input of the OutputTransaction.
  const Path& path_of(const onnx::TensorProto& tensor);

 private:
  const FileRange& open(const std::string& location);

  Path folder_;
  Path model_;
  bool stays_unopened_;
  std::map<std::string, FileRange> files_;
  std::map<std::string, Path> paths_;
};

}  // namespace netgraft
