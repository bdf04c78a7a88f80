// The JSON program of Paddle 3, in version 1 of its format.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "formats/paddle/read/program.hpp"
#include "formats/paddle/write/predictor/pass.hpp"
#include "formats/paddle/write/printers.hpp"
#include "support/indexed.hpp"

namespace netgraft::paddle {
namespace {

using Json = nlohmann::json;
using Form = Primitive::Operand::Form;

Json tagged(std::string_view kind, Json data) { return {{"#", kind}, {"D", std::move(data)}}; }

Json real(std::string_view kind, double number) {
  if (std::isfinite(number)) return tagged(kind, number);
  return {{"#", kind}, {"VD", std::isnan(number) ? "NaN" : number < 0 ? "-INF" : "INF"}};
}

Json content_of(ParameterType type, const AttributeValue& value) {
  Json items = Json::array();
  switch (type) {
    case ParameterType::Bool:
      return tagged("0.a_bool", std::get<int64_t>(value) != 0);
    case ParameterType::Int32:
      return tagged("0.a_i32", std::get<int64_t>(value));
    case ParameterType::Int64:
      return tagged("0.a_i64", std::get<int64_t>(value));
    case ParameterType::Float:
      return real("0.a_f32", static_cast<float>(std::get<double>(value)));
    case ParameterType::Double:
      return real("0.a_f64", std::get<double>(value));
    case ParameterType::Text:
      return tagged("0.a_str", std::get<std::string>(value));
    case ParameterType::ElementType:
      return tagged("1.a_dtype", name_of(dtype_from_onnx(std::get<int64_t>(value))));
    case ParameterType::Place:
      return tagged("1.a_place", {std::get<int64_t>(value), 0, ""});
    case ParameterType::IntArray:
      return tagged("1.a_intarray", std::get<Ints>(value));
    case ParameterType::Floats:
      for (const double number : std::get<Reals>(value)) items.push_back(content_of(ParameterType::Float, number));
      break;
    default:
      for (const int64_t number : std::get<Ints>(value))
        items.push_back(
            content_of(type == ParameterType::Int32s ? ParameterType::Int32 : ParameterType::Int64, number));
  }
  return tagged("0.a_array", std::move(items));
}

Json attribute(std::string_view name, ParameterType type, const AttributeValue& value) {
  return {{"N", name}, {"AT", content_of(type, value)}};
}
Json attribute(std::string_view name, DType dtype) {
  return attribute(name, ParameterType::ElementType, int64_t{std::to_underlying(dtype)});
}

Json tensor_type(DType dtype, const Ints& shape) {
  const Json element{{"#", std::ranges::find(kPirTypes, dtype, &std::pair<std::string_view, DType>::second)->first}};
  return tagged("0.t_dtensor", {element, shape, "NCHW", Json::array(), 0});
}

Json type_of(const Value* value) { return tensor_type(value->dtype(), stated_sizes(value)); }
Json types_of(const Values& values) {
  return values | std::views::transform(type_of) | std::ranges::to<Json::array_t>();
}

Json flags(std::string_view name, size_t count) {
  return {{"N", name}, {"AT", tagged("0.a_array", Json::array_t(count, tagged("0.a_bool", true)))}};
}

/// Appends the operators to a list with commas.
void move_into_text(Json& ops, std::string& text) {
  for (const Json& op : ops) {
    if (!text.empty()) text += ',';
    text += op.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  ops.clear();
}

class PirPrinter {
 public:
  std::string print(Graph& graph) {
    Json ops = Json::array();
    for (const Value* parameter : parameters_of(graph)) {
      const Json result{{"%", ids_[parameter] = ++last_id_}, {"TT", type_of(parameter)}};
      ops.push_back({{"#", "p"},
                     {"A", {0, 1, 1, parameter->name}},
                     {"O", result},
                     {"OA", {1, 1, 0}},
                     {"DA", Json::array()},
                     {"QA", Json::array()}});
    }
    for (const Value* input : graph.inputs()) {
      const Json::array_t attributes{attribute("name", ParameterType::Text, input->name),
                                     attribute("shape", ParameterType::IntArray, stated_sizes(input)),
                                     attribute("dtype", input->dtype()), attribute("place", ParameterType::Place, 0)};
      ids_[input] = add(ops, "1.data", {}, {type_of(input)}, attributes);
    }
    // The whole program as a tree would take many times the memory of its text.
    std::string text;
    for (const Node* node : graph.nodes()) {
      print_node(*node, ops);
      move_into_text(ops, text);
    }
    for (const auto& [column, output] : indexed(graph.outputs())) {
      add(ops, "1.fetch", {ids_.at(output)}, {type_of(output)},
          {attribute("name", ParameterType::Text, output->name), attribute("col", ParameterType::Int32, column)});
      ops.back()["OA"].push_back(flags("persistable", 1));
    }
    move_into_text(ops, text);
    const Json root{{"base_code", {{"magic", "pir"}, {"trainable", true}, {"version", 1}}},
                    {"program", {{"regions", Json::array({region(Json::array(), Json::array())})}}}};
    constexpr std::string_view kStartOfOps = "\"ops\":[";
    std::string frame = root.dump();
    return std::move(frame.insert(frame.find(kStartOfOps) + kStartOfOps.size(), text));
  }

 private:
  Json region(Json arguments, Json ops) {
    const int number = regions_++;
    Json block{{"#", fmt::format("block_{}", number)}, {"args", std::move(arguments)}, {"ops", std::move(ops)}};
    return {{"#", fmt::format("region_{}", number)}, {"blocks", Json::array({std::move(block)})}};
  }

  /// Returns the number of the first result. The others follow it.
  int64_t add(Json& ops, std::string_view name, const Ints& operands, const Json::array_t& types,
              Json::array_t attributes = {}) {
    Json op{
        {"#", name}, {"A", std::move(attributes)}, {"I", Json::array()}, {"O", Json::array()}, {"OA", Json::array()}};
    for (const int64_t id : operands) op["I"].push_back({{"%", id}});
    const int64_t first = last_id_ + 1;
    for (const Json& type : types) op["O"].push_back({{"%", ++last_id_}, {"TT", type}});
    if (!types.empty()) op["OA"].push_back(flags("stop_gradient", types.size()));
    ops.push_back(std::move(op));
    return first;
  }

  int64_t full(Json& ops, DType dtype, const Ints& shape, double number) {
    return add(ops, "1.full", {}, {tensor_type(dtype, shape)},
               {attribute("shape", ParameterType::IntArray, shape), attribute("value", ParameterType::Double, number),
                attribute("dtype", dtype), attribute("place", ParameterType::Place, 1)});
  }

  int64_t int_array(Json& ops, const Ints& numbers) {
    return add(ops, "1.full_int_array", {}, {tensor_type(DType::Int64, {std::ssize(numbers)})},
               {attribute("value", ParameterType::Int64s, numbers), attribute("dtype", DType::Int64),
                attribute("place", ParameterType::Place, 1)});
  }

  int64_t read(Json& ops, const Value* value) {
    if (!is_literal(value)) return ids_.at(value);
    return full(ops, value->dtype(), value->constant->shape(),
                value->constant->count() > 0 ? value->constant->reals()[0] : 0);
  }

  Ints read(Json& ops, const Values& values) {
    Ints ids;
    for (const Value* value : values) ids.push_back(read(ops, value));
    return ids;
  }

  void define(const Values& values, int64_t first) {
    for (const Value* value : values) ids_[value] = first++;
  }

  int64_t operand_id(Json& ops, const Node& node, const Primitive::Operand& operand, const Values& values) {
    if (operand.form == Form::List)
      return add(ops, "0.combine", read(ops, values), {tagged("0.t_vec", types_of(values))});
    if (operand.form == Form::Scratch) return full(ops, DType::UInt8, {1}, 0);
    if (operand.form == Form::Attribute) {
      const AttributeValue& value = primitive_of(node).parameter(operand.attribute).value_in(node);
      if (const auto* list = std::get_if<Ints>(&value)) return int_array(ops, *list);
      if (const auto* number = std::get_if<double>(&value)) return full(ops, DType::Float32, {1}, *number);
      return full(ops, DType::Int32, {1}, static_cast<double>(std::get<int64_t>(value)));
    }
    if (values.empty()) return 0;
    if (operand.form != Form::Sizes || !values[0]->constant || operand.attribute == "k") return read(ops, values[0]);
    // Without a name here, the numbers are among the attributes already.
    return operand.attribute.empty() ? 0 : int_array(ops, values[0]->constant->ints());
  }

  void print_primitive(const Node& node, Json& ops) {
    const Primitive& primitive = primitive_of(node);
    Ints operands;
    for (const auto& [operand, values] : std::views::zip(primitive.operands, primitive.operands_of(node)))
      operands.push_back(operand_id(ops, node, operand, values));
    Json::array_t attributes;
    for (const Primitive::Parameter& parameter : primitive.parameters) {
      if (parameter.is_in_pir)
        attributes.push_back(attribute(parameter.name, parameter.type, parameter.value_in(node)));
    }
    const std::vector<Values> results = primitive.results_of(node);
    Json::array_t types;
    for (const auto& [result, values] : std::views::zip(primitive.results, results)) {
      if (!result.is_in_pir) continue;
      const DType scratch = result.slot == "Argmax" ? DType::Int64
                            : result.slot.starts_with("Reserve") || result.slot == "DropoutState"
                                ? DType::UInt8
                                : node.output()->dtype();
      types.push_back(result.is_scratch ? tensor_type(scratch, {-1})
                      : result.is_list  ? tagged("0.t_vec", types_of(values))
                                        : type_of(values[0]));
    }
    int64_t id = add(ops, fmt::format("1.{}", primitive.name), operands, types, std::move(attributes));
    for (const auto& [result, values] : std::views::zip(primitive.results, results)) {
      define(values, result.is_list ? add(ops, "0.split", {id}, types_of(values)) : id);
      ++id;
    }
  }

  void print_control(const Node& node, Json& ops) {
    const Ints operands = read(ops, node.inputs());
    Json regions = Json::array();
    for (const char* name : node.op == "if" ? std::vector{"then_branch", "else_branch"} : std::vector{"body"}) {
      const Graph& graph = node.region(name);
      Json arguments = Json::array();
      for (const Value* input : graph.inputs())
        arguments.push_back({{"#", ids_[input] = --last_argument_}, {"TT", type_of(input)}});
      Json inner = Json::array();
      for (const Node* inner_node : graph.nodes()) print_node(*inner_node, inner);
      add(inner, "2.yield", read(inner, graph.outputs()), {});
      regions.push_back(region(std::move(arguments), std::move(inner)));
    }
    define(node.outputs(), add(ops, "1." + node.op, operands, types_of(node.outputs())));
    ops.back()["regions"] = std::move(regions);
  }

  void print_node(const Node& node, Json& ops) {
    node.regions().empty() ? print_primitive(node, ops) : print_control(node, ops);
  }

  std::unordered_map<const Value*, int64_t> ids_;
  int64_t last_id_ = 0;
  int64_t last_argument_ = 0;
  int regions_ = 0;
};

}  // namespace

std::string print_pir(Graph& graph) { return PirPrinter().print(*for_predictor(graph, ProgramFormat::Pir)); }

}  // namespace netgraft::paddle
