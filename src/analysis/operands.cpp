#include "analysis/operands.hpp"

#include <algorithm>
#include <limits>

#include "platform/error.hpp"

namespace netgraft {
namespace {

using Dims = std::vector<Dim>;

std::optional<Dims> symbolic_list(const Node& node, std::string_view attribute, size_t index) {
  if (node.attributes.has(attribute)) return to_shape(node.attributes.ints(attribute));
  return elements_of(node.required_input(index));
}

std::optional<double> scalar_operand(const Node& node, std::string_view attribute, size_t index, double fallback) {
  if (node.input(index) == nullptr) return node.attributes.real(attribute, fallback);
  return constant_scalar(node.input(index));
}

Ints sorted_axes(Ints axes, int64_t rank) {
  axes = normalize_axes(std::move(axes), rank);
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return axes;
}

/// Exporters write "to the end" as any huge number, and no tensor with a free size is that long.
bool is_endless(Dim position) {
  return position.is_constant() && (position.value() >= INT32_MAX || position.value() <= -INT32_MAX);
}

/// A position counted from the front and clamped to [0, size], except that a start may stay beyond the end.
std::optional<Dim> forward_position(Dim position, Dim size, bool is_start) {
  if (position == size) return size;
  if (is_endless(position) && !size.is_constant()) return position.value() > 0 ? size : 0;
  if (position.is_non_negative()) return is_start || position == 0 ? position : minimum(position, size);
  if (position.is_constant() || (-position - 1).is_non_negative()) return maximum(position + size, 0);
  return std::nullopt;
}

std::pair<Dim, Dim> resolve_backward(const SliceRange& range, Dim size) {
  const int64_t stride = -std::max(range.step, -INT64_MAX);
  // ONNX Runtime takes these ends to mean "to the front", and ONNX to mean "nothing".
  if (range.end == INT32_MAX || range.end == INT64_MAX) return {Dim::unknown(), Dim::unknown()};
  if (size.is_constant() && range.start.is_constant() && range.end.is_constant()) {
    if (size == 0) return {0, 0};
    const auto clamped = [&](int64_t position, int64_t lowest) {
      return std::clamp(position < 0 ? position + size.value() : position, lowest, size.value() - 1);
    };
    const int64_t first = clamped(range.start.value(), 0);
    const int64_t length = first - clamped(range.end.value(), -1);
    return {first, length <= 0 ? 0 : ((length - 1) / stride) + 1};
  }
  const bool from_last = range.start == -1 || (is_endless(range.start) && range.start.value() > 0);
  if (from_last && is_endless(range.end) && range.end.value() < 0) return {size - 1, ceil_div(size, stride)};
  return {Dim::unknown(), Dim::unknown()};
}

}  // namespace

std::optional<Ints> constant_ints(const Value* value) {
  if (value == nullptr || (!is_integer(value->dtype()) && value->dtype() != DType::Bool)) return std::nullopt;
  if (value->constant) return value->constant->ints();
  return value->elements ? to_ints(*value->elements) : std::nullopt;
}

std::optional<double> constant_scalar(const Value* value) {
  const auto content = value != nullptr ? value->known_content() : std::nullopt;
  return content && content->count() == 1 ? content->uniform_value() : std::nullopt;
}

bool is_trackable(const Type& type) {
  if (type.dtype != DType::Int64 && type.dtype != DType::Int32 && type.dtype != DType::Bool) return false;
  const auto shape = type.fixed_shape();
  return shape && element_count(*shape) <= kMostTrackedElements;
}

std::optional<Dims> elements_of(const Value* value) {
  if (value == nullptr || !is_trackable(value->type)) return std::nullopt;
  if (value->constant) return to_shape(value->constant->ints());
  if (value->elements) return value->elements;
  Dims unknowns(product(value->shape()).value());
  std::ranges::generate(unknowns, Dim::unknown_integer);
  return unknowns;
}

std::optional<Ints> list_operand(const Node& node, std::string_view attribute, size_t index) {
  if (node.input(index) == nullptr) return node.attributes.ints(attribute, {});
  return constant_ints(node.input(index));
}

std::optional<Ints> permutation_of(const Node& transpose) {
  if (transpose.attributes.has("perm")) return transpose.attributes.ints("perm");
  if (!transpose.required_input(0)->has_rank()) return std::nullopt;
  Ints reversed = axis_range(0, transpose.input(0)->rank());
  std::ranges::reverse(reversed);
  return reversed;
}

std::optional<Ints> reduced_axes(const Node& reduction) {
  const Value* input = reduction.required_input(0);
  const auto axes = list_operand(reduction, "axes", 1);
  if (!axes || !input->has_rank()) return std::nullopt;
  if (axes->empty() && !reduction.attributes.flag("noop_with_empty_axes")) return axis_range(0, input->rank());
  return sorted_axes(*axes, input->rank());
}

std::optional<Ints> unit_axes(const Node& node) {
  const Value* input = node.required_input(0);
  auto axes = list_operand(node, "axes", 1);
  if (!axes || !input->has_rank()) return std::nullopt;
  if (node.op == "Unsqueeze") return sorted_axes(*axes, input->rank() + std::ssize(*axes));
  if (!axes->empty()) return sorted_axes(*axes, input->rank());
  // ONNX's inference and ONNX Runtime disagree on what an empty input means.
  if (node.input(1) != nullptr) return std::nullopt;
  for (int64_t axis = 0; axis < input->rank(); ++axis) {
    if (input->dim(axis) == 1) {
      axes->push_back(axis);
    } else if (!input->dim(axis).differs_from(1)) {
      return std::nullopt;
    }
  }
  return axes;
}

std::pair<int64_t, int64_t> shape_span(const Node& shape) {
  const int64_t rank = shape.required_input(0)->rank();
  const auto clamped = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t first = clamped(shape.attributes.integer("start", 0));
  return {first, std::max(first, clamped(shape.attributes.integer("end", rank)))};
}

std::optional<Dims> pads_of(const Node& pad) {
  const auto amounts = symbolic_list(pad, "pads", 1);
  if (!amounts || !pad.required_input(0)->has_rank()) return std::nullopt;
  const int64_t rank = pad.input(0)->rank();
  const auto axes = pad.input(3) != nullptr ? constant_ints(pad.input(3)) : axis_range(0, rank);
  if (!axes) return std::nullopt;
  require(amounts->size() == 2 * axes->size(), "{} pads don't fit {} axes", amounts->size(), axes->size());
  Dims pads(2 * rank);
  for (size_t i = 0; i < axes->size(); ++i) {
    const int64_t axis = normalize_axis((*axes)[i], rank);
    pads[axis] = (*amounts)[i];
    pads[rank + axis] = (*amounts)[axes->size() + i];
  }
  return pads;
}

std::optional<double> pad_value(const Node& pad) { return scalar_operand(pad, "value", 2, 0); }

std::optional<std::pair<double, double>> clip_bounds(const Node& clip) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto low = scalar_operand(clip, "min", 1, -kInfinity);
  const auto high = scalar_operand(clip, "max", 2, kInfinity);
  if (!low || !high) return std::nullopt;
  return std::pair(*low, *high);
}

