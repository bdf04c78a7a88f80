#include "onnx/sparse.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>

#include "onnx/extras.hpp"
#include "onnx/proto.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "platform/file_range.hpp"

namespace netgraft {
namespace {

Tensor content_of(const onnx::TensorProto& proto) {
  return tensor_from_proto(proto, proto.has_raw_data() ? std::optional(FileRange::of(proto.raw_data())) : std::nullopt);
}

/// The indices are positions in the flattened tensor, or rows of coordinates.
Ints flat_positions(const Tensor& indices, const Ints& shape) {
  const Ints sizes = indices.rank() == 1 ? Ints{element_count(shape)} : shape;
  require(indices.rank() == 1 || (indices.rank() == 2 && !shape.empty() && indices.shape()[1] == std::ssize(shape)),
          "its indices don't fit its shape");
  const Ints coordinates = indices.ints();
  Ints positions(indices.shape()[0]);
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t size = sizes[i % sizes.size()];
    require(coordinates[i] >= 0 && coordinates[i] < size, "the index {} is out of range", coordinates[i]);
    int64_t& position = positions[i / sizes.size()];
    position = (position * size) + coordinates[i];
  }
  return positions;
}

Tensor dense_content(const Value& value) {
  onnx::GraphProto holder;
  ensure(holder.ParseFromString(value.initializer_extras.str()), "stored extras don't parse");
  const onnx::SparseTensorProto& sparse = holder.sparse_initializer(0);
  const Ints shape(sparse.dims().begin(), sparse.dims().end());
  const Tensor values = content_of(sparse.values());
  const Ints positions = flat_positions(content_of(sparse.indices()), shape);
  require(std::ssize(positions) == values.count(), "it has {} values for {} indices", values.count(), positions.size());
  const int64_t width = bit_width(values.dtype()) / 8;
  return Tensor::computed(values.dtype(), shape, std::array{values}, [=](char* out) {
    std::fill_n(out, byte_size(values.dtype(), shape), 0);
    const Bytes stored = values.bytes();
    for (size_t i = 0; i < positions.size(); ++i)
      std::copy_n(stored.data() + (i * width), width, out + (positions[i] * width));
  });
}

}  // namespace

void fill_in_sparse_initializers(Graph& graph) {
  const auto is_standard = [](const Use& use) { return use.user->is_standard() && is_standard_operator(use.user->op); };
  for (const Graph* inner : graph.all_graphs()) {
    for (Value* value : inner->constants()) {
      if (value->constant || !is_sparse_initializer(*value) || bit_width(value->dtype()) < 8) continue;
      if (std::ranges::none_of(value->uses(), is_standard)) continue;
      value->constant = in_context([&] { return fmt::format("sparse initializer '{}'", value->name); },
                                   [&] { return dense_content(*value); });
      value->initializer_extras.clear();
      value->extras.clear();
    }
  }
}

}  // namespace netgraft
