// Finds the positions, lengths and windows that may have been worked out from an old size, and can't be repaired.
#include <algorithm>
#include <ranges>

#include "analysis/traits.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "surgery/shape_repair/size_repair.hpp"

namespace netgraft::shape_repair {
namespace {

void doubt_number(SizeRepair& repair, const Node& node, std::string_view what, int64_t number, int64_t old,
                  Evidence evidence = Evidence::None) {
  repair.doubt(node,
               {.reason = fmt::format("{} {}, which may be fixed or follow from the old size {}", what, number, old),
                .evidence = evidence});
}

/// The integers of an operand that is the same as before, or else of the attribute that held them in older opsets.
Ints baked_integers(const NodeChange& change, size_t input, std::string_view attribute = "") {
  if (change.is_baked(input) && is_integer(change.old_input(input).content->dtype()))
    return change.old_input(input).content->ints();
  const AttributeValue* now = change.node.attributes.find(attribute);
  const AttributeValue* before = change.old.attributes.find(attribute);
  if (now == nullptr || before == nullptr || *now != *before) return {};
  if (const auto* number = std::get_if<int64_t>(now)) return {*number};
  return std::holds_alternative<Ints>(*now) ? std::get<Ints>(*now) : Ints();
}

/// Inference would miss these when the new size is a name.
void check_weights(const NodeChange& change) {
  const Node& node = change.node;
  const auto require_fit = [&](size_t input, int64_t axis, size_t other, int64_t other_axis) {
    const auto old = change.changed_from(input, axis);
    if (!old || change.old_shape(other) == nullptr || node.input(other)->rank() == 0) return;
    const Dim now = node.input(input)->dim(axis);
    require(node.input(other)->dim(other_axis) != *old || !now.is_named(),
            "'{}' is made for a size of {}, which would become {}", node.input(other)->name, *old, now);
  };
  if (node.is("MatMul") && node.input(1)->has_rank()) {
    const int64_t inner = node.input(1)->rank() > 1 ? -2 : -1;
    require_fit(0, -1, 1, inner);
    require_fit(1, inner, 0, -1);
  }
  if (node.is("Gemm"))
    require_fit(0, node.attributes.flag("transA") ? 0 : 1, 1, node.attributes.flag("transB") ? 1 : 0);
  if (node.is("LayerNormalization") || node.is("RMSNormalization")) require_fit(0, -1, 1, -1);
}

/// A translator may have turned a position from one end into one from the other, or clamped it to the new size.
void check_position(SizeRepair& repair, const NodeChange& change, int64_t axis, Dim before, Dim now) {
  const int64_t old = *change.changed_from(0, axis);
  if (!before.is_constant() || before.value() > old || before.value() < -old) return;
  const Dim size = change.node.input(0)->dim(axis);
  const bool is_clamped = now == size && size.is_constant() && size.value() < before.value() && before != old;
  int64_t number = 0;
  if (now == before || is_clamped) {
    number = before.value();
  } else if (before.value() > 0 && size - now == old - before) {
    number = before.value() - old;
  }
  if (repair.may_derive_from(number, old))
    doubt_number(repair, change.node, fmt::format("it slices axis {} at", axis), number, old);
}

void check_slice(SizeRepair& repair, const NodeChange& change) {
  const auto ranges = slice_ranges(change.node);
  const auto old_positions = [&](size_t input, std::string_view attribute) {
    return change.old_input(input).elements.value_or(to_shape(change.old.attributes.ints(attribute, {})));
  };
  const Shape starts = old_positions(1, "starts");
  const Shape ends = old_positions(2, "ends");
  if (!ranges) return;
  for (int64_t i = 0; i < std::ssize(*ranges); ++i) {
    const SliceRange& range = (*ranges)[i];
    const auto old = change.changed_from(0, range.axis);
    if (old && range.step > 2 && change.is_baked(4, i) && repair.may_derive_from(range.step, *old))
      doubt_number(repair, change.node, "it takes steps of", range.step, *old);
  }
  // A translator leaves out the axes that it takes whole, and check_operator() sees to those.
  if (ranges->size() != starts.size()) return;
  for (const auto& [range, start, end] : std::views::zip(*ranges, starts, ends)) {
    if (!change.changed_from(0, range.axis)) continue;
    check_position(repair, change, range.axis, start, range.start);
    check_position(repair, change, range.axis, end, range.end);
  }
}

void check_indices(SizeRepair& repair, const NodeChange& change) {
  const Node& node = change.node;
  Ints axes = change.changed_axes(0);
  const bool has_one_axis = !node.is("GatherND") && !node.is("ScatterND");
  if (has_one_axis && !axes.empty()) {
    const int64_t picked = normalize_axis(node.attributes.integer("axis", 0), node.input(0)->rank());
    if (!node.is("Gather") && change.is_baked(1) &&
        std::ranges::any_of(axes, [&](int64_t axis) { return axis != picked; }))
      repair.doubt(node, {.reason = "its indices are made for the old shape"});
    std::erase_if(axes, [&](int64_t axis) { return axis != picked; });
  }
  if (!change.changed_axes(2).empty() && (change.is_baked(1) || change.changed_axes(0).empty()))
    repair.doubt(node, {.reason = "it writes into places that are made for the old sizes"});
  const Ints indices = axes.empty() ? Ints() : baked_integers(change, 1);
  if (indices.empty()) return;
  for (const int64_t axis : axes) {
    const int64_t old = *change.changed_from(0, axis);
    for (const int64_t index : {std::ranges::max(indices), std::ranges::min(indices)}) {
      require(!has_one_axis || index < node.input(0)->dim(axis).constant().value_or(INT64_MAX),
              "it picks index {} of an axis that would have the size {}", index, node.input(0)->dim(axis));
      if (index == old - 1 || repair.may_derive_from(index, old))
        doubt_number(repair, node, "it picks index", index, old);
    }
  }
}

/// Parts of one fixed length and a dynamic rest, of which there are as many as the old size gave.
bool is_chunked(const NodeChange& change, const Shape& parts) {
  if (parts.size() < 3 || parts.back().is_constant() || !change.is_baked(1, 0)) return false;
  return std::ranges::count(parts, parts[0]) == std::ssize(parts) - 1;
}

void check_split(SizeRepair& repair, const NodeChange& change) {
  const Node& node = change.node;
  const auto old = change.changed_from(0, node.attributes.integer("axis", 0));
  if (!old) return;
  require(baked_integers(change, 1, "split").empty(), "its parts are made for a size of {}", *old);
  const auto parts = elements_of(node.input(1));
  const int64_t count = std::ssize(node.outputs());
  if (parts ? is_chunked(change, *parts) : count == *old) doubt_number(repair, node, "its parts number", count, *old);
  if (parts) {
    for (int64_t i = 0; i < std::ssize(*parts); ++i) {
      if (change.is_baked(1, i) && repair.may_derive_from((*parts)[i].value(), *old))
        doubt_number(repair, node, "it splits off", (*parts)[i].value(), *old);
    }
  }
}

void check_top_k(SizeRepair& repair, const NodeChange& change) {
  const auto old = change.changed_from(0, change.node.attributes.integer("axis", -1));
  for (const int64_t count : old ? baked_integers(change, 1, "k") : Ints()) {
    if (count > 1 && repair.may_derive_from(count, *old))
      doubt_number(repair, change.node, "it takes the first", count, *old);
  }
}

void check_pad(SizeRepair& repair, const NodeChange& change) {
  // Networks that halve their maps pad them to a multiple of at least this.
  constexpr int64_t kUsualMultiple = 4;
  const Node& node = change.node;
  const auto pads = change.changed_axes(0).empty() ? std::nullopt : pads_of(node);
  if (!pads) return;
  const Shape before = change.old_input(1).elements.value_or(to_shape(change.old.attributes.ints("pads", {})));
  const int64_t rank = node.input(0)->rank();
  for (const int64_t axis : change.changed_axes(0)) {
    const auto first = (*pads)[axis].constant();
    const auto last = (*pads)[rank + axis].constant();
    const bool is_baked = node.input(3) != nullptr ? change.is_baked(1)
                                                   : before.size() == pads->size() && before[axis] == (*pads)[axis] &&
                                                         before[rank + axis] == (*pads)[rank + axis];
    if (!is_baked || !first || !last) continue;
    const int64_t old = *change.changed_from(0, axis);
    const int64_t amount = std::max(std::abs(*first), std::abs(*last));
    // A translator's own padding fits the new size.
    if (amount > 0 && repair.stems_from(node, {"pad"}) && node.attributes.text("mode", "constant") == "constant") {
      repair.doubt(node,
                   {.reason = fmt::format("it pads axis {} by {} and {}, as \"same\" padding does for the old size {}",
                                          axis, *first, *last, old),
                    .evidence = Evidence::OtherPadding,
                    .padding = {*first, *last, old, node.input(0)->dim(axis)}});
    }
    const bool rounds_up = *first != *last && (old + *first + *last) % (old % 2 == 1 ? 2 : kUsualMultiple) == 0;
    if (repair.may_derive_from(amount, old) || (repair.is_specialised() && (rounds_up || amount > old))) {
      doubt_number(repair, node, fmt::format("it pads axis {} by", axis), amount, old,
                   amount * 2 < old || amount <= 3 ? Evidence::Window : Evidence::None);
    }
  }
}

/// Exporters spell "same" padding out for the sizes that they know.
void check_window_padding(SizeRepair& repair, const NodeChange& change) {
  const auto window = window_of(change.node);
  if (window && !window->pads_automatically()) {
    for (size_t i = 0; i < window->rank(); ++i) {
      const auto axis = static_cast<int64_t>(i) + 2;
      const auto old = change.changed_from(0, axis);
      if (!old) continue;
      const Padding padding{window->pads[i], window->pads[window->rank() + i], *old, change.node.input(0)->dim(axis)};
      if (padding.first == padding.last || !padding.was_same_padding(window->extent(i), window->strides[i])) continue;
      doubt_number(repair, change.node, fmt::format("it pads axis {} unevenly, by {} and", axis, padding.first),
                   padding.last, *old);
    }
  }
}

void check_blocks(SizeRepair& repair, const NodeChange& change) {
  constexpr int64_t kLargestUsualBlock = 4;
  const int64_t block = change.node.attributes.integer("blocksize");
  for (const int64_t axis : change.changed_axes(0)) {
    if (axis < 2 || block < 1) continue;
    const Dim size = change.node.input(0)->dim(axis);
    require(size.constant().value_or(0) % block == 0, "it needs a multiple of {} on axis {}, not {}", block, axis,
            size);
    const int64_t old = *change.changed_from(0, axis);
    if (block > kLargestUsualBlock && old <= block * kLargestUsualBlock)
      doubt_number(repair, change.node, "its blocks have the size", block, old);
  }
}

void check_reversal(SizeRepair& repair, const NodeChange& change) {
  const auto old = change.changed_from(0, change.node.attributes.integer("time_axis", 0));
  const Ints lengths = old ? baked_integers(change, 1) : Ints();
  if (!lengths.empty()) doubt_number(repair, change.node, "it reverses lengths up to", std::ranges::max(lengths), *old);
}

/// A window that spans the whole axis is how a global pooling is often written, and likewise for a few bins.
void check_pooling(SizeRepair& repair, const NodeChange& change) {
  constexpr int64_t kMostBins = 8;
  const auto window = window_of(change.node);
  const Ints kernel = change.old.attributes.ints("kernel_shape", {});
  if (!window || kernel.size() != window->rank()) return;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const auto old = change.changed_from(0, static_cast<int64_t>(i) + 2);
    if (!old || kernel[i] != window->kernel[i]) continue;
    // Nobody writes such a pooling, but an adaptive one becomes it where the image has the wanted size already.
    const bool does_nothing = std::ranges::count(kernel, 1) == std::ssize(kernel) && window->strides[i] == 1;
    if (does_nothing && !repair.is_translation())
      doubt_number(repair, change.node, "its result has the size", *old, *old);
    if (kernel[i] < 2) continue;
    const bool keeps_size = window->strides[i] == 1 && (window->pads[i] > 0 || window->pads_automatically());
    const bool spans_axis = window->extent(i) == *old && window->pads[i] == 0;
    const int64_t bins = *old / kernel[i];
    const bool makes_bins =
        kernel[i] > 2 && window->strides[i] == kernel[i] && bins <= (repair.is_specialised() ? kMostBins : 2);
    if (!keeps_size && (spans_axis || makes_bins))
      doubt_number(repair, change.node, "its window has the size", kernel[i], *old);
  }
}

void check_concat(SizeRepair& repair, const NodeChange& change) {
  const Node& node = change.node;
  const int64_t axis = node.attributes.integer("axis");
  Ints changed;
  Ints constants;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (const auto old = change.changed_from(i, axis)) {
      changed.push_back(*old);
    } else if (change.old_shape(i) != nullptr && node.input(i)->dim(axis).constant() > 1 &&
               is_uniform(*node.input(i), {normalize_axis(axis, node.input(i)->rank())},
                          node.input(i)->dim(axis).value(), change.opset)) {
      constants.push_back(node.input(i)->dim(axis).value());
    }
  }
  for (const int64_t length : constants) {
    for (const int64_t old : changed) {
      if (repair.may_derive_from(length, old) || (repair.is_specialised() && length > old))
        doubt_number(repair, node, "it appends a filler of length", length, old);
    }
  }
}

