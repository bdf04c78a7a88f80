#include "surgery/bounds.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "analysis/traits.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "surgery/interface.hpp"

namespace netgraft {
namespace {

Value* size_operand(const Node& node) {
  static const std::map<std::string_view, size_t> operands = {
      {"Expand", 1}, {"Pad", 1}, {"Range", 1}, {"Resize", 3}, {"Tile", 1}};
  const auto found = operands.find(node.op);
  return found != operands.end() && node.is_standard() ? node.input(found->second) : nullptr;
}

bool follows_from_shapes(const Value& value) {
  return value.elements &&
         std::ranges::all_of(*value.elements, [](Dim dim) { return dim.is_named() || dim.is_size(); });
}

void cap(Value& value, int64_t bound, int opset) {
  Node* producer = value.producer();
  require(producer != nullptr, "it is an input or an initializer; only a computed tensor can be given a bound");
  const DType dtype = value.dtype() != DType::Undefined ? value.dtype() : DType::Int64;
  require(accepts("Min", opset, 0, dtype), "Min doesn't take {} at opset {}; first run `netgraft convert --opset 13`",
          dtype, opset);
  const bool is_vector = value.has_rank() && value.rank() == 1;
  const Tensor limit = Tensor::of_ints(dtype, is_vector ? Ints{1} : Ints{}, {&bound, 1});
  require(!is_integer(dtype) || limit.ints()[0] == bound, "the bound {} doesn't fit its type, {}", bound, dtype);

  Graph& graph = value.graph();
  Node* minimum = graph.add_node("Min", {}, 1, producer->next());
  Value* capped = minimum->output();
  capped->name = value.name;
  capped->type = value.type;
  value.replace_uses_with(capped);
  value.name += "_copy";
  minimum->set_inputs({&value, graph.add_constant(limit, capped->name + "_upper_bound")});
  log::info("'{}' is now at most {}", capped->name, bound);
}

}  // namespace

Values unbounded_size_tensors(const Graph& graph) {
  // What is settled by constants and shapes, whether or not it has been folded.
  std::unordered_set<const Value*> settled = {nullptr};
  const auto is_settled = [&](const Value* value) {
    return settled.contains(value) || value->constant || follows_from_shapes(*value);
  };
  Values found;
  for (const Node* node : graph.nodes()) {
    const bool reads_only_shapes = node->is("Shape") || node->is("Size");
    if (reads_only_shapes ||
        (node->regions().empty() && is_deterministic(*node) && std::ranges::all_of(node->inputs(), is_settled))) {
      std::ranges::copy(node->outputs(), std::inserter(settled, settled.end()));
    }
    Value* operand = size_operand(*node);
    if (is_settled(operand) || operand->is_input() || operand->producer() == nullptr) continue;
    if (operand->produced_by("Min") == nullptr && !std::ranges::contains(found, operand)) found.push_back(operand);
  }
  return found;
}

void set_upper_bounds(Model& model, const UpperBounds& bounds) {
  const TensorNames names(*model.graph);
  const Values unbounded = unbounded_size_tensors(*model.graph);
  Values targets = unbounded;
  std::map<const Value*, int64_t> bound_of;
  for (const auto& [name, bound] : bounds) {
    Value* value = name.empty() ? nullptr : names.find(name);
    bound_of[value] = bound;
    if (value == nullptr || std::ranges::contains(targets, value)) continue;
    log::warning("'{}' doesn't set a data-dependent size, but gets its bound all the same", name);
    targets.push_back(value);
  }
  if (targets.empty()) log::warning("No tensor sets an unbounded data-dependent size");
  for (Value* value : targets) {
    const auto bound = bound_of.find(bound_of.contains(value) ? value : nullptr);
    if (bound == bound_of.end()) continue;
    in_context([&] { return fmt::format("tensor '{}'", value->name); },
               [&] { cap(*value, bound->second, model.opset()); });
  }
}

}  // namespace netgraft
