#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "analysis/operands.hpp"
#include "analysis/shape_rules.hpp"
#include "analysis/traits.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

DType elementwise_dtype(const Node& node) {
  if ((traits_of(node).has(Trait::Compares) || node.op == "IsInf" || node.op == "IsNaN")) return DType::Bool;
  if (node.op == "Cast") return node.attributes.dtype("to");
  return node.required_input(node.op == "Where" ? 1 : 0)->dtype();
}

Types same_as_input(const Node& node) { return node.output_count() == 1 ? Types{node.input(0)->type} : Types(); }

/// Only stop words change the shape.
Types normalized_strings(const Node& node) { return node.attributes.has("stopwords") ? Types() : same_as_input(node); }

Types matmul(const Node& node) {
  Shape left = node.input(0)->shape();
  Shape right = node.input(1)->shape();
  require(!left.empty() && !right.empty(), "a scalar can't be multiplied as a matrix");
  const auto take_last = [](Shape& shape) {
    const Dim last = shape.back();
    shape.pop_back();
    return last;
  };
  const Dim inner = take_last(left);
  Shape matrix;
  if (!left.empty()) matrix.push_back(take_last(left));
  if (right.size() > 1) matrix.push_back(take_last(right));
  unify(inner, take_last(right));
  Shape shape = broadcast(left, right);
  shape.insert(shape.end(), matrix.begin(), matrix.end());
  return shaped_like_input(node, shape);
}

Types gemm(const Node& node) {
  const Value& left = *node.input(0);
  const Value& right = *node.input(1);
  require(left.rank() == 2 && right.rank() == 2, "its operands have ranks {} and {}, not 2", left.rank(), right.rank());
  const int64_t rows = node.attributes.flag("transA") ? 1 : 0;
  const int64_t columns = node.attributes.flag("transB") ? 0 : 1;
  unify(left.dim(1 - rows), right.dim(1 - columns));
  return shaped_like_input(node, {left.dim(rows), right.dim(columns)});
}

Dim windowed_size(Dim size, const Window& window, size_t axis, bool round_up) {
  const int64_t stride = window.strides[axis];
  if (window.pads_automatically()) return round_up && stride > 1 ? Dim::unknown() : ceil_div(size, stride);
  const int64_t before = window.pads[axis];
  const int64_t after = window.pads[window.rank() + axis];
  const Dim room = size + before + after - window.extent(axis);
  // Runtimes differ on a window that doesn't fit even once.
  if (!room.is_size()) return Dim::unknown();
  if (!round_up) return floor_div(room, stride) + 1;
  // They differ, by opset too, on a last window that starts in the padding.
  const Dim steps = ceil_div(room, stride);
  const bool starts_inside =
      stride <= window.extent(axis) - after || (size + before - 1 - (steps * stride)).is_non_negative();
  return starts_inside ? steps + 1 : Dim::unknown();
}

std::optional<Window> fitting_window(const Node& node) {
  auto window = window_of(node);
  if (window) {
    require(node.input(0)->rank() == std::ssize(window->kernel) + 2, "a kernel of rank {} doesn't fit input shape {}",
            window->rank(), to_string(node.input(0)->shape()));
  }
  return window;
}

Types convolve_or_pool(const Node& node) {
  const auto window = fitting_window(node);
  if (!window) return {};
  Shape shape = node.input(0)->shape();
  if (node.op == "Conv") {
    const Dim expected = node.input(1)->dim(1) * node.attributes.integer("group", 1);
    require(!expected.is_constant() || !shape[1].is_constant() || expected == shape[1],
            "its weights take {} channels, but its input has {}", expected, shape[1]);
    shape[1] = node.input(1)->dim(0);
  }
  for (size_t axis = 0; axis < window->rank(); ++axis) {
    shape[axis + 2] = windowed_size(shape[axis + 2], *window, axis, node.attributes.flag("ceil_mode"));
  }
  return {{node.input(0)->dtype(), shape}, {DType::Int64, shape}};
}

Types conv_transpose(const Node& node) {
  const auto window = fitting_window(node);
  if (!window || window->pads_automatically() || node.attributes.has("output_shape")) return {};
  const size_t rank = window->rank();
  const Ints extra = node.attributes.ints("output_padding", Ints(rank, 0));
  require(extra.size() == rank, "its output_padding doesn't fit a kernel of rank {}", rank);
  Shape shape = node.input(0)->shape();
  shape[1] = node.input(1)->dim(1) * node.attributes.integer("group", 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    shape[axis + 2] = as_size(((shape[axis + 2] - 1) * window->strides[axis]) + window->extent(axis) + extra[axis] -
                              window->pads[axis] - window->pads[rank + axis]);
  }
  return shaped_like_input(node, shape);
}