/// Something is made or done as often as an axis was long.
void check_counts(SizeRepair& repair, const NodeChange& change, std::string_view what, const Ints& counts) {
  for (const int64_t count : counts) {
    if (count > 1 && repair.changed_sizes().contains(count)) doubt_number(repair, change.node, what, count, count);
  }
}

/// A loop that starts from the first element has one iteration less than the axis has elements.
void check_loop(SizeRepair& repair, const NodeChange& change) {
  for (const int64_t count : baked_integers(change, 0)) {
    check_counts(repair, change, "its iterations number", {count});
    if (count > 1 && count < INT64_MAX && repair.changed_sizes().contains(count + 1))
      doubt_number(repair, change.node, "its iterations number", count, count + 1);
  }
}

/// An exporter spells the places of patches as a Range, whose step is their size.
void check_range_step(SizeRepair& repair, const NodeChange& change) {
  const auto& old_limit = change.old_input(1).elements;
  if (!old_limit || !old_limit->at(0).is_constant() || change.is_baked(1, 0)) return;
  for (const int64_t step : baked_integers(change, 2)) {
    const int64_t old = old_limit->at(0).value() + step - 1;
    if (step > 2 && repair.may_derive_from(step, old))
      doubt_number(repair, change.node, "it takes steps of", step, old);
  }
}

