#include "builder/slicing.hpp"

#include <ranges>

#include "analysis/operands.hpp"
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

bool takes_everything(const Span& span, const Value* x) {
  if (constant_ints(span.start) != Ints{0} || constant_ints(span.step) != Ints{1}) return false;
  const Dim end = elements_of(span.end).value().at(0);
  return end == INT64_MAX || (x->has_rank() && (end - x->dim(span.axis)).is_non_negative());
}

}  // namespace

Span empty_if_starting_outside(Builder& b, Value* x, Span span) {
  if (constant_scalar(span.step) > 0 || constant_scalar(span.start) >= -1) return span;
  Value* is_backward = compare(b, "Less", span.step, 0);
  Value* starts_outside = compare(b, "Less", b.add(span.start, size_of(b, x, span.axis)), 0);
  span.end = choose(b, b.op("And", {is_backward, starts_outside}), b.ints({0}), span.end);
  return span;
}

Value* slice_spans(Builder& b, Value* x, std::vector<Span> spans) {
  std::erase_if(spans, [&](const Span& span) { return takes_everything(span, x); });
  if (spans.empty()) return x;
  const auto joined = [&](Value* Span::* bound) {
    return b.concat(spans | std::views::transform(bound) | std::ranges::to<Values>(), 0);
  };
  const auto axes = spans | std::views::transform(&Span::axis) | std::ranges::to<Ints>();
  Value* steps = joined(&Span::step);
  if (constant_ints(steps) == Ints(spans.size(), 1)) steps = nullptr;
  return b.op("Slice", {x, joined(&Span::start), joined(&Span::end), b.ints(axes), steps});
}

Value* known_index(Builder& b, const Value* item, const Value* x, int64_t axis) {
  const auto known = constant_ints(item);
  if (!known || !x->has_rank() || !x->dim(axis).is_constant()) return nullptr;
  const int64_t size = x->dim(axis).value();
  const int64_t index = known->at(0);
  require(index >= -size && index < size, "index {} is out of range for an axis of size {}", index, size);
  return b.integer(index < 0 ? index + size : index);
}

Value* flipped(Builder& b, Value* x, const Ints& axes) {
  std::vector<SliceRange> ranges;
  for (const int64_t axis : x->rank() > 0 ? axes : Ints()) ranges.push_back({axis, -1, INT64_MIN + 1, -1});
  return b.slice(x, ranges);
}

}  // namespace netgraft
