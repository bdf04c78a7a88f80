#include "onnx/extras.hpp"

#include <onnx/onnx_pb.h>

#include "platform/error.hpp"

namespace netgraft {
namespace {

template <typename Message>
Message parsed(const std::string& extras) {
  Message message;
  ensure(message.ParseFromString(extras), "stored extras don't parse");
  return message;
}

/// Value::initializer_extras is a graph that holds just that initializer, dense or sparse.
onnx::TensorProto dense_initializer(const Value& value) {
  const auto holder = parsed<onnx::GraphProto>(value.initializer_extras);
  return holder.initializer_size() > 0 ? holder.initializer(0) : onnx::TensorProto();
}

/// A holder with only what outlives the content.
onnx::GraphProto bare_holder(const Value& value) {
  onnx::GraphProto holder;
  *holder.add_initializer()->mutable_metadata_props() = dense_initializer(value).metadata_props();
  return holder;
}

void forget_labels(auto& extras) {
  if (extras.empty()) return;
  auto info = parsed<onnx::ValueInfoProto>(extras);
  if (!info.type().tensor_type().has_shape()) return;
  for (auto& dim : *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) dim.clear_dim_param();
  extras = info.SerializeAsString();
}

}  // namespace

Strings size_labels(const std::string& extras) {
  const auto info = parsed<onnx::ValueInfoProto>(extras);
  Strings labels;
  for (const auto& dim : info.type().tensor_type().shape().dim()) labels.push_back(dim.dim_param());
  return labels;
}

void forget_size_labels(Graph& graph) {
  for (Graph* inner : graph.all_graphs()) {
    for (const Node* node : inner->nodes()) {
      for (Value* output : node->outputs()) forget_labels(output->extras);
    }
    if (inner == &graph) continue;
    for (Value* input : inner->inputs()) forget_labels(input->extras);
    for (size_t i = 0; i < inner->outputs().size(); ++i) forget_labels(inner->output_info(i).extras);
  }
}

std::string doc_string_of(const Graph& graph) { return parsed<onnx::GraphProto>(graph.extras).doc_string(); }

bool has_initializer(const Value& value) {
  return value.producer() == nullptr && (!value.is_input() || value.default_value || !value.initializer_extras.empty());
}

bool is_sparse_initializer(const Value& value) {
  return parsed<onnx::GraphProto>(value.initializer_extras).sparse_initializer_size() > 0;
}

Stripped stripping_of(const Value& value) {
  const std::string mark = dense_initializer(value).doc_string();
  if (!mark.contains(kWeightlessMark)) return Stripped::No;
  return mark.ends_with("/SPARSE_2_4") ? Stripped::Sparse : Stripped::Dense;
}

void strip_initializer(Value& value, DType dtype, const Ints& shape, Stripped kind) {
  onnx::GraphProto holder = bare_holder(value);
  onnx::TensorProto& proto = *holder.mutable_initializer(0);
  proto.set_data_type(std::to_underlying(dtype));
  proto.mutable_dims()->Assign(shape.begin(), shape.end());
  proto.set_doc_string(fmt::format("{}/{}", kWeightlessMark, kind == Stripped::Sparse ? "SPARSE_2_4" : ""));
  value.initializer_extras = holder.SerializeAsString();
  value.constant.reset();
  value.default_value.reset();
}

Type hollow_initializer_type(const Value& value) {
  if (!value.is_input() || is_sparse_initializer(value)) return value.type;
  const onnx::TensorProto proto = dense_initializer(value);
  return {dtype_from_onnx(proto.data_type()), to_shape(proto.dims())};
}

void restore_initializer(Value& value, Tensor content) {
  value.initializer_extras = bare_holder(value).SerializeAsString();
  if (value.is_input()) {
    value.default_value = std::move(content);
  } else {
    value.constant = std::move(content);
  }
}

}  // namespace netgraft