void check_noise(SizeRepair& repair, const NodeChange& change) {
  const Node& node = change.node;
  const Shape* old = change.old_result();
  if (old == nullptr) return;
  for (int64_t axis = 0; axis < std::ssize(*old); ++axis) {
    const auto size = (*old)[axis].constant();
    if (!size || !repair.changed_sizes().contains(*size) || (*size == 1 && axis > 0)) continue;
    const bool has_followed = node.input(0) != nullptr &&
                              (*size == 1 ? change.changed_from(0, axis).has_value() : !change.changed_axes(0).empty());
    if (!has_followed) doubt_number(repair, node, "it draws noise of the size", *size, *size);
  }
}

/// Of an operator that netgraft doesn't know, any integer may be a size.
void check_unknown_operator(SizeRepair& repair, const NodeChange& change) {
  for (const Attribute& attribute : change.node.attributes) {
    Ints numbers = baked_integers(change, change.node.inputs().size(), attribute.name);
    std::erase_if(numbers, [](int64_t number) { return number <= 3; });
    check_counts(repair, change, fmt::format("its attribute {} holds", attribute.name), numbers);
  }
}

void check_stated_results(SizeRepair& repair, const NodeChange& change) {
  const Node& node = change.node;
  const Ints changed = change.changed_axes(0);
  if (node.is("Squeeze")) {
    for (const int64_t axis : changed.empty() ? Ints() : unit_axes(node).value_or(Ints())) {
      require(!change.changed_from(0, axis) || !node.input(0)->dim(axis).is_named() || node.input(0)->dim(axis) == 1,
              "it squeezes axis {}, which is no longer 1", axis);
    }
  }
  const bool states_result = node.is("ConvTranspose")
                                 ? !baked_integers(change, node.inputs().size(), "output_shape").empty()
                                 : node.is("MaxUnpool") && change.is_baked(2);
  require(!states_result || changed.empty() || changed.back() < 2, "its output shape is a constant");
  if (!node.is("Trilu")) return;
  for (const int64_t diagonal : baked_integers(change, 1)) {
    for (const int64_t axis : changed) {
      const int64_t old = *change.changed_from(0, axis);
      if (axis + 2 >= node.input(0)->rank() && repair.may_derive_from(diagonal, old))
        doubt_number(repair, node, "its diagonal is", diagonal, old);
    }
  }
}