std::optional<std::vector<SliceRange>> slice_ranges(const Node& slice) {
  const auto starts = symbolic_list(slice, "starts", 1);
  const auto ends = symbolic_list(slice, "ends", 2);
  auto axes = list_operand(slice, "axes", 3);
  auto steps = list_operand(slice, "steps", 4);
  if (!starts || !ends || !axes || !steps || !slice.required_input(0)->has_rank()) return std::nullopt;
  if (axes->empty()) axes = axis_range(0, std::ssize(*starts));
  if (steps->empty()) steps->assign(starts->size(), 1);
  require(ends->size() == starts->size() && axes->size() == starts->size() && steps->size() == starts->size(),
          "its starts, ends, axes and steps differ in length");
  require(!std::ranges::contains(*steps, 0), "a step is 0");
  std::vector<SliceRange> ranges;
  for (size_t i = 0; i < starts->size(); ++i) {
    const int64_t axis = normalize_axis((*axes)[i], slice.input(0)->rank());
    require(!std::ranges::contains(ranges, axis, &SliceRange::axis), "axis {} is sliced twice", axis);
    ranges.emplace_back(axis, (*starts)[i], (*ends)[i], (*steps)[i]);
  }
  return ranges;
}

std::pair<Dim, Dim> resolve(const SliceRange& range, Dim size) {
  if (range.step < 0) return resolve_backward(range, size);
  const auto first = forward_position(range.start, size, true);
  const auto last = forward_position(range.end, size, false);
  if (!first || !last) return {first.value_or(Dim::unknown()), Dim::unknown()};
  const Dim length = *first == 0 ? *last : maximum(*last - *first, 0);
  return {*first, floor_div(length - 1, range.step) + 1};
}

Tensor fill_value(const Node& fill) {
  return fill.attributes.has("value") ? fill.attributes.tensor("value").reshaped({})
                                      : Tensor::scalar(DType::Float32, 0);
}

std::optional<Window> window_of(const Node& node) {
  const Attributes& attributes = node.attributes;
  Window window{.kernel = attributes.ints("kernel_shape", {}), .auto_pad = attributes.text("auto_pad", "NOTSET")};
  if (window.kernel.empty()) {
    const Value* weights = node.input(1);
    if (weights == nullptr || !weights->has_rank() || weights->rank() < 3) return std::nullopt;
    const auto kernel = to_ints(std::span(weights->shape()).subspan(2));
    if (!kernel) return std::nullopt;
    window.kernel = *kernel;
  }
  const size_t rank = window.rank();
  window.strides = attributes.ints("strides", Ints(rank, 1));
  window.dilations = attributes.ints("dilations", Ints(rank, 1));
  window.pads = attributes.ints("pads", Ints(2 * rank, 0));
  require(window.strides.size() == rank && window.dilations.size() == rank && window.pads.size() == 2 * rank,
          "its strides, dilations or pads don't fit a kernel of rank {}", rank);
  for (const Ints* sizes : {&window.kernel, &window.strides, &window.dilations}) {
    require(std::ranges::all_of(*sizes, [](int64_t size) { return size > 0 && size <= INT32_MAX; }),
            "a kernel size, stride or dilation is out of range");
  }
  require(std::ranges::all_of(window.pads, is_modest_amount), "its pads are out of range");
  return window;
}

}  // namespace netgraft
