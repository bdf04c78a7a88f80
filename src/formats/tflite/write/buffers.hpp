// The weights of a file. They follow the FlatBuffer's tables, so that those are all that is held in memory.
#pragma once

#include <unordered_map>

#include "formats/tflite/schema_generated.h"
#include "ir/tensor.hpp"
#include "platform/output_file.hpp"

namespace netgraft::tflite {

class Buffers {
 public:
  /// Its number. Equal tensors share one.
  uint32_t add(const Tensor& content);
  /// Whether they are too large to be vectors of the FlatBuffer, which is what every runtime reads.
  bool need_offsets() const;
  /// Once all are added.
  std::vector<flatbuffers::Offset<fb::Buffer>> add_tables(flatbuffers::FlatBufferBuilder& builder) const;
  /// Takes the finished FlatBuffer, and returns the size of the file.
  uint64_t write(flatbuffers::FlatBufferBuilder& builder, const Path& path) const;

 private:
  std::vector<Tensor> contents_;
  std::unordered_multimap<size_t, uint32_t> by_fingerprint_;
  uint64_t bytes_ = 0;
};

}  // namespace netgraft::tflite
