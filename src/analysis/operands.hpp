// Reads the parameters of ONNX nodes, whether the node's opset has them as attributes or as inputs.
// Each function returns nothing where the answer isn't known when converting.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft {

/// Larger integer tensors aren't tracked element by element.
inline constexpr int64_t kMostTrackedElements = 64;

std::optional<Ints> constant_ints(const Value* value);
/// The number in a constant of one element, whatever its rank.
std::optional<double> constant_scalar(const Value* value);
/// Whether the value is an int32, int64 or bool tensor of a small fixed shape.
bool is_trackable(const Type& type);
/// The content of a trackable value, with unknowns for what isn't tracked.
std::optional<std::vector<Dim>> elements_of(const Value* value);

/// An integer list that moved from an attribute to input `index`. Empty if the node has neither.
std::optional<Ints> list_operand(const Node& node, std::string_view attribute, size_t index);
std::optional<Ints> permutation_of(const Node& transpose);
/// Sorted and counted from the front. Empty only where the node reduces nothing.
std::optional<Ints> reduced_axes(const Node& reduction);
/// The axes that Squeeze removes, or those of its output that Unsqueeze adds. Sorted and counted from the front.
std::optional<Ints> unit_axes(const Node& node);
/// The axes from first to before last that a Shape node reports. Its input's rank must be known.
std::pair<int64_t, int64_t> shape_span(const Node& shape);
/// All the begins, then all the ends.
std::optional<std::vector<Dim>> pads_of(const Node& pad);
std::optional<double> pad_value(const Node& pad);
/// Whether sums of paddings like this one can't overflow.
inline bool is_modest_amount(int64_t amount) { return amount >= INT32_MIN && amount <= INT32_MAX; }
/// The scalar that a ConstantOfShape repeats.
Tensor fill_value(const Node& fill);
/// A missing bound is infinite.
std::optional<std::pair<double, double>> clip_bounds(const Node& clip);

/// One axis of a Slice, as ONNX means it: negative positions count from the end, and all are clamped.
struct SliceRange {
  int64_t axis;
  Dim start;
  Dim end;
  int64_t step = 1;
};
std::optional<std::vector<SliceRange>> slice_ranges(const Node& slice);
/// The first index that the range takes from an axis of `size`, and how many it takes. Either may be an unknown.
std::pair<Dim, Dim> resolve(const SliceRange& range, Dim size);

/// The attributes of a convolution or pooling, with defaults filled in.
struct Window {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;  ///< All the begins, then all the ends.
  std::string auto_pad = "NOTSET";

  size_t rank() const { return kernel.size(); }
  int64_t extent(size_t axis) const { return ((kernel[axis] - 1) * dilations[axis]) + 1; }
  bool pads_automatically() const { return auto_pad.starts_with("SAME"); }
};
std::optional<Window> window_of(const Node& node);

}  // namespace netgraft
