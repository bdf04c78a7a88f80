#include "onnx/proto.hpp"

#include <onnx/onnx_pb.h>

#include "platform/error.hpp"

namespace netgraft {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;
using onnx::TypeProto;

struct Layouts {
  Layouts() {
    tensor = {.payload = TensorProto::kRawDataFieldNumber,
              .packed_payloads = {TensorProto::kFloatDataFieldNumber, TensorProto::kDoubleDataFieldNumber}};
    attribute.children = {{AttributeProto::kTFieldNumber, &tensor}, {AttributeProto::kGFieldNumber, &graph}};
    node.children = {{onnx::NodeProto::kAttributeFieldNumber, &attribute}};
    graph.children = {{onnx::GraphProto::kNodeFieldNumber, &node},
                      {onnx::GraphProto::kInitializerFieldNumber, &tensor}};
    function.children = {{onnx::FunctionProto::kNodeFieldNumber, &node}};
    model.children = {{onnx::ModelProto::kGraphFieldNumber, &graph},
                      {onnx::ModelProto::kFunctionsFieldNumber, &function}};
  }
  wire::Layout tensor, attribute, node, graph, function, model;
};

/// The low `width` bytes of each entry, which is how ONNX widens small and packed types.
template <typename Entries>
std::string narrowed(const Entries& entries, size_t width) {
  std::string bytes;
  bytes.reserve(entries.size() * width);
  for (const auto& entry : entries) bytes.append(reinterpret_cast<const char*>(&entry), width);
  return bytes;
}

std::string typed_content(const TensorProto& proto, DType dtype) {
  switch (dtype) {
    case DType::Float32:
    case DType::Complex64:
      return narrowed(proto.float_data(), 4);
    case DType::Float64:
    case DType::Complex128:
      return narrowed(proto.double_data(), 8);
    case DType::Int64:
      return narrowed(proto.int64_data(), 8);
    case DType::UInt32:
    case DType::UInt64:
      return narrowed(proto.uint64_data(), bit_width(dtype) / 8);
    default:
      return narrowed(proto.int32_data(), (bit_width(dtype) + 7) / 8);
  }
}

struct AttributeWriter {
  AttributeProto& proto;
  const TensorWriter& write_tensor;

  void operator()(int64_t value) const {
    proto.set_type(AttributeProto::INT);
    proto.set_i(value);
  }
  void operator()(double value) const {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(value));
  }
  void operator()(const std::string& value) const {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(value);
  }
  void operator()(const Tensor& value) const {
    proto.set_type(AttributeProto::TENSOR);
    write_tensor(value, *proto.mutable_t());
  }
  void operator()(const Ints& values) const {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(const Reals& values) const {
    proto.set_type(AttributeProto::FLOATS);
    for (const double value : values) proto.add_floats(static_cast<float>(value));
  }
  void operator()(const Strings& values) const {
    proto.set_type(AttributeProto::STRINGS);
    for (const std::string& value : values) proto.add_strings(value);
  }
  void operator()(const OpaqueAttribute& value) const {
    ensure(proto.MergeFromString(value.serialized), "an opaque attribute doesn't parse");
  }
};

}  // namespace

const wire::Layout& model_layout() {
  static const Layouts layouts;
  return layouts.model;
}

Type type_from_proto(const TypeProto& proto, const std::function<Dim(const std::string&)>& dim_named) {
  Type type;
  if (proto.value_case() == TypeProto::VALUE_NOT_SET) return type;
  const TypeProto* inner = &proto;
  if (inner->has_optional_type()) {
    inner = &inner->optional_type().elem_type();
    type.kind = Type::Kind::Optional;
  }
  if (inner->has_sequence_type()) {
    inner = &inner->sequence_type().elem_type();
    type.kind = type.is_tensor() ? Type::Kind::Sequence : Type::Kind::OptionalSequence;
  }
  if (!inner->has_tensor_type()) return {.kind = Type::Kind::Other};
  type.dtype = dtype_from_onnx(inner->tensor_type().elem_type());
  if (!inner->tensor_type().has_shape()) return type;
  Shape& shape = type.shape.emplace();
  for (const auto& dim : inner->tensor_type().shape().dim()) {
    // Some exporters write -1 for an open size.
    shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? Dim(dim.dim_value()) : dim_named(dim.dim_param()));
  }
  return type;
}

