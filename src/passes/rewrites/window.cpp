// Fusions into convolutions and poolings.
#include <algorithm>
#include <array>
#include <cmath>

#include "passes/rewrites/families.hpp"
#include "passes/rewrites/patterns.hpp"

namespace netgraft {
namespace {

bool is_non_negative(const Value* value) {
  const Node* node = value->producer();
  while (node != nullptr && (node->is("Transpose") || node->is("MaxPool"))) node = node->required_input(0)->producer();
  if (node != nullptr && node->is("Clip")) {
    const auto bounds = clip_bounds(*node);
    return bounds && bounds->first >= 0 && bounds->second >= 0;
  }
  return node != nullptr && (node->is("Relu") || node->is("Sigmoid") || node->is("Abs") || node->is("HardSigmoid"));
}

/// Whether the operator's own padding would act as `value` does.
bool pads_like(const Node& node, const Window& window, const Node& pad, double value) {
  if (node.op == "Conv") return value == 0;
  if (node.attributes.flag("ceil_mode") || !has_one_result(node)) return false;
  if (node.op == "AveragePool") {
    return value == 0 && (node.attributes.flag("count_include_pad") || window.pads == Ints(window.pads.size(), 0));
  }
  // Max pooling ignores its padding, which is the same only if every window holds an element that is no smaller.
  if (window.dilations != Ints(window.rank(), 1)) return false;
  return (std::isinf(value) && value < 0) || (value <= 0 && is_non_negative(pad.input(0)));
}

bool fuse_pad(Node& node, Rewriter& r) {
  const Node* transpose = node.required_input(0)->produced_by("Transpose");
  const Node* pad = (transpose != nullptr ? transpose->input(0) : node.input(0))->produced_by("Pad");
  if (pad == nullptr || pad->attributes.text("mode", "constant") != "constant") return false;
  const auto is_window = [](const Use& use) { return use.user->is("Conv") || use.user->op.ends_with("Pool"); };
  // Otherwise the transposition would be done twice.
  if (transpose != nullptr && !(pad->output()->has_one_use() && std::ranges::all_of(node.input(0)->uses(), is_window)))
    return false;
  const auto amounts = pads_of(*pad).and_then([](const Shape& dims) { return to_ints(dims); });
  const auto value = pad_value(*pad);
  auto window = window_of(node);
  if (!amounts || !value || !window || window->pads_automatically() || !pads_like(node, *window, *pad, *value))
    return false;

  const size_t rank = amounts->size() / 2;
  const Ints order = transpose != nullptr ? *permutation_of(*transpose) : axis_range(0, static_cast<int64_t>(rank));
  for (const size_t side : {0, 1}) {
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t amount = (*amounts)[(side * rank) + order[axis]];
      if (amount < 0 || amount > INT32_MAX || (axis < 2 && amount != 0)) return false;
      if (axis < 2) continue;
      int64_t& total = window->pads.at((side * window->rank()) + axis - 2);
      total += amount;
      if (node.op != "Conv" && total >= window->kernel[axis - 2]) return false;
    }
  }
  node.attributes.erase("auto_pad");
  node.attributes.set({"pads", window->pads});
  if (node.op == "AveragePool") node.attributes.set({"count_include_pad", 1});
  return r.set_input(node, 0, r.transpose(pad->input(0), order));
}

/// A 2-D layer between an Unsqueeze and a Squeeze is a 1-D layer.
bool drop_unit_axis(Node& node, Rewriter& r) {
  const Node* layer = sole_producer(node.input(0));
  if (layer == nullptr || !has_one_result(*layer)) return false;
  if (layer->op != "Conv" && layer->op != "ConvTranspose" && layer->op != "MaxPool" && layer->op != "AveragePool")
    return false;
  const Node* unsqueeze = layer->required_input(0)->produced_by("Unsqueeze");
  const auto axes = unit_axes(node);
  const auto window = window_of(*layer);
  if (unsqueeze == nullptr || !axes || axes->size() != 1 || unit_axes(*unsqueeze) != axes || !window) return false;
  const int64_t axis = axes->front() - 2;
  const auto rank = static_cast<int64_t>(window->rank());
  if (axis < 0 || rank < 2 || window->kernel[axis] != 1 || window->pads[axis] != 0 || window->pads[rank + axis] != 0)
    return false;
  if (node.input(0)->dim(axis + 2) != 1 || (layer->input(1) != nullptr && !layer->input(1)->constant)) return false;

  Attributes attributes;
  for (Attribute attribute : layer->attributes) {
    if (auto* list = std::get_if<Ints>(&attribute.value)) {
      if (std::ssize(*list) != (attribute.name == "pads" ? 2 * rank : rank)) return false;
      if (attribute.name == "pads") list->erase(list->begin() + rank + axis);
      list->erase(list->begin() + axis);
    }
    attributes.set(std::move(attribute));
  }
  Values inputs = layer->inputs();
  inputs[0] = unsqueeze->input(0);
  if (layer->input(1) != nullptr)
    inputs[1] = r.squeeze(r.graph().add_constant(*inputs[1]->constant, inputs[1]->name), *axes);
  r.origin = layer->origin;
  return r.replace(node, r.op(layer->op, inputs, attributes));
}

bool pool_globally(Node& node, Rewriter& r) {
  Value* x = node.required_input(0);
  if (x->dtype() != DType::Float32 || !x->has_rank() || x->rank() != 4 || !node.attributes.flag("keepdims", true))
    return false;
  if (!r.may_move(node.output())) return false;
  // The runtimes' pooling refuses empty images.
  if (reduced_axes(node) != Ints{2, 3} || x->dim(1) == 0 || x->dim(2) == 0 || x->dim(3) == 0) return false;
  return r.replace(node, r.op("GlobalAveragePool", {x}));
}

}  // namespace

Rewrites window_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"fuse-pad", "AveragePool Conv MaxPool", fuse_pad},
      {"drop-unit-axis", "Squeeze", drop_unit_axis},
  });
  return kRewrites;
}
Rewrites late_window_rewrites() {
  static constexpr auto kLateRewrites = std::to_array<Rewrite>({
      {"mean-to-pooling", "ReduceMean", pool_globally},
  });
  return kLateRewrites;
}

}  // namespace netgraft
