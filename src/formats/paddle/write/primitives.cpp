#include "formats/paddle/write/primitives.hpp"

#include <algorithm>
#include <cmath>

#include "platform/error.hpp"

namespace netgraft::paddle {
namespace {

using Form = Primitive::Operand::Form;

bool is_read_as_tensor(const Use& use) {
  if (use.user->is_return() || !use.user->regions().empty()) return true;
  const Primitive& primitive = primitive_of(*use.user);
  return use.index >= primitive.operands.size() || primitive.operands[use.index].form != Form::Sizes;
}

}  // namespace

AttributeValue Primitive::Parameter::value_in(const Node& node) const {
  const AttributeValue* given = node.attributes.find(name);
  if (given == nullptr) given = node.attributes.find(old_name);
  if (given != nullptr) return *given;
  if (const auto* flag = std::get_if<bool>(&fallback)) return int64_t{*flag ? 1 : 0};
  if (const auto* integer = std::get_if<int>(&fallback)) return int64_t{*integer};
  if (const auto* real = std::get_if<double>(&fallback)) return *real;
  if (const auto* text = std::get_if<std::string_view>(&fallback)) return std::string(*text);
  ensure(std::holds_alternative<NoItems>(fallback), "a Paddle operator lacks an attribute");
  if (type == ParameterType::Floats) return Reals();
  return Ints();
}

const Primitive::Parameter& Primitive::parameter(std::string_view wanted) const {
  const auto found = std::ranges::find(parameters, wanted, &Parameter::name);
  ensure(found != parameters.end(), "a Paddle operator has no such attribute");
  return *found;
}

std::vector<Values> Primitive::operands_of(const Node& node) const {
  std::vector<Values> groups;
  size_t next = 0;
  for (const Operand& operand : operands) {
    Values& group = groups.emplace_back();
    if (operand.form > Form::Sizes) continue;
    const size_t count = operand.count > 0 ? operand.count : node.inputs().size() - next;
    for (const size_t end = next + count; next < end; ++next) {
      if (node.input(next) != nullptr) group.push_back(node.input(next));
    }
  }
  return groups;
}

std::vector<Values> Primitive::results_of(const Node& node) const {
  std::vector<Values> groups;
  size_t next = 0;
  for (const Result& result : results) {
    Values& group = groups.emplace_back();
    if (result.is_scratch) continue;
    for (const size_t end = result.is_list ? node.output_count() : next + 1; next < end; ++next)
      group.push_back(node.output(next));
  }
  return groups;
}

bool is_literal(const Value* value) {
  if (!value->constant || value->constant->count() > 1) return false;
  // Programs hold numbers as doubles.
  return value->constant->count() == 0 || is_float(value->dtype()) || std::abs(value->constant->reals()[0]) < 0x1p53;
}

Values parameters_of(Graph& graph) {
  Values parameters;
  for (const Graph* inner : graph.all_graphs()) {
    std::ranges::copy_if(inner->constants(), std::back_inserter(parameters), [](const Value* value) {
      return !is_literal(value) && std::ranges::any_of(value->uses(), is_read_as_tensor);
    });
  }
  std::ranges::sort(parameters, {}, &Value::name);
  return parameters;
}

Ints stated_sizes(const Value* value) {
  Ints sizes;
  for (const Dim size : value->shape()) sizes.push_back(size.constant().value_or(-1));
  return sizes;
}

}  // namespace netgraft::paddle
