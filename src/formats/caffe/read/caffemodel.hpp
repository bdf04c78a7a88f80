// The weights in a .caffemodel of any generation. Only names and blobs are read: forks give the field numbers of
// parameters different meanings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.hpp"
#include "platform/file_range.hpp"

namespace netgraft::caffe {

struct StoredLayer {
  std::string name;
  /// As float32 in the file's shape. They are read from the file only when they are needed.
  std::vector<Tensor> blobs;
};

/// The layers that have blobs, in the file's order.
std::vector<StoredLayer> read_caffemodel(const Path& path);
/// Only the current generation can be told from other protobuf files by its start.
bool starts_like_caffemodel(std::string_view bytes);

}  // namespace netgraft::caffe
