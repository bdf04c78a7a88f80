#include "builder/rounding.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/traits.hpp"
#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"
#include "builder/windows.hpp"
#include "ir/sources.hpp"

namespace netgraft {
namespace {

/// Whether the node makes fractions of its operand's steps.
bool averages_or_scales(const Node& node) {
  if (node.is("Mul") || node.is("Div")) return node.input(0)->constant || node.input(1)->constant;
  if (node.is("Resize")) return node.attributes.text("mode", "nearest") != "nearest";
  return node.is("AveragePool") || node.is("GlobalAveragePool") || node.is("ReduceMean");
}

/// Whether operands that are multiples of a step give results that are.
bool keeps_steps(const Node& node) {
  return is_reshaping(node) || (has_any_trait(node, {Trait::Copies, Trait::Merges, Trait::Selects}) || node.is("Abs") ||
                                node.is("Add") || node.is("Cast") || node.is("Div") || node.is("Mul") ||
                                node.is("Neg") || node.is("ReduceSum") || node.is("Resize") || node.is("Sub"));
}

/// Whether a multiple of `old_step` that 8 bits can hold lies halfway between two of `step`, to within rounding.
bool has_level_on_half(const Value* old_step, const Value* step) {
  const auto from = constant_scalar(old_step);
  const auto to = constant_scalar(step);
  if (!from || !to) return true;
  constexpr double kFewRoundings = 5e-7;
  for (int level = 1; level <= UINT8_MAX; ++level) {
    const double place = level * *from / *to;
    if (std::abs(place - std::floor(place) - 0.5) <= kFewRoundings * place) return true;
  }
  return false;
}

/// One strided slice for each element of the kernel.
Value* ordered_sums(Builder& b, Value* image, const Window& window) {
  Value* padded = pad_for_window(b, image, window, 2);
  Values terms;
  for (int64_t tap = 0; tap < element_count(window.kernel); ++tap) {
    std::vector<SliceRange> ranges;
    int64_t taps_per_step = element_count(window.kernel);
    for (int64_t axis = 0; axis < std::ssize(window.kernel); ++axis) {
      const int64_t length = window.kernel[axis];
      taps_per_step /= length;
      const int64_t offset = tap / taps_per_step % length;
      ranges.push_back({2 + axis, offset, offset + 1 < length ? offset + 1 - length : INT64_MAX, window.strides[axis]});
    }
    terms.push_back(b.slice(padded, ranges));
  }
  return sum_of(b, terms);
}

}  // namespace

Value* with_ordered_sums(Builder& b, Value* x) {
  constexpr int64_t kLargestKernel = 16;
  const Node* pool = x->produced_by("AveragePool");
  const auto window = pool != nullptr ? window_of(*pool) : std::nullopt;
  if (!window || element_count(window->kernel) <= 2 || element_count(window->kernel) > kLargestKernel) return x;
  Value* image = pool->input(0);
  Value* sums = ordered_sums(b, image, *window);
  const bool is_padded = window->pads_automatically() || window->pads != Ints(window->pads.size(), 0);
  if (!is_padded || pool->attributes.flag("count_include_pad")) {
    return b.div(sums, b.scalar_like(x, static_cast<double>(element_count(window->kernel))));
  }
  Value* ones = b.fill(b.sizes_of(image, spatial_axes(image)), b.scalar_like(x, 1));
  return b.div(sums, ordered_sums(b, with_rank(b, ones, image->rank()), *window));
}

Value* rounded_away(Builder& b, Value* x) {
  Value* size = b.op("Abs", {x});
  Value* whole = b.op("Floor", {size});
  Value* goes_up = b.cast(compare(b, "GreaterOrEqual", b.sub(size, whole), 0.5), x->dtype());
  return b.op("Mul", {b.op("Sign", {x}), b.add(whole, goes_up)});
}

bool often_lies_on_half(const Value* x, const Value* step) {
  if (x->constant) return true;
  bool is_found = false;
  bool is_quantized = false;
  bool is_subdivided = false;
  walk_back(*x, [&](const Value& value) {
    const Node* node = value.producer();
    if (node == nullptr) {
      is_found = is_found || !value.constant;
      return false;
    }
    if (node->is("DequantizeLinear")) {
      is_quantized = true;
      is_found = is_found || has_level_on_half(node->input(1), step);
      return false;
    }
    is_quantized = is_quantized || node->is("QuantizeLinear") || node->is("Round");
    is_subdivided = is_subdivided || averages_or_scales(*node);
    return averages_or_scales(*node) || keeps_steps(*node);
  });
  return is_found || (is_quantized && is_subdivided);
}

}  // namespace netgraft
