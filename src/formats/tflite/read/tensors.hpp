// The types, contents and scales of tensors.
#pragma once

#include "formats/tflite/read/file.hpp"
#include "formats/tflite/scales.hpp"

namespace netgraft::tflite {

/// Integers of 2 and 4 bits count as int8. It is undefined for a resource and for a list.
DType dtype_of(const fb::Tensor& tensor);
bool is_resource(const fb::Tensor& tensor);
Type type_of(const fb::Tensor& tensor);
/// Nothing if it is no constant. A sparse one is filled out.
std::optional<Tensor> content_of(const File& file, const fb::Tensor& tensor);
/// Nothing unless it holds quantised integers.
std::optional<Scales> scales_of(const File& file, const fb::Subgraph& subgraph, const fb::Tensor& tensor);

}  // namespace netgraft::tflite
