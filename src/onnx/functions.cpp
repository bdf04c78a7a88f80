#include "onnx/functions.hpp"

#include <onnx/defs/parser.h>
#include <onnx/onnx_pb.h>

#include <algorithm>

#include "onnx/proto.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using onnx::AttributeProto;

std::optional<AttributeValue> default_of(const AttributeProto& proto) {
  if (proto.has_t()) {
    const auto raw = proto.t().has_raw_data() ? std::optional(FileRange::of(proto.t().raw_data())) : std::nullopt;
    return tensor_from_proto(proto.t(), raw);
  }
  // The text `<alpha: float>` gives a type and no value.
  const bool is_scalar = proto.type() == AttributeProto::INT || proto.type() == AttributeProto::FLOAT ||
                         proto.type() == AttributeProto::STRING || proto.type() == AttributeProto::TENSOR;
  if (is_scalar && !proto.has_i() && !proto.has_f() && !proto.has_s()) return std::nullopt;
  return plain_attribute_from_proto(proto).value_or(OpaqueAttribute{.serialized = proto.SerializeAsString()});
}

AttributeReference::Kind kind_of(AttributeProto::AttributeType type) {
  using enum AttributeReference::Kind;
  switch (type) {
    case AttributeProto::INT:
      return Int;
    case AttributeProto::FLOAT:
      return Float;
    case AttributeProto::STRING:
      return String;
    case AttributeProto::TENSOR:
      return Tensor;
    case AttributeProto::INTS:
      return Ints;
    case AttributeProto::FLOATS:
      return Floats;
    case AttributeProto::STRINGS:
      return Strings;
    default:
      return Any;
  }
}

void state_types(const onnx::FunctionProto& proto, const Graph& body) {
  Values values = body.inputs();
  for (const Node* node : body.nodes()) std::ranges::copy(node->outputs(), std::back_inserter(values));
  for (const auto& info : proto.value_info()) {
    const auto found = std::ranges::find(values, info.name(), &Value::name);
    if (found == values.end()) continue;
    (*found)->type = type_from_proto(
        info.type(), [](const std::string& name) { return name.empty() ? Dim::unknown() : Dim::named(name); });
  }
}

std::vector<Function> functions_of(onnx::ModelProto& holder) {
  holder.set_ir_version(onnx::IR_VERSION);
  holder.mutable_graph();
  holder.add_opset_import()->set_version(kLoweringOpset);
  std::vector<Function> functions = model_from_proto(holder).functions;
  for (int i = 0; i < holder.functions_size(); ++i) state_types(holder.functions(i), *functions[i].body);
  return functions;
}

class FunctionParser : public onnx::OnnxParser {
 public:
  using OnnxParser::OnnxParser;

  void parse(onnx::FunctionProto& function) {
    std::string problem;
    try {
      const auto status = Parse(function);
      if (status.IsOK()) return;
      // The lines before the last say where, which is put more plainly below.
      problem = split(trimmed(status.ErrorMessage()), '\n').back();
    } catch (const std::logic_error&) {
      problem = "This number is malformed or out of range.";
    } catch (const std::runtime_error& error) {
      problem = error.what();
    }
    const std::string_view before(start_, next_);
    const size_t line_start = before.rfind('\n') + 1;
    const std::string_view rest(start_ + line_start, end_);
    fail("line {}, column {}: {}\n    {}", std::ranges::count(before, '\n') + 1, before.size() - line_start + 1,
         problem, trimmed(rest.substr(0, std::min<size_t>(rest.find('\n'), 200))));
  }
};

}  // namespace

std::vector<AttributeParameter> attribute_parameters(const Function& function) {
  onnx::FunctionProto proto;
  ensure(proto.ParseFromString(function.extras), "a function's extras don't parse");
  std::vector<AttributeParameter> parameters;
  for (const std::string& name : proto.attribute()) parameters.emplace_back(name);
  for (const AttributeProto& attribute : proto.attribute_proto()) {
    parameters.emplace_back(attribute.name(), default_of(attribute));
  }
  return parameters;
}

std::optional<AttributeReference> reference_in(const AttributeValue& value) {
  const auto* opaque = std::get_if<OpaqueAttribute>(&value);
  if (opaque == nullptr || !opaque->is_reference) return std::nullopt;
  AttributeProto proto;
  ensure(proto.ParseFromString(opaque->serialized), "an opaque attribute doesn't parse");
  return AttributeReference{.parameter = proto.ref_attr_name(), .kind = kind_of(proto.type())};
}

std::vector<Function> parse_onnx_functions(std::string_view text) {
  const std::string terminated(text);
  onnx::ModelProto holder;
  for (FunctionParser parser(terminated.c_str()); !parser.EndOfInput();) parser.parse(*holder.add_functions());
  return functions_of(holder);
}

std::vector<Function> decode_onnx_function(const std::string& bytes) {
  onnx::ModelProto holder;
  require(holder.add_functions()->ParseFromString(bytes), "that is no FunctionProto");
  return functions_of(holder);
}

}  // namespace netgraft
