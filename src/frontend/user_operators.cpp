#include "frontend/user_operators.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/infer.hpp"
#include "builder/calls.hpp"
#include "frontend/lowering.hpp"
#include "ir/edit.hpp"
#include "ir/function_index.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

/// Through the builder, so that what is constant folds.
Values replay(const Graph& instance, ValueMap map, Builder& b) {
  for (const Value* constant : instance.constants()) map[constant] = b.constant(constant->constant.value());
  const auto counterparts = [&](Values values) {
    for (Value*& value : values) value = value != nullptr ? map.at(value) : nullptr;
    return values;
  };
  for (const Node* node : instance.nodes()) {
    Node& copy = *b.begin(node->op, counterparts(node->inputs()), node->output_count(), node->attributes);
    copy.domain = node->domain;
    for (const Region& region : node->regions()) clone_graph(*region.graph, copy.add_region(region.name), map);
    for (const Value* output : node->outputs()) {
      copy.output(output->index())->type = output->type;
      copy.output(output->index())->omitted = output->omitted;
    }
    for (const auto& [output, result] : std::views::zip(node->outputs(), b.finish(copy))) map[output] = result;
  }
  return counterparts(instance.outputs());
}

/// By the conventions of TensorFlow's attributes, or else like the first operand.
DType likely_dtype(const Node& node, const Values& inputs) {
  for (const char* name : {"Tout", "out_type", "output_type", "dtype", "T"}) {
    if (node.domain == "tf" && std::get_if<int64_t>(node.attributes.find(name)) != nullptr)
      return node.attributes.dtype(name);
  }
  return !inputs.empty() && inputs[0] != nullptr ? inputs[0]->dtype() : DType::Undefined;
}

}  // namespace

UserOperators::UserOperators(std::span<const Path> libraries, OpsetMover move_to_opset,
                             std::vector<UserTranslator> translators)
    : libraries_(libraries), move_to_opset_(move_to_opset), translators_(std::move(translators)) {}

const UserTranslator* UserOperators::translator_for(const Node& node) const {
  for (const UserTranslator& translator : translators_ | std::views::reverse) {
    const std::string& op = translator.op;
    if (op == node.op || op == node.qualified_op() || op == node.domain + "::" + node.op) return &translator;
  }
  return nullptr;
}

Values UserOperators::expand(const Function& function, const Node& node, const Values& inputs, Builder& b) {
  check_definition(function);
  return emit(function, node, inputs, b);
}

Values UserOperators::emit(const Function& function, const Node& node, const Values& inputs, Builder& b) {
  Model instance = libraries_.instantiate(function, node, inputs);
  if (instance.opset() != b.opset()) move_to_opset_(instance, b.opset());
  for (const auto& [domain, version] : instance.opsets.imports) {
    if (!domain.empty()) imports_.set(domain, version);
  }
  ValueMap map;
  for (Value* input : inputs) {
    if (input != nullptr) map.emplace(instance.graph->inputs()[map.size()], input);
  }
  const Values given = replay(*instance.graph, std::move(map), b);
  Values results;
  auto next = given.begin();
  for (const Value* output : node.outputs()) results.push_back(output->is_used() ? *next++ : nullptr);
  return results;
}

Values UserOperators::translate(const Node& node, const Values& inputs, Builder& b, const OperatorTable* table) {
  const auto checked = [&](const auto& work) {
    require(node.regions().empty(), "a function can't stand for an operator that holds a graph");
    Values results = work();
    results.resize(node.output_count());
    for (const auto& [output, result] : std::views::zip(node.outputs(), results)) {
      require(result != nullptr || !output->is_used(), "it gives no output {}, which the model uses", output->index());
      if (result == nullptr || table != nullptr || !output->type.is_known() || !result->type.is_known()) continue;
      require(output->dtype() == result->dtype(), "it makes '{}' {}, but the model states {}", output->name,
              result->dtype(), output->dtype());
    }
    return results;
  };
  if (const UserTranslator* translator = translator_for(node)) {
    translated_.insert(translator->op);
    return in_context([&] { return fmt::format("your translator for {}", translator->op); },
                      [&] { return checked([&] { return translator->translate(node, inputs, b, *this); }); });
  }
  const OperatorLibraries::Definition& definition = libraries_.use(node);
  const Function& function = definition.function;
  const auto work = [&] {
    check_attributes(function, node, table);
    return emit(function, node, inputs, b);
  };
  return in_context([&] { return fmt::format("function {} of {}", function.name, definition.file.string()); },
                    [&] { return checked(work); });
}