void type_to_proto(const Type& type, TypeProto& proto, const std::function<std::string(Dim)>& spell) {
  using enum Type::Kind;
  if (type.dtype == DType::Undefined) return;
  TypeProto* inner = &proto;
  if (type.kind == Optional || type.kind == OptionalSequence)
    inner = inner->mutable_optional_type()->mutable_elem_type();
  if (type.kind == Sequence || type.kind == OptionalSequence)
    inner = inner->mutable_sequence_type()->mutable_elem_type();
  TypeProto::Tensor& tensor = *inner->mutable_tensor_type();
  tensor.set_elem_type(std::to_underlying(type.dtype));
  if (!type.shape || tensor.shape().dim_size() != std::ssize(*type.shape)) tensor.clear_shape();
  if (!type.shape) return;
  auto& dims = *tensor.mutable_shape()->mutable_dim();
  for (int i = 0; i < std::ssize(*type.shape); ++i) {
    auto& dim = i < dims.size() ? dims[i] : *dims.Add();
    const Dim size = (*type.shape)[i];
    if (size.is_constant()) {
      dim.set_dim_value(size.value());
    } else if (std::string name = spell(size); !name.empty()) {
      dim.set_dim_param(std::move(name));
    } else if (dim.has_dim_value()) {
      dim.clear_value();
    }
  }
}

Tensor tensor_from_proto(const TensorProto& proto, const std::optional<FileRange>& raw) {
  const DType dtype = dtype_from_onnx(proto.data_type());
  Ints shape(proto.dims().begin(), proto.dims().end());
  require(!proto.has_segment(), "it is stored in segments, which no runtime reads");
  if (dtype == DType::String) {
    return Tensor::of_strings(std::move(shape), Strings(proto.string_data().begin(), proto.string_data().end()));
  }
  if (raw) return Tensor::from_file(dtype, std::move(shape), *raw);
  return Tensor::from_bytes(dtype, std::move(shape), Bytes::owning(typed_content(proto, dtype)));
}

void describe_tensor(const Tensor& tensor, TensorProto& proto) {
  proto.set_data_type(std::to_underlying(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  if (tensor.dtype() != DType::String) return;
  for (const std::string& text : tensor.strings()) proto.add_string_data(text);
}

void embed_tensor(const Tensor& tensor, TensorProto& proto) {
  describe_tensor(tensor, proto);
  if (tensor.dtype() != DType::String) proto.set_raw_data(std::string(tensor.bytes().view));
}

void attribute_to_proto(const Attribute& attribute, AttributeProto& proto, const TensorWriter& write_tensor) {
  if (!attribute.extras.empty())
    ensure(proto.MergeFromString(attribute.extras.str()), "an attribute's extras don't parse");
  std::visit(AttributeWriter{.proto = proto, .write_tensor = write_tensor}, attribute.value);
  proto.set_name(attribute.name);
}

std::optional<AttributeValue> plain_attribute_from_proto(const AttributeProto& proto) {
  switch (proto.type()) {
    case AttributeProto::INT:
      return proto.i();
    case AttributeProto::FLOAT:
      return static_cast<double>(proto.f());
    case AttributeProto::STRING:
      return proto.s();
    case AttributeProto::INTS:
      return Ints(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS:
      return Reals(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS:
      return Strings(proto.strings().begin(), proto.strings().end());
    default:
      return std::nullopt;
  }
}

}  // namespace netgraft
