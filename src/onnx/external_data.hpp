#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "support/file_range.hpp"

namespace onnx {
class TensorProto;
}

namespace netgraft {

/// Opens the weight files that a model names, and none outside its folder.
class ExternalData {
 public:
  ExternalData(const Path& model, Path folder);
  /// `size` is what the tensor's type and shape need.
  FileRange find(const onnx::TensorProto& tensor, uint64_t size);
  /// The real path of the tensor's file, which need not exist.
  const Path& path_of(const onnx::TensorProto& tensor);

 private:
  const FileRange& open(const std::string& location);

  Path folder_;
  Path model_;
  std::map<std::string, FileRange> files_;
  std::map<std::string, Path> paths_;
};

}  // namespace netgraft
