#include "passes/precision.hpp"

#include <algorithm>
#include <set>

#include "analysis/kernels/half.hpp"
#include "analysis/operands.hpp"
#include "builder/calls.hpp"
#include "onnx/schema.hpp"
#include "passes/precision/plan.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using precision::Format;
using precision::Plan;
using precision::PlannedNode;

constexpr Format kFloat16{.dtype = DType::Float16, .largest = 65504, .smallest = 0x1p-14, .mask = 20480};
constexpr Format kBFloat16{.dtype = DType::BFloat16, .largest = 0x1.fep127, .smallest = 0x1p-126, .mask = 0x1p120F};

Strings names_of(const Node& node) {
  Strings names{node.name, node.op, node.qualified_op()};
  if (node.origin) {
    const std::string& op = node.origin->op;
    names.insert(names.end(), {node.origin->name, op, op.substr(op.rfind('.') + 1)});
  }
  for (const Value* output : node.outputs()) {
    names.push_back(output->name);
    for (const Use& use : output->uses()) {
      if (use.user->is_return()) names.push_back(use.user->graph().output_info(use.index).name);
    }
  }
  std::erase(names, "");
  return names;
}

/// Keeping a node keeps all that is inside it.
bool is_kept(const Node& node, const Strings& kept) {
  if (kept.empty()) return false;
  const Strings names = names_of(node);
  return std::ranges::find_first_of(names, kept) != names.end() ||
         (node.graph().parent() != nullptr && is_kept(*node.graph().parent(), kept));
}

void check_kept_names(const Model& model, const Strings& kept) {
  if (kept.empty()) return;
  std::set<std::string> known;
  const auto collect = [&](const Graph& graph) {
    for (const Node* node : graph.all_nodes()) std::ranges::copy(names_of(*node), std::inserter(known, known.end()));
  };
  collect(*model.graph);
  for (const Function& function : model.functions) collect(*function.body);
  for (const std::string& name : kept) {
    if (known.contains(name)) continue;
    if (is_standard_operator(name)) {
      log::warning("--keep-fp32: the model has no {} node", name);
      continue;
    }
    const Strings nearest = nearest_names(name, Strings(known.begin(), known.end()));
    fail(
        "--keep-fp32: no node, tensor or operator is called '{}'.{} If it was fused or folded away, name what took its "
        "place, or add --no-optimize",
        name, nearest.empty() ? "" : fmt::format(" Did you mean {}?", quoted_list(nearest)));
  }
}

/// A CastLike would tie the type of its result to that of some unrelated value.
void settle_cast_targets(Graph& graph) {
  for (Node* node : graph.all_nodes()) {
    if (!node->is("CastLike") || node->output()->dtype() == DType::Undefined) continue;
    node->op = "Cast";
    node->attributes.set({"to", node->output()->dtype()});
    node->set_inputs({node->input(0)});
  }
}

Values values_of(const Graph& graph) {
  Values values = graph.inputs();
  std::ranges::copy(graph.constants(), std::back_inserter(values));
  for (const Node* node : graph.nodes()) std::ranges::copy(node->outputs(), std::back_inserter(values));
  return values;
}

void retype_node(Node& node, DType dtype) {
  if (node.is("Cast")) node.attributes.set({"to", dtype});
  if (node.is("SequenceEmpty")) node.attributes.set({"dtype", dtype});
  if (node.is("ConstantOfShape")) node.attributes.set({"value", halved(fill_value(node), dtype).reshaped({1})});
}

void halve_in_place(Value& constant, DType dtype) {
  constant.constant = halved(*constant.constant, dtype);
  constant.type.dtype = dtype;
  if (Node* node = constant.producer()) node->attributes = {{"value", *constant.constant}};
}

/// One copy serves all users, and stands beside the original, so outside any loop that only reads it.
Value* copy_as(Value& value, DType dtype) {
  Graph& graph = value.graph();
  const std::string name = value.name.empty() ? "" : fmt::format("{}_{}", value.name, dtype);
  if (value.constant && !precision::is_weighty(value)) return graph.add_constant(halved(*value.constant, dtype), name);
  Node* cast =
      graph.add_node("Cast", {&value}, 1, value.producer() != nullptr ? value.producer()->next() : graph.first());
  cast->attributes.set({"to", dtype});
  if (value.producer() != nullptr) cast->origin = value.producer()->origin;
  cast->output()->name = name;
  cast->output()->type = {dtype, value.type.shape};
  return cast->output();
}

