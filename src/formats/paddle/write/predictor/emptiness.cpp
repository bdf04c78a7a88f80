#include "formats/paddle/write/predictor/emptiness.hpp"

#include <bit>

#include "analysis/operands.hpp"
#include "formats/paddle/write/predictor/steps.hpp"

namespace netgraft::paddle {
namespace {

bool exceeds_zero(Dim size) { return (size - 1).is_non_negative(); }
std::array<uint64_t, 2> bits_of(Dim size) { return std::bit_cast<std::array<uint64_t, 2>>(size); }

/// Whether a slice takes something from every axis that isn't empty.
bool takes_an_element(const Node& slice) {
  const auto starts = constant_ints(slice.input(1));
  const auto ends = constant_ints(slice.input(2));
  if (!starts || !ends) return false;
  const Ints& axes = slice.attributes.ints("axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!exceeds_zero(slice.output()->dim(axes[i])) && ((*starts)[i] != 0 || (*ends)[i] <= 0)) return false;
  }
  return true;
}

}  // namespace

bool has_elements(const Value* value) { return std::ranges::all_of(value->shape(), exceeds_zero); }

bool is_layer(const Node& node) {
  return is_convolution(node) ||
         is_any(node, {"batch_norm", "bilinear_interp", "global_pool", "instance_norm", "layer_norm", "lstm", "matmul",
                       "nearest_interp", "pool2d", "pool3d", "rnn"});
}

Emptiness::Emptiness(const Graph& graph) {
  for (const Value* input : graph.inputs()) record(input, Empty::Never);
  visit(graph);
}

bool Emptiness::is_positive(Dim size) const { return exceeds_zero(size) || positive_sizes_.contains(bits_of(size)); }

Empty Emptiness::cause_of(const Value* value) const {
  if (value == nullptr) return Empty::Never;
  if (value->constant) return value->constant->count() == 0 ? Empty::ByData : Empty::Never;
  const auto found = causes_.find(value);
  return found != causes_.end() ? found->second : Empty::Never;
}

Empty Emptiness::of(const Value* value) const {
  return value == nullptr || has_elements(value) ? Empty::Never : cause_of(value);
}

Empty Emptiness::around(const Node& node) const {
  Empty most = Empty::Never;
  for (const Value* x : node.inputs()) most = std::max(most, of(x));
  for (const Value* y : node.outputs()) most = std::max(most, of(y));
  return most;
}

void Emptiness::record(const Value* value, Empty cause) {
  if (cause == Empty::Never) {
    for (const Dim size : value->shape()) {
      if (size != 0) positive_sizes_.insert(bits_of(size));
    }
  } else if (is_trackable(value->type)) {
    set(value, cause);
  } else {
    for (const Dim size : value->shape()) {
      if (is_positive(size)) continue;
      const bool follows_inputs = size.is_named() && size != 0;
      set(value, std::max(cause_of(value), follows_inputs ? Empty::ForSmallInputs : cause));
    }
  }
}

Empty Emptiness::cause_of_results(const Node& node) const {
  if (node.op == "nonzero") return Empty::ByData;
  Empty cause = Empty::Never;
  for (const Value* x : node.inputs()) cause = std::max(cause, cause_of(x));
  if (node.op == "concat" && !is_trackable(node.output()->type)) {
    for (const Value* part : node.inputs()) cause = std::min(cause, of(part));
  }
  // A layer isn't slowed down for the sake of inputs that are too small for it.
  if (is_layer(node) && cause == Empty::ForSmallInputs) return Empty::Never;
  const bool may_cut_all = node.op == "arange" || (node.op == "slice" && !takes_an_element(node));
  return may_cut_all && !has_elements(node.output()) ? std::max(cause, Empty::ForSmallInputs) : cause;
}

void Emptiness::visit_regions(const Node& node) {
  // A loop's state is judged before its body is, so all that the body holds or reads counts.
  if (node.op == "while") {
    const Graph& body = node.region("body");
    Empty cause = std::max(Empty::ForSmallInputs, cause_of_results(node));
    for (const Node* inner : body.all_nodes()) cause = std::max(cause, cause_of_results(*inner));
    for (const Value* state : body.inputs()) record(state, cause);
  }
  for (const Region& region : node.regions()) visit(*region.graph);
  for (const Value* y : node.outputs()) {
    const size_t index = node.op == "while" ? y->index() + 1 : y->index();
    Empty cause = node.op == "while" ? cause_of(node.input(index)) : Empty::Never;
    for (const Region& region : node.regions()) cause = std::max(cause, cause_of(region.graph->outputs()[index]));
    record(y, cause);
  }
}

void Emptiness::visit(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (!node->regions().empty()) {
      visit_regions(*node);
      continue;
    }
    const Empty cause = cause_of_results(*node);
    for (const Value* y : node->outputs()) {
      if (y->has_rank()) record(y, cause);
    }
  }
}

}  // namespace netgraft::paddle
