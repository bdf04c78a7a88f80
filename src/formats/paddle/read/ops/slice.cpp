// Reading and writing x[start:end:step].
#include <algorithm>
#include <ranges>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/slicing.hpp"
#include "formats/paddle/read/ops/arrays.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

struct Subscript : Span {
  /// It is a single index, so the axis goes.
  bool is_index;
};

/// Paddle and ONNX differ at both ends of a walk towards the front.
void adapt_backward_walk(Context& c, Subscript& span) {
  Value* is_backward = compare(c, "Less", span.step, 0);
  if (constant_scalar(is_backward) == 0) return;
  if (!is_pir(c)) {
    Value* is_open = c.op("And", {is_backward, compare(c, "Equal", span.end, -1)});
    span.end = c.where(is_open, c.ints({-INT64_MAX}), span.end);
  }
  span.end = empty_if_starting_outside(c, c.input(0), span).end;
}

/// Operands `first` and on are the starts, the ends and perhaps the steps.
std::vector<Subscript> spans_of(Context& c, size_t first) {
  c.ignore("infer_flags");  // Which bounds are tensors.
  const int64_t rank = c.input(0)->rank();
  const Ints axes = normalize_axes(c.ints_attr("axes"), rank);
  const Ints indexed = normalize_axes(c.ints_attr(either_name(c, "decrease_axis", "decrease_axes"), {}), rank);
  Value* starts = required_ints(c, first, "starts");
  Value* ends = required_ints(c, first + 1, "ends");
  Value* steps = ints_argument(c, first + 2, either_name(c, "strides", "steps"));
  if (steps == nullptr || steps->shape() == Shape{0}) steps = c.ints(Ints(axes.size(), 1));
  std::vector<Subscript> spans;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    Subscript span{{axes[i], list_item(c, starts, i), list_item(c, ends, i), list_item(c, steps, i)},
                   std::ranges::contains(indexed, axes[i])};
    require(constant_scalar(span.step) != 0, "a step is 0");
    // This is Paddle's open end. Shape inference knows only ONNX's.
    if (constant_scalar(span.end) >= INT32_MAX) span.end = c.ints({INT64_MAX});
    adapt_backward_walk(c, span);
    spans.push_back(span);
  }
  std::ranges::sort(spans, std::less(), &Subscript::axis);
  require(std::ranges::adjacent_find(spans, std::equal_to(), &Subscript::axis) == spans.end(),
          "it names an axis twice");
  return spans;
}

Value* index_of(Builder& b, const Subscript& span, const Value* x) {
  Value* known = known_index(b, span.start, x, span.axis);
  return known != nullptr ? known : as_index(b, span.start);
}

Outputs slice_of_array(Context& c) {
  c.ignore("infer_flags");
  require(c.ints_attr("axes") == Ints{0}, "a tensor array has only axis 0");
  Value* start = required_ints(c, 1, "starts");
  Value* end = required_ints(c, 2, "ends");
  c.ignore("decrease_axis");  // The type of the result says it, in old files too.
  return c.source().output()->type.is_tensor() ? array_item(c, c.input(0), start)
                                               : array_slice(c, c.input(0), start, end);
}

Outputs slice(Context& c) {
  Value* x = c.input(0);
  if (!x->type.is_tensor()) return slice_of_array(c);
  const std::vector<Subscript> spans = spans_of(c, 1);
  std::vector<Span> ranges;
  std::ranges::copy_if(spans, std::back_inserter(ranges), [](const Subscript& span) { return !span.is_index; });
  x = slice_spans(c, x, ranges);
  for (const Subscript& span : spans | std::views::reverse) {
    if (span.is_index) x = c.gather(x, index_of(c, span, x), span.axis);
  }
  return x;
}

/// The shape that the assigned value broadcasts to: the slice's, less the indexed axes and with the new ones.
Value* subscripted_shape(Context& c, const Values& sizes, const std::vector<Subscript>& spans) {
  const Ints new_axes = c.ints_attr("none_axes", {});
  Values kept{c.ints({})};
  auto next = new_axes.begin();
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    for (; next != new_axes.end() && *next <= axis; ++next) kept.push_back(c.ints({1}));
    const auto span = std::ranges::find(spans, axis, &Subscript::axis);
    if (span == spans.end() || !span->is_index) kept.push_back(sizes[axis]);
  }
  for (; next != new_axes.end(); ++next) kept.push_back(c.ints({1}));
  if (kept.size() > 1) kept.erase(kept.begin());
  return c.concat(kept, 0);
}

Outputs assign_slice(Context& c, Value* value, size_t first_bound) {
  Value* x = c.input(0);
  const std::vector<Subscript> spans = spans_of(c, first_bound);
  Values sizes;
  for (const int64_t axis : all_axes(x)) sizes.push_back(c.sizes_of(x, {axis}));
  Values places;
  Ints order;
  for (const Subscript& span : spans) {
    places.push_back(
        span.is_index ? c.unsqueeze(index_of(c, span, x), {0})
                      : c.op("Slice", {positions(c, sizes[span.axis]), span.start, span.end, c.ints({0}), span.step}));
    sizes[span.axis] = c.shape_of(places.back());
    order.push_back(span.axis);
  }
  value = c.op("Expand", {c.cast(value, x->dtype()), subscripted_shape(c, sizes, spans)});
  value = reshape_to(c, value, sizes.empty() ? c.ints({}) : c.concat(sizes, 0));
  if (spans.empty()) return value;

  // ScatterND indexes leading axes.
  for (const int64_t axis : all_axes(x)) {
    if (!std::ranges::contains(order, axis)) order.push_back(axis);
  }
  Value* indices = stacked_last(c, grid_of(c, places));
  Value* written = c.op("ScatterND", {c.transpose(x, order), indices, c.transpose(value, order)});
  return c.transpose(written, inverse_permutation(order));
}

Outputs assign_listed(Context& c) { return assign_slice(c, listed_values(c, c.input(0)->dtype()), 1); }

Outputs assign_tensor(Context& c) {
  c.ignore("dtype");  // That of the tensor that is written to.
  if (c.optional_input(1) == nullptr) return assign_slice(c, listed_values(c, c.input(0)->dtype()), 2);
  c.ignore("shape");
  for (const std::string_view list : kValueLists) c.ignore(list);  // The tensor overrides them.
  return assign_slice(c, c.input(1), 2);
}

}  // namespace

Family slice_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"set_value set_value_", "", assign_listed},
      {"set_value_with_tensor set_value_with_tensor_", "set_value", assign_tensor,
       "Input ValueTensor StartsTensorList EndsTensorList StepsTensorList"},
      {"slice strided_slice", "slice strided_slice", slice,
       "Input StartsTensor|StartsTensorList EndsTensor|EndsTensorList StridesTensor|StridesTensorList"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