/// Gives each user of what was a float32 value the type that its step computes in.
void serve_users(Value& value, const Plan& plan, bool keeps_structure) {
  const DType half = plan.format.dtype;
  std::vector<Use> narrow;
  std::vector<Use> wide;
  for (const Use& use : value.uses()) {
    const PlannedNode* reader = plan.reader(use);
    if (!precision::takes_any_float(use)) (reader != nullptr && !reader->wide ? narrow : wide).push_back(use);
  }
  const bool is_cast = std::ranges::any_of(value.uses(), [](const Use& use) { return use.user->is("Cast"); });
  const auto takes_rounded_weights = [&](const Use& use) {
    const PlannedNode* reader = plan.reader(use);
    return reader != nullptr && reader->rounds_weights && precision::is_weighty(value) && !keeps_structure;
  };
  const bool is_read = !narrow.empty() || !wide.empty();
  if (value.constant && is_read && std::ranges::all_of(wide, takes_rounded_weights) && !is_cast)
    halve_in_place(value, half);
  const std::vector<Use>& others = value.dtype() == half ? wide : narrow;
  if (others.empty()) return;
  const DType wanted = value.dtype() == half ? DType::Float32 : half;
  const Node* widening = value.produced_by("Cast");
  const bool was_half = wanted == half && widening != nullptr && widening->input(0)->dtype() == half;
  Value* copy = was_half ? widening->input(0) : copy_as(value, wanted);
  // The float32 side has the type that the name stood for, as an output's name must.
  if (wanted == DType::Float32 && !value.name.empty())
    copy->name = std::exchange(value.name, fmt::format("{}_{}", value.name, half));
  for (const Use& use : others) use.user->set_input(use.index, copy);
}

/// Casts of the model's own may have nothing left to do.
void drop_idle_casts(Graph& graph, DType half) {
  for (Node* node : graph.all_nodes()) {
    if (!node->is("Cast") || node->input(0)->dtype() != half) continue;
    if (node->output()->dtype() == half) node->output()->replace_uses_with(node->input(0));
    if (!node->is_used()) node->graph().erase(*node);
  }
  graph.free_erased();
}

void drop_unused(const Values& constants) {
  for (const Value* constant : constants) {
    if (constant->producer() != nullptr && !constant->is_used()) constant->graph().erase(*constant->producer());
  }
}

void apply(Graph& graph, const Plan& plan, bool keeps_structure) {
  Values singles;
  for (const Graph* inner : graph.all_graphs()) {
    std::ranges::copy_if(values_of(*inner), std::back_inserter(singles),
                         [](const Value* value) { return value->dtype() == DType::Float32; });
  }
  for (const PlannedNode& step : plan.steps) {
    if (step.wide || step.results.empty()) continue;
    retype_node(*step.node, plan.format.dtype);
    for (Value* result : step.results) result->type.dtype = plan.format.dtype;
    for (const Use& use : step.operands) {
      Type* declared = use.user->is_return() ? &use.user->graph().output_info(use.index).declared : nullptr;
      if (declared != nullptr && declared->is_known()) declared->dtype = plan.format.dtype;
    }
  }
  for (Value* value : singles) serve_users(*value, plan, keeps_structure);
  std::erase_if(singles, [](const Value* value) { return !value->constant; });
  drop_unused(singles);
  drop_idle_casts(graph, plan.format.dtype);
  for (Graph* inner : graph.all_graphs()) inner->erase_unused_constants();
}

void report(const Plan& plan, int opset) {
  const DType dtype = plan.format.dtype;
  std::unordered_set<const Node*> narrow;
  std::unordered_set<const Node*> wide;
  for (const PlannedNode& step : plan.steps) {
    if (step.results.empty() || !(step.wide ? wide : narrow).insert(step.node).second) continue;
    if (step.wide) log::verbose("{} stays float32", step.node->describe());
  }
  log::info("{} nodes compute in {}, and {} stay float32", narrow.size(), dtype, wide.size());
  std::set<std::string> lacking;
  for (const Node* node : plan.lacking) lacking.insert(node->op);
  if (lacking.empty()) return;
  log::warning("{} can't be {} at opset {}, and stayed float32; a later --opset has that type",
               quoted_list(Strings(lacking.begin(), lacking.end())), dtype, opset);
}

}  // namespace

void reduce_precision(Model& model, const PrecisionOptions& options) {
  if (options.dtype == DType::Float32) return;
  ensure(options.dtype == DType::Float16 || options.dtype == DType::BFloat16, "precision is reduced to 16-bit floats");
  check_kept_names(model, options.kept);
  // A function's body has no types, and each call needs a choice of its own.
  inline_calls(model, [&](const Node& call) { return !is_kept(call, options.kept); });
  if (model.opset() == 0) {
    log::warning("The model has no standard operators, so it stays float32");
    return;
  }
  require(accepts("Cast", model.opset(), 0, options.dtype),
          "opset {} has no {}; ask for --opset 13 or later, or for 22 to include convolutions", model.opset(),
          options.dtype);
  settle_cast_targets(*model.graph);
  // bfloat16 has the range of float32.
  const bool has_short_range = options.dtype == DType::Float16;
  if (has_short_range && !options.keeps_structure)
    precision::scale_before_products(*model.graph, [&](const Node& node) { return !is_kept(node, options.kept); });
  const Peaks measured = has_short_range && options.measure ? options.measure(model) : Peaks();

  Plan plan(*model.graph, model.opset(), has_short_range ? kFloat16 : kBFloat16);
  for (PlannedNode& step : plan.steps) {
    if (is_kept(*step.node, options.kept)) plan.widen(step);
  }
  precision::widen_hazards(plan, measured);
  report(plan, model.opset());
  apply(*model.graph, plan, options.keeps_structure);
}

}  // namespace netgraft