Values UserOperators::keep(const Node& node, const Values& inputs, Builder& b, const std::string& domain,
                           const std::string& op) {
  require(node.regions().empty(), "it holds a graph, so it can't be kept as a custom operator");
  Attributes attributes;
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.name.starts_with('_') && !std::holds_alternative<OpaqueAttribute>(attribute.value))
      attributes.set(attribute);
  }
  Node& kept = *b.begin(op, inputs, node.output_count(), std::move(attributes));
  kept.domain = domain;
  kept.name = node.name;
  for (const Value* output : node.outputs()) {
    Type& type = kept.output(output->index())->type = output->type;
    if (!type.is_known() || !type.shape) guessed_.insert(node.op);
    if (!type.is_known()) type.dtype = likely_dtype(node, inputs);
    require(type.is_known() || !output->is_used(),
            "the type of its output {} is unknown, so it can't be kept; state it in a function for --op-library",
            output->index());
  }
  imports_.set(domain, 1);
  kept_.insert(kept.qualified_op());
  return b.finish(kept);
}

std::string UserOperators::advice_on(const Values& inputs) const {
  const auto is_vague = [](const Value* input) { return input != nullptr && !input->type.fixed_shape(); };
  if (guessed_.empty() || std::ranges::none_of(inputs, is_vague)) return "";
  return fmt::format(
      "\n  The model doesn't say what shapes come out of {}, which --keep-unsupported kept. A function for "
      "--op-library can call the plugin and state them.",
      quoted_list(Strings(guessed_.begin(), guessed_.end())));
}

void UserOperators::import_domains(Model& model) const {
  for (const Node* node : model.graph->all_nodes()) {
    const int version = imports_.version(node->domain);
    if (version != 0 && model.opsets.version(node->domain) == 0) model.opsets.set(node->domain, version);
  }
}

void UserOperators::report() const {
  libraries_.report();
  for (const UserTranslator& translator : translators_) {
    if (!translated_.contains(translator.op)) log::info("No node needed your translator for {}", translator.op);
  }
  if (!kept_.empty())
    log::warning("The result needs a runtime plugin for {}", quoted_list(Strings(kept_.begin(), kept_.end())));
  if (guessed_.empty()) return;
  log::warning(
      "The model doesn't state the result types of {}, so their element types are assumed and their shapes open",
      quoted_list(Strings(guessed_.begin(), guessed_.end())));
}

void UserOperators::apply_to(Model& model) {
  if (libraries_.empty() && translators_.empty()) return;
  FunctionIndex functions(model);
  const auto is_defined = [&](const Node& node) {
    return is_plugin(node) && functions.callee(node) == nullptr && defines(node);
  };
  const auto holds_one = [&](const Function& function) {
    return std::ranges::any_of(function.body->all_nodes(), [&](const Node* node) { return is_defined(*node); });
  };
  // Only at a call are the types and attributes inside a function known.
  if (std::ranges::any_of(model.functions, holds_one)) {
    inline_calls(model, [](const Node&) { return true; });
    functions = FunctionIndex(model);
  }
  if (model.opset() == 0) model.opsets.set("", kImpliedOpset);
  for (Node* node : model.graph->all_nodes()) {
    in_context([&] { return node->describe(); },
               [&] {
                 if (!is_defined(*node)) {
                   if (&node->graph() == model.graph.get()) infer_node(*node, model.opset());
                   return;
                 }
                 Builder b(node->graph(), model.opset(), node);
                 b.origin =
                     std::make_shared<const Origin>(node->name.empty() ? node->op : node->name, node->qualified_op());
                 const Values results = translate(*node, node->inputs(), b, nullptr);
                 for (const auto& [output, result] : std::views::zip(node->outputs(), results)) {
                   if (result == nullptr) continue;
                   if (result->name.empty()) result->name = output->name;
                   output->replace_uses_with(result);
                 }
                 node->graph().erase(*node);
               });
  }
  model.graph->free_erased();
  infer_model(model);
  import_domains(model);
}

}  // namespace netgraft