bool takes_indices(const Node& node) { return has_trait(node, Trait::Indexes); }

}  // namespace

void check_fixed_sizes(SizeRepair& repair, const NodeChange& change) {
  const Node& node = change.node;
  check_weights(change);
  check_stated_results(repair, change);
  if (node.is("Slice")) check_slice(repair, change);
  if (takes_indices(node)) check_indices(repair, change);
  if (node.is("Split")) check_split(repair, change);
  if (node.is("TopK")) check_top_k(repair, change);
  if (node.is("Pad")) check_pad(repair, change);
  if (is_pooling(node)) check_pooling(repair, change);
  if (!repair.is_translation() && (node.is("Conv") || is_pooling(node))) check_window_padding(repair, change);
  if (node.is("SpaceToDepth")) check_blocks(repair, change);
  if (node.is("ReverseSequence")) check_reversal(repair, change);
  if (node.is("Concat")) check_concat(repair, change);
  if (draws_noise(node)) check_noise(repair, change);
  if (node.is("Loop")) check_loop(repair, change);
  if (node.is("OneHot")) check_counts(repair, change, "its depth is", baked_integers(change, 1));
  if (node.is("Range") && !repair.is_translation()) check_range_step(repair, change);
  if (node.is("Range") && repair.stems_from(node, {"range"}))
    check_counts(repair, change, "it counts up to", baked_integers(change, 1));
  if (!node.is_standard() || !is_standard_operator(node.op)) check_unknown_operator(repair, change);
}

}  // namespace netgraft::shape_repair
