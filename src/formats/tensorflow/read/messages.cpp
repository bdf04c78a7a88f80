#include "formats/tensorflow/read/messages.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>

#include "analysis/kernels/kernels.hpp"
#include "formats/tensorflow/read/schema.pb.h"
#include "platform/error.hpp"
#include "support/encoding.hpp"
#include "support/limits.hpp"
#include "support/text.hpp"

namespace netgraft::tensorflow {
namespace {

using wire::Layout;

const Layout kTensorLayout{.payload = 4};
const Layout kValueLayout{.children = {{8, &kTensorLayout}}};
const Layout kAttributeLayout{.children = {{2, &kValueLayout}}};
const Layout kNodeLayout{.children = {{5, &kAttributeLayout}}};
const Layout kFunctionLayout{.children = {{3, &kNodeLayout}}};
const Layout kLibraryLayout{.children = {{1, &kFunctionLayout}}};
const Layout kGraphLayout{.children = {{1, &kNodeLayout}, {2, &kLibraryLayout}}};
const Layout kMetaGraphLayout{.children = {{2, &kGraphLayout}}};
const Layout kSavedModelLayout{.children = {{2, &kMetaGraphLayout}}};

std::string_view first_word(std::string_view text) {
  text = trimmed(without_byte_order_mark(text));
  while (text.starts_with('#')) text = trimmed(text.substr(std::min(text.find('\n'), text.size())));
  return text.substr(0, text.find_first_of(" \t\r\n:{<"));
}

constexpr int kTellingFields = 8;

bool opens_with_delimited(std::string_view bytes, uint32_t number) {
  const auto field = wire::peek_field(bytes);
  return field && field->delimited && field->number == number;
}

/// A name, and then an operator.
bool is_node(std::string_view bytes) {
  return opens_with_delimited(bytes, 1) && opens_with_delimited(bytes.substr(wire::peek_field(bytes)->whole.size()), 2);
}

/// Its information, and then a GraphDef.
bool is_meta_graph(std::string_view bytes) {
  if (!opens_with_delimited(bytes, 1)) return false;
  bytes.remove_prefix(wire::peek_field(bytes)->whole.size());
  if (!opens_with_delimited(bytes, 2)) return false;
  const std::string_view graph = wire::peek_field(bytes)->content;
  return opens_with_delimited(graph, 1) && is_node(wire::peek_field(graph)->content);
}

/// Our schema has only the fields that are read, so unknown ones are skipped. Within nodes it is complete, and there
/// an unknown field is a typing mistake that would change the model.
class TextErrors final : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, absl::string_view message) override {
    if (first.empty()) first = fmt::format("line {}, column {}: {}", line + 1, column + 1, std::string(message));
  }
  void RecordWarning(int line, int column, absl::string_view message) override {
    for (const char* complete : {".proto.GraphDef\"", ".proto.NodeDef", ".proto.AttrValue", ".proto.Tensor"}) {
      if (message.contains(complete)) RecordError(line, column, message);
    }
  }
  std::string first;
};

/// A collection spells out the messages that it holds, under TensorFlow's names for their types.
class PackedTypes final : public google::protobuf::TextFormat::Finder {
 public:
  const google::protobuf::Descriptor* FindAnyType(const google::protobuf::Message& /*holder*/,
                                                  const std::string& /*prefix*/,
                                                  const std::string& name) const override {
    return name == "tensorflow.AssetFileDef" ? proto::MetaGraph::Asset::descriptor() : proto::Skipped::descriptor();
  }
};

void read_text(const FileRange& file, google::protobuf::Message& message) {
  TextErrors errors;
  google::protobuf::TextFormat::Parser parser;
  const PackedTypes types;
  parser.SetFinder(&types);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(100);
  parser.RecordErrorsTo(&errors);
  const Bytes text = file.read();
  const bool parsed = parser.ParseFromString(without_byte_order_mark(text.view), &message);
  require(parsed && errors.first.empty(), "the text doesn't parse: {}", errors.first);
}

wire::Skeleton parse_as(const FileRange& file, bool is_text, const Layout& layout, google::protobuf::Message& message) {
  if (is_text) read_text(file, message);
  wire::Skeleton skeleton(is_text ? FileRange::of(message.SerializeAsString()) : file, layout);
  require(message.ParseFromString(skeleton.bytes()), "the file is corrupt: it doesn't parse as a TensorFlow graph");
  return skeleton;
}

