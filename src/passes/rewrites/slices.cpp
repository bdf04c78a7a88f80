// Operators that cut and join: Slice, Split, Gather, Concat and Pad.
#include <algorithm>
#include <map>

#include "passes/rewrites/families.hpp"
#include "passes/rewrites/reshaping.hpp"

namespace netgraft {
namespace {

using Ranges = std::vector<SliceRange>;

bool is_constant(const SliceRange& range) { return range.start.is_constant() && range.end.is_constant(); }

bool takes_all(const SliceRange& range, Dim size) {
  return range.step == 1 && resolve(range, size) == std::pair(Dim(0), size);
}

/// The ranges that leave something out, if all their positions are numbers.
std::optional<Ranges> constant_ranges(const Node& slice) {
  auto ranges = slice_ranges(slice);
  if (!ranges) return std::nullopt;
  std::erase_if(*ranges, [&](const SliceRange& range) { return takes_all(range, slice.input(0)->dim(range.axis)); });
  return std::ranges::all_of(*ranges, is_constant) ? ranges : std::nullopt;
}

/// A run of neighbours along one axis.
struct Section {
  int64_t axis;
  int64_t first;
  int64_t count;
};

std::optional<Section> section_of(const Node& node) {
  const auto ranges = node.is("Slice") ? constant_ranges(node) : std::nullopt;
  if (!ranges || ranges->size() != 1 || ranges->front().step != 1) return std::nullopt;
  const auto [first, count] = resolve(ranges->front(), node.input(0)->dim(ranges->front().axis));
  if (!first.is_constant() || count.constant() < 1) return std::nullopt;
  return Section{ranges->front().axis, first.value(), count.value()};
}

/// The axis of a Concat, Split or Gather: counted from the front, if the rank is known.
int64_t axis_of(const Node& node) {
  const int64_t axis = node.attributes.integer("axis", 0);
  return node.input(0)->has_rank() ? normalize_axis(axis, node.input(0)->rank()) : axis;
}

bool drop_full_slice(Node& node, Rewriter& r) {
  const auto ranges = constant_ranges(node);
  return ranges && ranges->empty() && r.replace(node, node.input(0));
}

/// A number that a forward range reads as it reads `position`.
std::optional<Dim> as_number(Dim position, Dim size) {
  if (position.is_constant()) return position;
  if ((position - size).is_non_negative()) return INT64_MAX;
  // On a short axis `size - 3` is negative, and then counts from the end once more.
  const Dim from_end = position - size;
  if (from_end.is_constant() && (from_end.value() >= -2 || position.is_non_negative())) return from_end;
  return std::nullopt;
}

bool make_bounds_constant(Node& node, Rewriter& r) {
  if (node.inputs().size() < 3 || (node.input(1)->constant && node.input(2)->constant)) return false;
  auto ranges = slice_ranges(node);
  if (!ranges) return false;
  for (SliceRange& range : *ranges) {
    if (is_constant(range)) continue;
    const auto start = as_number(range.start, node.input(0)->dim(range.axis));
    const auto end = as_number(range.end, node.input(0)->dim(range.axis));
    if (!start || !end || range.step < 0) return false;
    range = {range.axis, *start, *end, range.step};
  }
  return r.replace(node, r.slice(node.input(0), *ranges));
}

/// `second` applied to what `first` takes from an axis of `size`.
std::optional<SliceRange> composed(const SliceRange& first, const SliceRange& second, Dim size) {
  const auto is_moderate = [](int64_t number) { return number > -INT32_MAX && number < INT32_MAX; };
  if (!is_moderate(first.step) || !is_moderate(second.step)) return std::nullopt;
  const int64_t step = first.step * second.step;
  if (size.is_constant()) {
    const auto [offset, middle] = resolve(first, size);
    const auto [skipped, count] = resolve(second, middle);
    if (count.constant() < 1 || !skipped.is_constant() || !offset.is_constant()) return std::nullopt;
    const Dim start = offset + (skipped * first.step);
    const Dim end = start + ((count - 1) * step) + (step > 0 ? 1 : -1);
    return SliceRange{first.axis, start, end == -1 ? INT64_MIN : end, step};
  }
  const int64_t offset = first.start.value();
  const int64_t skipped = second.start.value();
  if (first.step < 0 || second.step < 0 || offset < 0 || skipped < 0) return std::nullopt;
  if (!is_moderate(offset) || !is_moderate(skipped)) return std::nullopt;
  const Dim start = offset + (skipped * first.step);
  const int64_t outer_end = first.end.value();
  const int64_t inner_end = second.end.value();
  if (inner_end >= INT32_MAX) return SliceRange{first.axis, start, outer_end, step};
  if (inner_end >= 0 && outer_end >= 0) {
    return SliceRange{first.axis, start, std::min(outer_end, offset + (inner_end * first.step)), step};
  }
  if (inner_end < 0 && is_moderate(inner_end) && first.step == 1) {
    if (outer_end >= INT32_MAX) return SliceRange{first.axis, start, inner_end, step};
    if (outer_end < 0 && is_moderate(outer_end)) return SliceRange{first.axis, start, outer_end + inner_end, step};
  }
  return std::nullopt;
}

bool merge_slices(Node& node, Rewriter& r) {
  const Node* first = node.input(0)->produced_by("Slice");
  const auto is_slice = [](const Use& use) { return use.user->is("Slice"); };
  if (first == nullptr || !std::ranges::all_of(node.input(0)->uses(), is_slice)) return false;
  auto ranges = constant_ranges(*first);
  const auto later = constant_ranges(node);
  if (!ranges || !later) return false;
  for (const SliceRange& range : *later) {
    const auto earlier = std::ranges::find(*ranges, range.axis, &SliceRange::axis);
    if (earlier == ranges->end()) {
      ranges->push_back(range);
    } else if (const auto both = composed(*earlier, range, first->input(0)->dim(range.axis))) {
      *earlier = *both;
    } else {
      return false;
    }
  }
  std::ranges::sort(*ranges, {}, &SliceRange::axis);
  return r.replace(node, r.slice(first->input(0), *ranges));
}

/// Slices that share out an axis between them. It fires on the one that starts at 0.
bool split_instead_of_slices(Node& node, Rewriter& r) {
  Value* x = node.input(0);
  const auto head = x->has_one_use() ? std::nullopt : section_of(node);
  // ONNX Runtime splits fewer types than it slices.
  const bool is_common = x->dtype() == DType::Float32 || x->dtype() == DType::Float16 || x->dtype() == DType::Int64;
  if (!head || head->first != 0 || !x->dim(head->axis).is_constant() || !is_common || x->constant) return false;
  std::map<int64_t, std::pair<int64_t, Node*>> by_start;
  for (const Use& use : x->uses()) {
    const bool is_sibling = use.index == 0 && &use.user->graph() == &node.graph() && use.user->is_used();
    const auto section = is_sibling ? section_of(*use.user) : std::nullopt;
    if (section && section->axis == head->axis) {
      auto& longest = by_start[section->first];
      if (section->count > longest.first) longest = {section->count, use.user};
    }
  }
  by_start[0] = {head->count, &node};
  Ints sizes;
  std::vector<Node*> slices;
  for (int64_t next = 0; next != x->dim(head->axis).value(); next += sizes.back()) {
    const auto found = by_start.find(next);
    if (found == by_start.end()) return false;
    sizes.push_back(found->second.first);
    slices.push_back(found->second.second);
  }
  const Values parts = r.split(x, head->axis, sizes);
  // A sibling may stand before this node.
  Graph& graph = node.graph();
  const bool is_made_here = x->producer() != nullptr && &x->graph() == &graph;
  graph.move_node(*parts[0]->producer(), is_made_here ? x->producer()->next() : graph.first());
  for (size_t i = 0; i < slices.size(); ++i) r.replace(*slices[i], parts[i]);
  return true;
}

/// x[:, 3] as exporters write it. The Squeeze fails unless the Slice took exactly one.
bool gather_instead_of_squeeze(Node& node, Rewriter& r) {
  const Node* slice = node.input(0)->produced_by("Slice");
  const auto ranges = slice != nullptr && node.input(0)->has_one_use() ? constant_ranges(*slice) : std::nullopt;
  if (!ranges || ranges->size() != 1 || ranges->front().step != 1) return false;
  const SliceRange& range = ranges->front();
  if (unit_axes(node) != Ints{range.axis}) return false;
  const bool is_last = range.start == -1 && range.end.value() >= INT32_MAX;
  const auto section = section_of(*slice);
  if (!section && !is_last && range.end != range.start + 1) return false;
  return r.replace(node,
                   r.gather(slice->input(0), r.integer(section ? section->first : range.start.value()), range.axis));
}

bool gather_with_the_axis_kept(Node& node, Rewriter& r) {
  const Node* gather = node.input(0)->produced_by("Gather");
  if (gather == nullptr || !node.input(0)->has_one_use() || !gather->input(0)->has_rank()) return false;
  const Value* index = gather->input(1);
  if (!index->constant || index->rank() != 0 || unit_axes(node) != Ints{axis_of(*gather)}) return false;
  return r.replace(node, r.copy(*gather, {gather->input(0), r.constant(index->constant->reshaped({1}))}));
}

bool drop_empty_parts(Node& node, Rewriter& r) {
  Values parts = node.inputs();
  const int64_t axis = node.attributes.integer("axis");
  std::erase_if(parts, [&](const Value* part) { return part->has_rank() && part->dim(axis) == 0; });
  return !parts.empty() && parts.size() < node.inputs().size() && r.replace(node, r.concat(parts, axis));
}

bool merge_concats(Node& node, Rewriter& r) {
  const auto is_nested = [&](const Value* part) {
    const Node* inner = part->produced_by("Concat");
    return inner != nullptr && part->has_one_use() && axis_of(*inner) == axis_of(node);
  };
  // The outermost of a chain takes in all the others at once.
  const auto uses = node.output()->uses();
  if (uses.size() == 1 && uses[0].user->is("Concat") && axis_of(*uses[0].user) == axis_of(node)) return false;
  if (std::ranges::none_of(node.inputs(), is_nested)) return false;
  Values parts;
  for (Values waiting(node.inputs().rbegin(), node.inputs().rend()); !waiting.empty();) {
    Value* part = waiting.back();
    waiting.pop_back();
    if (is_nested(part)) {
      waiting.insert(waiting.end(), part->producer()->inputs().rbegin(), part->producer()->inputs().rend());
    } else {
      parts.push_back(part);
    }
  }
  return r.replace(node, r.concat(parts, axis_of(node)));
}

bool cancel_split(Node& node, Rewriter& r) {
  const Node* split = node.input(0)->produced_by("Split");
  return split != nullptr && axis_of(*split) == axis_of(node) && split->outputs() == node.inputs() &&
         r.replace(node, split->input(0));
}

bool cancel_concat(Node& node, Rewriter& r) {
  const Node* concat = node.input(0)->produced_by("Concat");
  return concat != nullptr && axis_of(*concat) == axis_of(node) &&
         std::ranges::equal(concat->inputs(), node.outputs(), same_shape) && r.replace(node, concat->inputs());
}

bool take_part_of_concat(Node& node, Rewriter& r) {
  const Node* concat = node.input(0)->produced_by("Concat");
  const auto section = concat != nullptr ? section_of(node) : std::nullopt;
  if (!section || section->axis != axis_of(*concat)) return false;
  Dim first = 0;
  for (Value* part : concat->inputs()) {
    if (!part->has_rank()) return false;
    if (first == section->first && part->dim(section->axis) == section->count) return r.replace(node, part);
    first = first + part->dim(section->axis);
  }
  return false;
}

std::optional<Ints> constant_margins(const Node& pad) {
  const auto pads = pad.attributes.text("mode", "constant") == "constant" ? pads_of(pad) : std::nullopt;
  const auto margins = pads && std::ranges::all_of(*pads, &Dim::is_non_negative) ? to_ints(*pads) : std::nullopt;
  return margins && std::ranges::all_of(*margins, is_modest_amount) ? margins : std::nullopt;
}

bool merge_pads(Node& node, Rewriter& r) {
  const Node* first = node.input(0)->produced_by("Pad");
  if (first == nullptr || !node.input(0)->has_one_use() || !is_float(node.input(0)->dtype())) return false;
  auto margins = constant_margins(*first);
  const auto more = constant_margins(node);
  const auto value = pad_value(node);
  if (!margins || !more || !value || value != pad_value(*first)) return false;
  std::ranges::transform(*margins, *more, margins->begin(), std::plus());
  Value* x = first->input(0);
  return r.replace(node, r.pad(x, *margins, "constant", *value == 0 ? nullptr : r.scalar_like(x, *value)));
}

}  // namespace

Rewrites slice_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"no-ops", "Slice", drop_full_slice},
      {"no-ops", "Concat", drop_empty_parts},
      {"constant-targets", "Slice", make_bounds_constant},
      {"merge-slices", "Slice", merge_slices},
      {"cut-and-join", "Slice", take_part_of_concat},
      {"cut-and-join", "Concat", cancel_split},
      {"cut-and-join", "Split", cancel_concat},
      {"slices-to-split", "Slice", split_instead_of_slices},
      {"single-index", "Squeeze", gather_instead_of_squeeze},
      {"single-index", "Unsqueeze", gather_with_the_axis_kept},
      {"merge-concats", "Concat", merge_concats},
      {"merge-pads", "Pad", merge_pads},
  });
  return kRewrites;
}

}  // namespace netgraft
