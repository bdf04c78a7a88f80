// Gives the new size to a constant that restates an old one in the place of a size. Reshape has a file of its own.
#include <algorithm>

#include "platform/error.hpp"
#include "surgery/shape_repair/size_repair.hpp"

namespace netgraft::shape_repair {
namespace {

using Entries = std::map<int64_t, Value*>;

void replace(SizeRepair& repair, Builder& b, Node& node, size_t index, const Entries& entries) {
  repair.repairs += entries.size();
  replace_entries(b, node, index, entries);
}

/// The repair holds only if the result is joined with a tensor of the new size.
void require_partner(SizeRepair& repair, const Node& node, Dim old, Dim now) {
  repair.doubt(node, {.reason = fmt::format("its size of {} may be fixed, or may have to become {}", old, now),
                      .evidence = Evidence::MatchingOperand,
                      .size = now});
}

/// The new shape of a tensor whose sizes along `axes` the node restates in `shape`.
std::optional<Shape> restated_shape(SizeRepair& repair, const Node& node, const Shape& shape, const Ints& axes) {
  const std::vector<Shape> candidates = axes.empty() ? std::vector<Shape>() : repair.successors(shape, axes);
  if (candidates.empty()) return std::nullopt;
  const Shape& latest = candidates[0];
  const bool is_unanimous = std::ranges::all_of(
      candidates, [&](const Shape& other) { return permuted(other, axes) == permuted(latest, axes); });
  for (const int64_t axis : axes) {
    if (latest[axis] != shape[axis] && (!is_unanimous || !repair.is_specialised()))
      require_partner(repair, node, shape[axis], latest[axis]);
  }
  return latest;
}

/// Expand and Tile spread an axis of 1 to the size that entry `axis - lead` states.
Entries spread_entries(SizeRepair& repair, Builder& b, const NodeChange& change, const Ints& spread, int64_t lead) {
  const Shape& to = *change.old_result();
  Entries entries;
  const auto like = restated_shape(repair, change.node, to, spread);
  for (const int64_t axis : spread) {
    if (like && (*like)[axis] != to[axis]) {
      entries[axis - lead] = size_value(b, change.node, (*like)[axis]);
    } else if (!like && repair.changed_sizes().contains(to[axis].constant().value_or(0))) {
      repair.doubt(change.node,
                   {.reason = fmt::format("it repeats {} times, which may stand for an old size", to[axis])});
    }
  }
  return entries;
}

void repair_expand(SizeRepair& repair, Builder& b, const NodeChange& change) {
  const Value* input = change.node.input(0);
  const auto stated = elements_of(change.node.input(1));
  const Shape* to = change.old_result();
  if (!stated || to == nullptr || change.old_shape(0) == nullptr || to->size() < stated->size()) return;
  const int64_t lead = std::ssize(*to) - std::ssize(*stated);
  Entries entries;
  Ints spread;
  for (int64_t i = 0; i < std::ssize(*stated); ++i) {
    if (!change.is_baked(1, i) || (*stated)[i] == 1) continue;
    const int64_t from_end = i - std::ssize(*stated);
    if (-from_end <= input->rank() && change.changed_from(0, from_end) == (*stated)[i].value()) {
      entries[i] = b.ints({1});
    } else if (-from_end > input->rank() || input->dim(from_end) == 1) {
      spread.push_back(lead + i);
    }
  }
  entries.merge(spread_entries(repair, b, change, spread, lead));
  replace(repair, b, change.node, 1, entries);
}

void repair_tile(SizeRepair& repair, Builder& b, const NodeChange& change) {
  const auto repeats = elements_of(change.node.input(1));
  const Shape* from = change.old_shape(0);
  const Shape* to = change.old_result();
  if (!repeats || from == nullptr || to == nullptr || repeats->size() != from->size() || to->size() != from->size())
    return;
  Ints spread;
  for (int64_t axis = 0; axis < std::ssize(*from); ++axis) {
    if (!change.is_baked(1, axis) || (*repeats)[axis] == 1) continue;
    const int64_t count = (*repeats)[axis].value();
    if (change.node.input(0)->dim(axis) == 1 && (*from)[axis] == 1) {
      spread.push_back(axis);
    } else if (repair.changed_sizes().contains(count)) {
      repair.doubt(change.node, {.reason = fmt::format("it repeats {} times, which may stand for an old size", count)});
    }
  }
  replace(repair, b, change.node, 1, spread_entries(repair, b, change, spread, 0));
}

/// Whether another tensor was as long on this axis and no longer is, as when an upsampled map is cropped to its source.
bool has_rival(const SizeRepair& repair, const NodeChange& change, int64_t axis) {
  const Dim size = change.node.input(0)->dim(axis);
  return std::ranges::any_of(repair.successors(*change.old_shape(0), {axis}),
                             [&](const Shape& other) { return other[axis] != size; });
}

/// A range that ended with its axis still does.
void repair_slice(SizeRepair& repair, Builder& b, const NodeChange& change) {
  Node& node = change.node;
  const auto ranges = slice_ranges(node);
  if (ranges) {
    for (int64_t i = 0; i < std::ssize(*ranges); ++i) {
      const SliceRange& range = (*ranges)[i];
      const auto old = change.changed_from(0, range.axis);
      const bool has_baked_end = node.input(2) == nullptr || change.is_baked(2, i);
      if (!old || !has_baked_end || range.step < 0 || range.end != *old) continue;
      // `x[:1]` is as likely to mean the first element as all of an axis of 1.
      if (!repair.is_specialised() || range.start != 0 || *old == 1 || has_rival(repair, change, range.axis)) {
        const Dim length =
            resolve({range.axis, range.start, INT64_MAX, range.step}, node.input(0)->dim(range.axis)).second;
        repair.doubt(node,
                     {.reason = fmt::format("it slices axis {} up to {}, which may or may not be meant as its end",
                                            range.axis, *old),
                      .evidence = Evidence::MatchingOperand,
                      .size = length});
      }
      ++repair.repairs;
      open_slice(b, node, i, false);
    }
  }
}

/// Without a list of axes, it would squeeze whatever is 1 now.
void repair_squeeze(SizeRepair& repair, Builder& b, const NodeChange& change) {
  Node& node = change.node;
  const Shape* old = change.old_shape(0);
  if (old == nullptr || !to_ints(*old) || change.changed_axes(0).empty()) return;
  if (node.input(1) != nullptr || node.attributes.has("axes")) return;
  Ints axes = axis_range(0, std::ssize(*old));
  std::erase_if(axes, [&](int64_t axis) { return (*old)[axis] != 1; });
  ++repair.repairs;
  if (axes.empty()) {
    node.op = "Identity";
  } else if (change.opset >= 13) {
    node.set_input(1, b.ints(axes));
  } else {
    node.attributes.set({"axes", axes});
  }
}

void repair_sequence_lengths(SizeRepair& repair, const NodeChange& change) {
  Node& node = change.node;
  const auto old = change.changed_from(0, node.attributes.flag("layout") ? 1 : 0);
  const auto lengths = old && change.is_baked(4) ? constant_ints(node.input(4)) : std::nullopt;
  if (!lengths) return;
  require(*lengths == Ints(lengths->size(), *old), "its sequence lengths are constants");
  ++repair.repairs;
  node.set_input(4, nullptr);
}

/// An operand that must match a changed one has to follow it, which it can if it is the same all along that axis.
void stretch_partners(SizeRepair& repair, Builder& b, const NodeChange& change, const AxisMap& map, size_t leader,
                      int64_t axis) {
  Node& node = change.node;
  const int64_t old = *change.changed_from(leader, axis);
  const Dim now = node.input(leader)->dim(axis);
  if (map.target(leader, axis) == kNoAxis || (map.broadcasts && old == 1)) return;
  for (size_t k = 0; k < node.inputs().size(); ++k) {
    const int64_t own = map.source(k, map.target(leader, axis));
    Value* partner = node.input(k);
    if (partner == nullptr || own == kNoAxis || partner->dim(own) != old || change.changed_from(k, own)) continue;
    if (is_uniform(*partner, {own}, old, change.opset)) {
      ++repair.repairs;
      node.set_input(k, stretched(b, partner, own, size_value(b, node, now)));
    } else {
      require(!now.is_named(), "its operand{} is made for a size of {}, which would become {}",
              partner->name.empty() ? "" : fmt::format(" '{}'", partner->name), old, now);
    }
  }
}

}  // namespace

/// A target that is no other tensor's size is left to SizeRepair::check_operator().
void repair_resize(SizeRepair& repair, const NodeChange& change) {
  constexpr int64_t kLargestUsualFactor = 4;
  Node& node = change.node;
  Builder b = builder_before(node, change.opset);
  const Value* input = node.input(0);
  const Shape* from = change.old_shape(0);
  const Shape* to = change.old_result();
  if (from == nullptr || to == nullptr || to->size() != from->size() ||
      node.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    return;
  const Ints listed = normalize_axes(node.attributes.ints("axes", axis_range(0, input->rank())), input->rank());
  Ints resized;
  for (int64_t i = 0; i < std::ssize(listed); ++i) {
    if (change.is_baked(3, i) && (*from)[listed[i]] != (*to)[listed[i]]) resized.push_back(listed[i]);
  }
  const auto like = restated_shape(repair, node, *to, resized);
  Entries entries;
  for (int64_t i = 0; i < std::ssize(listed); ++i) {
    const int64_t axis = listed[i];
    if (!change.is_baked(3, i)) continue;
    if (like && std::ranges::contains(resized, axis)) {
      const Dim size = (*like)[axis];
      if (size != (*to)[axis]) entries[i] = size_value(b, node, size);
      // The target may as well have been a multiple of the operand's size.
      const auto factor = exact_quotient((*to)[axis], (*from)[axis]).value_or(0).constant().value_or(0);
      if (factor > 1 && factor <= kLargestUsualFactor && input->dim(axis) * factor != size)
        require_partner(repair, node, (*to)[axis], size);
    } else if (axis < 2 && input->rank() > 2 && change.changed_from(0, axis) && (*from)[axis] == (*to)[axis]) {
      entries[i] = size_value(b, node, input->dim(axis));
    }
  }
  replace(repair, b, node, 3, entries);
}

void repair_restated_sizes(SizeRepair& repair, const NodeChange& change) {
  Node& node = change.node;
  Builder b = builder_before(node, change.opset);
  const bool repeats = repair.stems_from(node, {"expand", "broadcast", "tile", "repeat"});
  if (node.is("Expand") && repeats) repair_expand(repair, b, change);
  if (node.is("Tile") && repeats) repair_tile(repair, b, change);
  if (node.is("Resize") && node.input(3) != nullptr && !repair.is_translation()) repair_resize(repair, change);
  if (node.is("Slice") && repair.stems_from(node, {"slice", "narrow"})) repair_slice(repair, b, change);
  if (node.is("Squeeze")) repair_squeeze(repair, b, change);
  if (node.is("LSTM") || node.is("GRU") || node.is("RNN")) repair_sequence_lengths(repair, change);
}

void repair_partners(SizeRepair& repair, const NodeChange& change) {
  Node& node = change.node;
  if (node.inputs().size() < 2 || node.is("Resize") || node.is("Slice")) return;
  Builder b = builder_before(node, change.opset);
  std::optional<AxisMap> map;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    for (const int64_t axis : change.changed_axes(i)) {
      if (!map) map = axis_map(node, change.opset);
      if (map && change.changed_from(i, axis)) stretch_partners(repair, b, change, *map, i, axis);
    }
  }
}

}  // namespace netgraft::shape_repair