template <typename Number>
Tensor listed(DType dtype, const google::protobuf::RepeatedField<Number>& numbers) {
  // Narrow types are listed as wider integers, whose low bytes come first.
  const size_t width = std::min<size_t>(bit_width(dtype) / 8, sizeof(Number));
  std::string bytes;
  for (const Number& number : numbers) bytes.append(reinterpret_cast<const char*>(&number), width);
  const int64_t count = std::ssize(bytes) / (bit_width(dtype) / 8);
  return Tensor::from_bytes(dtype, {count}, Bytes::owning(std::move(bytes)));
}

Tensor listed_values(DType dtype, const proto::TensorContent& tensor) {
  switch (dtype) {
    case DType::Float32:
      return listed(dtype, tensor.float_val());
    case DType::Float64:
      return listed(dtype, tensor.double_val());
    case DType::Float16:
    case DType::BFloat16:
      return listed(dtype, tensor.half_val());
    case DType::Complex64:
      return listed(dtype, tensor.scomplex_val());
    case DType::Complex128:
      return listed(dtype, tensor.dcomplex_val());
    case DType::Bool:
      return listed(dtype, tensor.bool_val());
    case DType::Int64:
      return listed(dtype, tensor.int64_val());
    case DType::UInt32:
      return listed(dtype, tensor.uint32_val());
    case DType::UInt64:
      return listed(dtype, tensor.uint64_val());
    default:
      return listed(dtype, tensor.int_val());
  }
}

/// A short list repeats its last value, and an empty one stands for zeros.
Tensor filled_out(const Tensor& values, const Ints& shape) {
  const int64_t missing = element_count(shape) - values.count();
  require(missing >= 0, "it lists {} values for {} elements", values.count(), element_count(shape));
  if (missing == 0) return values.reshaped(shape);
  if (values.count() == 0) {
    const Bytes zero = Bytes::owning(std::string(bit_width(values.dtype()) / 8, '\0'));
    return broadcast_to(Tensor::from_bytes(values.dtype(), {}, zero), shape);
  }
  if (values.count() == 1) return broadcast_to(values.reshaped({}), shape);
  return concatenated({values, strided(values, {missing}, {0}, values.count() - 1)}, 0).reshaped(shape);
}

AttributeValue list_from(const proto::AttrValue::List& list) {
  if (list.s_size() > 0) return Strings(list.s().begin(), list.s().end());
  if (list.f_size() > 0) return Reals(list.f().begin(), list.f().end());
  Ints numbers(list.i().begin(), list.i().end());
  for (const bool flag : list.b()) numbers.push_back(flag ? 1 : 0);
  for (const int type : list.type()) numbers.push_back(std::to_underlying(dtype_from(type)));
  return numbers;
}

}  // namespace

std::optional<FileKind> kind_of(std::string_view content) {
  const std::string_view word = first_word(content.substr(0, 1 << 16));
  if (word == "node" || word == "library" || word == "versions") return FileKind{.is_text = true};
  if (word == "saved_model_schema_version" || word == "meta_graphs") return FileKind{true, true};

  if (word == "meta_info_def" || word == "graph_def") return FileKind{.is_text = true, .is_meta_graph = true};
  if (is_meta_graph(content)) return FileKind{.is_meta_graph = true};

  // Fields may come in any order. ONNX has the same two as a SavedModel, but others as well.
  bool has_meta_graph = false;
  bool has_others = false;
  for (int i = 0; i < kTellingFields && !content.empty(); ++i) {
    const auto field = wire::peek_field(content);
    if (!field) return std::nullopt;
    if (field->number == 1 && field->delimited)
      return is_node(field->content) ? std::optional(FileKind()) : std::nullopt;
    const auto inner = field->number == 2 && field->delimited ? wire::peek_field(field->content) : std::nullopt;
    has_meta_graph = has_meta_graph || (inner && inner->delimited && inner->number <= 7);
    has_others = has_others || field->number > 2;
    content.remove_prefix(field->whole.size());
  }
  return has_meta_graph && !has_others ? std::optional(FileKind{.is_saved_model = true}) : std::nullopt;
}

wire::Skeleton parse(const FileRange& file, bool is_text, proto::GraphDef& message) {
  return parse_as(file, is_text, kGraphLayout, message);
}

wire::Skeleton parse(const FileRange& file, bool is_text, proto::SavedModel& message) {
  return parse_as(file, is_text, kSavedModelLayout, message);
}

wire::Skeleton parse(const FileRange& file, bool is_text, proto::MetaGraph& message) {
  return parse_as(file, is_text, kMetaGraphLayout, message);
}

void parse_text(const FileRange& file, proto::CheckpointState& message) { read_text(file, message); }

