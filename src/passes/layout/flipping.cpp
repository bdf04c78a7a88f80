#include "passes/layout/flipping.hpp"

#include <algorithm>

#include "analysis/traits.hpp"

namespace netgraft {
namespace {

bool is_softmax(const Node& node) { return node.op == "Softmax" || node.op == "LogSoftmax"; }
bool is_arg_reduction(const Node& node) { return node.op == "ArgMax" || node.op == "ArgMin"; }

/// QuantizeLinear or DequantizeLinear, with a scale of that rank.
bool has_scale_of_rank(const Node& node, int64_t rank) {
  const Value* scale = is_quantization(node) ? node.input(1) : nullptr;
  return scale != nullptr && scale->has_rank() && scale->rank() == rank;
}

/// A scale of one element applies to the whole tensor, and then the axis may be any number.
bool quantizes_by_channel(const Node& node) {
  return has_scale_of_rank(node, 1) && node.input(1)->dim(0).differs_from(1) && node.attributes.has("axis");
}

int64_t axis_of(const Node& node) {
  return normalize_axis(node.attributes.integer("axis", is_softmax(node) ? -1 : 0), node.input(0)->rank());
}

std::optional<Flippable> flippable_reduction(const Node& node, const Ints& axes, Ints permutation) {
  if (axes.empty()) return std::nullopt;
  if (node.attributes.flag("keepdims", true)) return Flippable();
  std::erase_if(permutation, [&](int64_t axis) { return std::ranges::contains(axes, axis); });
  return std::ranges::is_sorted(permutation) ? std::optional(Flippable{.results_follow = false}) : std::nullopt;
}

/// Sets a list that is an attribute in old opsets and input `index` in new ones.
void set_list(Builder& b, const char* attribute, size_t index, const Tensor& list, Attributes& attributes,
              Values& inputs) {
  if (inputs.size() == 1) return attributes.set({attribute, list.ints()});
  inputs.resize(std::max(inputs.size(), index + 1));
  inputs[index] = b.constant(list);
}

}  // namespace

bool is_quantized_constant(const Value& value) {
  constexpr uint64_t kLargestCopied = 64 << 10;
  const Node* node = value.produced_by("DequantizeLinear");
  const Value* codes = node != nullptr ? node->input(0) : nullptr;
  return codes != nullptr && codes->constant && bit_width(codes->dtype()) >= 8 && has_scale_of_rank(*node, 0) &&
         codes->constant->byte_size() <= kLargestCopied;
}

std::optional<Flippable> flippable(const Node& node, const Ints& permutation, int opset) {
  const auto has_rank = [](const Value* x) { return x != nullptr && x->type.is_tensor() && x->has_rank(); };
  if (!node.is_standard() || node.output_count() == 0 || !has_rank(node.input(0)) || !has_rank(node.output()))
    return std::nullopt;
  const int64_t rank = std::ssize(permutation);
  if (is_broadcasting(node) || node.op == "Concat") {
    // Shared weights would be stored a second time.
    const auto is_movable = [&](const Value* x) {
      return has_rank(x) && (!x->constant || x->has_one_use() || x->constant->byte_size() <= (64 << 10));
    };
    const bool fits = node.output()->rank() == rank && std::ranges::all_of(node.inputs(), is_movable);
    return fits ? std::optional(Flippable{.operands = node.inputs().size()}) : std::nullopt;
  }
  if (node.input(0)->rank() != rank || is_quantized_constant(*node.output())) return std::nullopt;
  if (is_reduction(node)) return flippable_reduction(node, reduced_axes(node).value_or(Ints()), permutation);
  if (is_arg_reduction(node)) return flippable_reduction(node, {axis_of(node)}, permutation);
  if (is_softmax(node) && opset >= 13) return Flippable{.is_slower = axis_of(node) != permutation.back()};
  const bool fits = is_unary_elementwise(node) || has_scale_of_rank(node, 0) || quantizes_by_channel(node) ||
                    node.op == "Split" || node.op == "Tile" ||
                    (node.op == "Pad" && (node.input(3) == nullptr || constant_ints(node.input(3)))) ||
                    (node.op == "Slice" && slice_ranges(node)) ||
                    (node.op == "Gather" && has_rank(node.input(1)) && node.input(1)->rank() == 1);
  return fits ? std::optional(Flippable()) : std::nullopt;
}

Values emit_flipped(Builder& b, const Node& node, Values inputs, const Ints& permutation) {
  const Ints new_place = inverse_permutation(permutation);
  if (is_reduction(node)) {
    return {
        b.reduce(node.op, inputs[0], permuted(new_place, *reduced_axes(node)), node.attributes.flag("keepdims", true))};
  }
  Attributes attributes = node.attributes;
  if (node.op == "Slice") {
    Ints axes;
    const auto ranges = slice_ranges(node);
    for (const SliceRange& range : *ranges) axes.push_back(new_place[range.axis]);
    const DType dtype = node.input(1) != nullptr ? node.input(1)->dtype() : DType::Int64;
    set_list(b, "axes", 3, Tensor::of_ints(dtype, {std::ssize(axes)}, axes), attributes, inputs);
  } else if (node.op == "Pad" && node.input(3) != nullptr) {
    inputs[3] = b.ints(permuted(new_place, normalize_axes(*constant_ints(node.input(3)), std::ssize(permutation))));
  } else if (node.op == "Pad") {
    Ints both_sides = permutation;
    for (const int64_t axis : permutation) both_sides.push_back(axis + std::ssize(permutation));
    if (inputs.size() == 1) attributes.set({"pads", permuted(attributes.ints("pads"), both_sides)});
    if (inputs.size() > 1) inputs[1] = b.gather(inputs[1], b.ints(both_sides));
  } else if (node.op == "Tile") {
    inputs[1] = b.gather(inputs[1], b.ints(permutation));
  } else if (!is_elementwise(node) && !has_scale_of_rank(node, 0)) {
    attributes.set({"axis", new_place[axis_of(node)]});
  }
  Node& flipped = *b.begin(node.op, std::move(inputs), node.output_count(), std::move(attributes));
  flipped.name = node.name;
  flipped.extras = node.extras;
  return b.finish(flipped);
}

}  // namespace netgraft