Types global_pool(const Node& node) {
  Shape shape = node.input(0)->shape();
  for (size_t axis = 2; axis < shape.size(); ++axis) shape[axis] = 1;
  return shaped_like_input(node, shape);
}

Dim scaled_size(Dim size, double scale) {
  if (!(scale > 0 && scale < 1e9)) return Dim::unknown();
  if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
  if (!size.is_constant()) {
    const double sixty_fourths = scale * 64;
    if (sixty_fourths != std::floor(sixty_fourths)) return Dim::unknown();
    return floor_div(size * static_cast<int64_t>(sixty_fourths), 64);
  }
  // Some runtimes multiply in single precision.
  const double product = static_cast<double>(size.value()) * scale;
  if (product > 1e15 || std::floor(product) != std::floor(static_cast<float>(product))) return Dim::unknown();
  return static_cast<int64_t>(product);
}

Types resize(const Node& node) {
  const Attributes& attributes = node.attributes;
  Shape shape = node.input(0)->shape();
  const Ints axes = normalize_axes(attributes.ints("axes", axis_range(0, std::ssize(shape))), std::ssize(shape));
  const Value* factors = node.input(node.inputs().size() == 2 ? 1 : 2);
  Reals scales = attributes.has("scales") ? attributes.reals("scales") : Reals();
  if (factors != nullptr && factors->constant) scales = factors->constant->reals();
  const auto sizes = elements_of(node.input(3));
  const bool by_sizes =
      sizes && sizes->size() == axes.size() && attributes.text("keep_aspect_ratio_policy", "stretch") == "stretch";
  const bool by_scales =
      scales.size() == axes.size() && attributes.text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  if (!by_sizes && !by_scales) return {};
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[axes[i]] = by_scales ? scaled_size(shape[axes[i]], scales[i]) : as_size((*sizes)[i]);
  }
  return shaped_like_input(node, shape);
}

Types cast_like(const Node& node) { return {{node.required_input(1)->dtype(), node.input(0)->shape()}}; }

}  // namespace

Types elementwise_types(const Node& node) {
  Type type = node.required_input(0)->type;
  type.dtype = elementwise_dtype(node);
  if (!is_broadcasting(node) || node.op == "PRelu") return {type};
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    const Value& other = *node.required_input(i);
    if (type.dtype == DType::Undefined && node.op != "Pow") type.dtype = other.dtype();
    type.shape = type.shape && other.has_rank() ? std::optional(broadcast(*type.shape, other.shape())) : std::nullopt;
  }
  return {type};
}

Types reduction_types(const Node& node) {
  const auto axes = reduced_axes(node);
  const bool keep = node.attributes.flag("keepdims", true);
  const Value& input = *node.input(0);
  if (!axes) {
    const auto listed = elements_of(node.input(1));
    if (!input.has_rank() || (!keep && (!listed || std::ssize(*listed) > input.rank()))) return {};
    return shaped_like_input(node, unknown_shape(input.rank() - (keep ? 0 : std::ssize(*listed))));
  }
  Shape shape;
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    const bool reduced = std::ranges::contains(*axes, axis);
    if (keep || !reduced) shape.push_back(reduced ? 1 : input.dim(axis));
  }
  return shaped_like_input(node, shape);
}

std::span<const ShapeRule> compute_shape_rules() {
  static constexpr auto kRules = std::to_array<ShapeRule>({
      {"AveragePool", convolve_or_pool},
      {"BatchNormalization", same_as_input},
      {"CastLike", cast_like},
      {"Conv", convolve_or_pool, 2},
      {"ConvTranspose", conv_transpose, 2},
      {"Gemm", gemm, 2},
      {"GlobalAveragePool", global_pool},
      {"GlobalMaxPool", global_pool},
      {"GroupNormalization", same_as_input},
      {"LayerNormalization", same_as_input},
      {"LogSoftmax", same_as_input},
      {"LpPool", convolve_or_pool},
      {"MatMul", matmul, 2},
      {"MaxPool", convolve_or_pool},
      {"MeanVarianceNormalization", same_as_input},
      {"Resize", resize},
      {"Softmax", same_as_input},
      {"StringNormalizer", normalized_strings},
      {"Upsample", resize},
  });
  return kRules;
}

}  // namespace netgraft