DType dtype_from(int code) {
  using enum DType;
  constexpr std::array kTypes = {Undefined, Float32, Float64,    Int32,     UInt8,     Int16,     Int8,     String,
                                 Complex64, Int64,   Bool,       Undefined, Undefined, Undefined, BFloat16, Undefined,
                                 Undefined, UInt16,  Complex128, Float16,   Undefined, Undefined, UInt32,   UInt64};
  const int plain = code > 100 ? code - 100 : code;
  return plain >= 0 && plain < std::ssize(kTypes) ? kTypes[plain] : Undefined;
}

Ints sizes_from(const proto::TensorShape& shape) {
  Ints sizes;
  for (const auto& dim : shape.dim()) sizes.push_back(dim.size());
  return sizes;
}

std::optional<Shape> shape_from(const proto::TensorShape& shape) {
  if (shape.unknown_rank()) return std::nullopt;
  Shape dims;
  for (const auto& dim : shape.dim()) dims.push_back(dim.size() < 0 ? Dim::unknown() : Dim(dim.size()));
  return dims;
}

Tensor tensor_from(const proto::TensorContent& tensor, const wire::Skeleton& payloads) {
  const DType dtype = dtype_from(tensor.dtype());
  require(dtype != DType::Undefined, "its type, {}, is not supported", proto::DataType_Name(tensor.dtype()));
  Ints shape = sizes_from(tensor.tensor_shape());
  if (!tensor.tensor_content().empty()) {
    const FileRange content = payloads.payload(tensor.tensor_content());
    if (content.size() > 0) return Tensor::from_file(dtype, std::move(shape), content);
  }
  if (dtype != DType::String) return filled_out(listed_values(dtype, tensor), shape);
  constexpr int64_t kMostRepeatedStrings = 1 << 20;
  Strings strings(tensor.string_val().begin(), tensor.string_val().end());
  const int64_t missing = element_count(shape) - std::ssize(strings);
  require(missing >= 0 && missing <= kMostRepeatedStrings, "its {} strings don't fit its shape", strings.size());
  if (!strings.empty()) require_modest_growth(strings.back().size(), missing * strings.back().size());
  strings.resize(element_count(shape), strings.empty() ? "" : std::string(strings.back()));
  return Tensor::of_strings(std::move(shape), std::move(strings));
}

const proto::AttrValue* find_attribute(const proto::NodeDef& node, std::string_view name) {
  for (const auto& attribute : node.attr()) {
    if (attribute.key() == name) return &attribute.value();
  }
  return nullptr;
}

Attributes attributes_of(const proto::NodeDef& node, const wire::Skeleton& payloads) {
  Attributes attributes;
  for (const auto& attribute : node.attr()) {
    const std::string& name = attribute.key();
    const proto::AttrValue& value = attribute.value();
    if (name.starts_with('_') || name == "output_shapes") continue;
    require(!value.has_placeholder(), "attribute '{}' is a parameter of its function, which is not supported", name);
    if (value.has_s()) attributes.set({name, value.s()});
    if (value.has_i()) attributes.set({name, value.i()});
    if (value.has_f()) attributes.set({name, double{value.f()}});
    if (value.has_b()) attributes.set({name, value.b()});
    if (value.has_type()) attributes.set({name, dtype_from(value.type())});
    if (value.has_shape() && !value.shape().unknown_rank()) attributes.set({name, sizes_from(value.shape())});
    if (value.has_tensor()) attributes.set({name, tensor_from(value.tensor(), payloads)});
    if (value.has_list() && value.list().shape_size() + value.list().func_size() == 0) {
      attributes.set({name, list_from(value.list())});
    }
  }
  return attributes;
}

Type stated_type(const proto::NodeDef& node, int output) {
  Type type;
  // Later ones describe the output, where an operator has them, and earlier ones an input.
  for (const char* name : {"T", "Tparams", "dtype", "DstT", "Tout", "output_type", "out_type"}) {
    const proto::AttrValue* value = find_attribute(node, name);
    if (value != nullptr && value->has_type()) type.dtype = dtype_from(value->type());
    if (value != nullptr && output < value->list().type_size()) type.dtype = dtype_from(value->list().type(output));
  }
  const proto::AttrValue* shapes = find_attribute(node, "_output_shapes");
  if (shapes != nullptr && output < shapes->list().shape_size()) type.shape = shape_from(shapes->list().shape(output));
  // A handle is a scalar, but stands for the variable's value.
  const proto::AttrValue* of_value = node.op() == "VarHandleOp" ? find_attribute(node, "shape") : nullptr;
  if (of_value != nullptr) type.shape = shape_from(of_value->shape());
  return type;
}

}  // namespace netgraft::tensorflow
