#include "builder/calls.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "analysis/infer.hpp"
#include "ir/edit.hpp"
#include "ir/function_index.hpp"
#include "onnx/functions.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

using Kind = AttributeReference::Kind;

/// Numbers of any spelling, with the type and rank that they were spelled in.
std::optional<Tensor> as_tensor(const AttributeValue& value, DType real_type) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* number = std::get_if<int64_t>(&value)) return Tensor::list({*number}).reshaped({});
  if (const auto* number = std::get_if<double>(&value)) return Tensor::scalar(real_type, *number);
  if (const auto* list = std::get_if<Ints>(&value)) return Tensor::list(*list);
  if (const auto* list = std::get_if<Reals>(&value)) return Tensor::of_reals(real_type, {std::ssize(*list)}, *list);
  return std::nullopt;
}

std::optional<AttributeValue> as_text(const AttributeValue& value, bool list) {
  const auto* text = std::get_if<std::string>(&value);
  const auto* texts = std::get_if<Strings>(&value);
  const auto* untyped = std::get_if<Ints>(&value);
  if (list ? texts != nullptr : text != nullptr) return value;
  if (text != nullptr) return Strings{*text};
  if (list && untyped != nullptr && untyped->empty()) return Strings();
  if (texts != nullptr && texts->size() == 1) return texts->front();
  return std::nullopt;
}

/// Frameworks are loose about whether 2 is an integer, a float or a list of one. Nothing is ever rounded to an integer.
std::optional<AttributeValue> coerced(const AttributeValue& value, Kind kind) {
  if (kind == Kind::Any) return value;
  if (kind == Kind::String || kind == Kind::Strings) return as_text(value, kind == Kind::Strings);
  const auto tensor = as_tensor(value, kind == Kind::Tensor ? DType::Float32 : DType::Float64);
  if (!tensor) return std::nullopt;
  if (kind == Kind::Tensor) return *tensor;
  const bool scalar = kind == Kind::Int || kind == Kind::Float;
  if (!is_arithmetic(tensor->dtype()) || (scalar && tensor->count() != 1)) return std::nullopt;
  Reals reals = tensor->reals();
  if (kind == Kind::Float) return reals[0];
  if (kind == Kind::Floats) return reals;
  const auto is_whole = [](double number) { return number == std::floor(number) && std::abs(number) < 0x1p63; };
  if (is_float(tensor->dtype()) && !std::ranges::all_of(reals, is_whole)) return std::nullopt;
  if (scalar) return tensor->ints()[0];
  return tensor->ints();
}

void bind_references(Node& node, const Attributes& given) {
  if (!node.attributes.has_references()) return;
  Attributes bound;
  for (const Attribute& attribute : node.attributes) {
    const auto reference = reference_in(attribute.value);
    if (!reference) {
      bound.set(attribute);
    } else if (const AttributeValue* value = given.find(reference->parameter)) {
      auto fitted = coerced(*value, reference->kind);
      require(fitted.has_value(), "attribute {} = {} doesn't fit the type that {} takes it as, in its '{}'",
              reference->parameter, to_string(*value), node.op, attribute.name);
      bound.set({attribute.name, std::move(*fitted)});
    } else {
      require(node.op != "Constant", "attribute '{}' is missing, and the function gives it no default",
              reference->parameter);
    }
  }
  node.attributes = std::move(bound);
}

void collect_callees(const FunctionIndex& functions, const Graph& graph, std::unordered_set<const Function*>& found) {
  for (const Node* node : graph.all_nodes()) {
    const Function* callee = functions.callee(*node);
    if (callee != nullptr && found.insert(callee).second) collect_callees(functions, *callee->body, found);
  }
}

}  // namespace

Values expand_function(const Function& function, const Values& arguments, const Attributes& attributes, Graph& into,
                       Node* position) {
  const Values& parameters = function.body->inputs();
  for (size_t i = parameters.size(); i < arguments.size(); ++i) {
    require(arguments[i] == nullptr, "it has {} inputs, but the function {} takes {}", arguments.size(), function.name,
            parameters.size());
  }
  Attributes given = attributes;
  for (const auto& [name, fallback] : attribute_parameters(function)) {
    if (fallback && !given.has(name)) given.set({name, *fallback});
  }
  ValueMap map;
  for (size_t i = 0; i < parameters.size(); ++i) map[parameters[i]] = i < arguments.size() ? arguments[i] : nullptr;
  const Node* before = position != nullptr ? position->previous() : into.last();
  Values results = clone_body(*function.body, into, position, map);
  for (Node* node = before != nullptr ? before->next() : into.first(); node != position; node = node->next()) {
    bind_references(*node, given);
    for (const Region& region : node->regions()) {
      for (Node* inner : region.graph->all_nodes()) bind_references(*inner, given);
    }
  }
  return results;
}

void inline_call(Node& call, const Function& function, Opsets& opsets) {
  Graph& graph = call.graph();
  const Node* before = call.previous();
  const Values results = expand_function(function, call.inputs(), call.attributes, graph, &call);
  const std::string& stem = call.name.empty() ? call.op : call.name;
  const auto origin = call.origin ? call.origin : std::make_shared<const Origin>(stem, call.qualified_op());
  for (Node* node = before != nullptr ? before->next() : graph.first(); node != &call; node = node->next()) {
    node->origin = origin;
    for (Value* output : node->outputs()) output->name = fmt::format("{}/{}", stem, output->name);
  }
  for (Value* output : call.outputs()) {
    if (!output->is_used()) continue;
    Value* result = output->index() < results.size() ? results[output->index()] : nullptr;
    require(result != nullptr, "the function has no result {}", output->index());
    if (!std::ranges::contains(call.inputs(), result)) {
      result->name = output->name;
      if (!result->type.is_known()) result->type = output->type;
    }
    output->replace_uses_with(result);
  }
  graph.erase(call);
  for (const auto& [domain, version] : function.opsets.imports) {
    if (opsets.version(domain) == 0) opsets.set(domain, version);
  }
}

void inline_calls(Model& model, const std::function<bool(const Node&)>& wanted) {
  constexpr size_t kMostNodes = 1 << 22;
  const FunctionIndex functions(model);
  std::unordered_set<const Function*> called;
  collect_callees(functions, *model.graph, called);
  size_t depth = 0;
  size_t added = 0;
  for (bool found = !called.empty(); std::exchange(found, false); depth += found ? 1 : 0) {
    for (Node* node : model.graph->all_nodes()) {
      const Function* callee = functions.callee(*node);
      if (callee == nullptr || !node->regions().empty() || !wanted(*node)) continue;
      added += callee->body->node_count();
      require(depth < model.functions.size() && added < kMostNodes,
              "the function {} is recursive, or expands without end", callee->name);
      in_context([&] { return node->describe(); }, [&] { inline_call(*node, *callee, model.opsets); });
      found = true;
    }
  }
  if (depth == 0) return;
  std::unordered_set<const Function*> needed;
  collect_callees(functions, *model.graph, needed);
  for (const Function& function : model.functions) {
    if (!called.contains(&function)) collect_callees(functions, *function.body, needed);
  }
  std::erase_if(model.functions,
                [&](const Function& entry) { return called.contains(&entry) && !needed.contains(&entry); });
  model.graph->free_erased();
  infer_model(model);
}

}  // namespace netgraft
