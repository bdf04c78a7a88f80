#include "formats/tfjs/read/messages.hpp"

#include <absl/strings/escaping.h>

#include "analysis/kernels/kernels.hpp"
#include "formats/tensorflow/read/messages.hpp"
#include "support/text.hpp"

namespace netgraft::tfjs {
namespace {

const ModelJson& list_in(const ModelJson& json, const char* key) {
  static const ModelJson empty = ModelJson::array();
  return json.contains(key) ? json[key] : empty;
}

int64_t integer_from(const ModelJson& json) {
  if (!json.is_string()) return json.get<int64_t>();
  const auto number = parse_integer(json.get<std::string>());
  require(number.has_value(), "it has {:.40} where an integer is needed", json.dump());
  return *number;
}

float real_from(const ModelJson& json) {
  const auto number = json.is_string() ? parse_real(json.get<std::string>()) : json.get<double>();
  require(number.has_value(), "it has {:.40} where a number is needed", json.dump());
  return static_cast<float>(*number);
}

std::string bytes_from(const ModelJson& json) {
  std::string bytes;
  if (json.is_array()) {
    for (const int64_t byte : json) bytes.push_back(static_cast<char>(byte));
  } else {
    require(absl::Base64Unescape(json.get<std::string>(), &bytes), "it has {:.40} where base64 is needed", json.dump());
  }
  return bytes;
}

void set_list(const ModelJson& json, proto::AttrValue::List& list) {
  for (const ModelJson& item : list_in(json, "s")) list.add_s(bytes_from(item));
  for (const ModelJson& item : list_in(json, "i")) list.add_i(integer_from(item));
  for (const ModelJson& item : list_in(json, "f")) list.add_f(real_from(item));
  for (const ModelJson& item : list_in(json, "b")) list.add_b(item.get<bool>());
  for (const ModelJson& item : list_in(json, "type")) list.add_type(type_from(item));
  for (const ModelJson& item : list_in(json, "shape")) *list.add_shape() = shape_from(item);
  for (const ModelJson& item : list_in(json, "func")) list.add_func()->set_name(item.at("name").get<std::string>());
}

void set_value(const ModelJson& json, proto::AttrValue& value) {
  for (const auto& [kind, content] : json.items()) {
    if (kind == "s") {
      value.set_s(bytes_from(content));
    } else if (kind == "i") {
      value.set_i(integer_from(content));
    } else if (kind == "f") {
      value.set_f(real_from(content));
    } else if (kind == "b") {
      value.set_b(content.get<bool>());
    } else if (kind == "type") {
      value.set_type(type_from(content));
    } else if (kind == "shape") {
      *value.mutable_shape() = shape_from(content);
    } else if (kind == "list") {
      set_list(content, *value.mutable_list());
    } else if (kind == "func") {
      value.mutable_func()->set_name(content.at("name").get<std::string>());
    } else {
      fail("an attribute of the kind '{}' is not supported", kind);
    }
  }
}

/// TF.js has no 64-bit types, and stores such constants in 32 bits.
void set_content(Tensor tensor, const ModelJson& stated, proto::TensorContent& content) {
  content.set_dtype(type_from(stated.at("dtype")));
  const DType dtype = tensorflow::dtype_from(content.dtype());
  if (is_arithmetic(dtype) && is_arithmetic(tensor.dtype())) tensor = converted(tensor, dtype);
  require(tensor.dtype() == dtype, "its weight is {}, and not {}", tensor.dtype(), dtype);
  for (const int64_t size : tensor.shape()) content.mutable_tensor_shape()->add_dim()->set_size(size);
  if (dtype != DType::String) return content.set_tensor_content(tensor.bytes().view);
  for (const std::string& text : tensor.strings()) content.add_string_val(text);
}

/// In a function, a constant's weight may go by the function's name too.
proto::NodeDef node_from(const ModelJson& json, const Weights& weights, const std::string& scope) {
  proto::NodeDef node;
  node.set_name(json.at("name").get<std::string>());
  node.set_op(json.at("op").get<std::string>());
  for (const std::string input : list_in(json, "input")) node.add_input(input);
  for (const auto& [key, value] : list_in(json, "attr").items()) {
    if (value.empty()) continue;
    proto::NodeDef::Attr& attribute = *node.add_attr();
    attribute.set_key(key);
    if (!value.contains("tensor")) {
      set_value(value, *attribute.mutable_value());
      continue;
    }
    const auto found = weights.find(weights.contains(scope + node.name()) ? scope + node.name() : node.name());
    require(node.op() == "Const" && found != weights.end(), "the manifest has no weight for it");
    set_content(found->second, value["tensor"], *attribute.mutable_value()->mutable_tensor());
  }
  return node;
}

void add_nodes(const ModelJson& list, const Weights& weights, const std::string& scope,
               google::protobuf::RepeatedPtrField<proto::NodeDef>& nodes) {
  for (const ModelJson& node : list)
    *nodes.Add() = in_context([&] { return fmt::format("the node '{}'", node.value("name", "")); },
                              [&] { return node_from(node, weights, scope); });
}

void add_function(const ModelJson& json, const Weights& weights, proto::FunctionDef& function) {
  const ModelJson& signature = json.at("signature");
  proto::OpDef& definition = *function.mutable_signature();
  definition.set_name(signature.at("name").get<std::string>());
  for (const ModelJson& argument : list_in(signature, "inputArg"))
    definition.add_input_arg()->set_name(argument.at("name").get<std::string>());
  for (const ModelJson& argument : list_in(signature, "outputArg"))
    definition.add_output_arg()->set_name(argument.at("name").get<std::string>());
  add_nodes(list_in(json, "nodeDef"), weights, definition.name() + "/", *function.mutable_node_def());
  for (const auto& [key, value] : list_in(json, "ret").items()) {
    proto::FunctionDef::Result& result = *function.add_ret();
    result.set_key(key);
    result.set_value(value.get<std::string>());
  }
}

}  // namespace

proto::DataType type_from(const ModelJson& json) {
  if (json.is_number()) return static_cast<proto::DataType>(json.get<int32_t>());
  proto::DataType type{};
  require(proto::DataType_Parse(json.get<std::string>(), &type), "the type {:.40} is unknown", json.dump());
  return type;
}

proto::TensorShape shape_from(const ModelJson& json) {
  proto::TensorShape shape;
  shape.set_unknown_rank(json.value("unknownRank", false));
  for (const ModelJson& dim : list_in(json, "dim"))
    shape.add_dim()->set_size(dim.contains("size") ? integer_from(dim["size"]) : 0);
  return shape;
}

proto::GraphDef graph_from(const ModelJson& json, const Weights& weights) {
  proto::GraphDef graph;
  add_nodes(list_in(json, "node"), weights, "", *graph.mutable_node());
  for (const ModelJson& function : list_in(list_in(json, "library"), "function"))
    add_function(function, weights, *graph.mutable_library()->add_function());
  // Its converter came after the time when an empty shape stood for an unknown one.
  constexpr int kOldestProducer = 22;
  graph.mutable_versions()->set_producer(kOldestProducer);
  return graph;
}

}  // namespace netgraft::tfjs
