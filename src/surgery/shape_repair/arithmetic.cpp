// Finds where a model computes with a size as a number: sum(x) / (H * W), or x / sqrt(L).
#include <algorithm>
#include <cmath>

#include "analysis/traits.hpp"
#include "surgery/shape_repair/size_repair.hpp"

namespace netgraft::shape_repair {
namespace {

bool scales(const Node& node) { return node.is("Mul") || node.is("Div"); }

bool shifts_or_compares(const Node& node) {
  constexpr auto kOps = std::to_array<std::string_view>(
      {"Add", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod", "Sub"});
  return std::ranges::contains(kOps, node.op);
}

/// The one number that a small constant holds throughout.
std::optional<double> number_in(const ValueSnapshot& value) {
  constexpr int64_t kMostElements = 1 << 16;
  if (!value.content || !is_arithmetic(value.content->dtype()) || value.content->count() > kMostElements)
    return std::nullopt;
  return value.content->uniform_value();
}

/// Whether the value is no data, but a size or a list of sizes.
bool is_size_arithmetic(const ValueSnapshot& value) {
  if (value.content) return value.content->count() == 1 || !is_float(value.content->dtype());
  return value.elements && std::ranges::all_of(*value.elements, &Dim::is_named);
}

/// `factor` is what the data are multiplied by, whichever way the node spells it.
bool scales_by_size(const SizeRepair& repair, double factor, bool divides, int64_t size) {
  const auto count = static_cast<double>(size);
  if (size == 1) return divides && factor == 1;
  // Doubling and halving are too common for a trace to be doubted, which would have read the size itself.
  if (size == 2 && !repair.is_specialised()) return divides && is_about(factor, 0.5);
  Reals forms{count, std::sqrt(count)};
  // Pixels are scaled by 255 and 127.5 whatever the size of the image.
  if (repair.counts().contains(size) && size > 3 && size != 256) forms.push_back(count - 1);
  if (repair.counts().contains(size) && size > 5 && size != 256)
    forms.insert(forms.end(), {count / 2, (count - 1) / 2});
  return std::ranges::any_of(forms, [&](double form) { return is_about(factor, form) || is_about(factor, 1 / form); });
}

std::optional<int64_t> size_behind(const SizeRepair& repair, const Node& node, size_t index, double number) {
  const bool divides = node.is("Div") && index == 1;
  const bool is_single = product(node.input(index)->shape()) == 1;
  for (const int64_t size : repair.changed_sizes()) {
    if (size == 1 && !is_single) continue;
    const bool matches =
        scales(node) ? scales_by_size(repair, std::abs(divides ? 1 / number : number), divides, size)
                     : size > (repair.is_specialised() ? 1 : 2) && std::abs(number) == static_cast<double>(size);
    if (matches) return size;
  }
  return std::nullopt;
}

/// Positions along a changed axis that are shifted or compared, as by a roll or for a mask.
void check_positions(SizeRepair& repair, const NodeChange& change, size_t other, double number) {
  for (const int64_t axis : change.changed_axes(other)) {
    const int64_t old = *change.changed_from(other, axis);
    if (std::abs(number) < 2 || std::abs(number) > static_cast<double>(old)) continue;
    if (!repair.may_derive_from(static_cast<int64_t>(number), old)) continue;
    repair.doubt(change.node, {.reason = fmt::format("it offsets positions by {}, which may be fixed or follow from "
                                                     "the old size {}",
                                                     number, old)});
  }
}

}  // namespace

void check_arithmetic(SizeRepair& repair, const NodeChange& change) {
  const Node& node = change.node;
  if (!is_elementwise(node) || node.inputs().size() < 2) return;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const size_t other = index == 0 ? 1 : 0;
    if (node.input(index) == nullptr || !node.input(index)->has_rank()) continue;
    const auto number = number_in(change.old_input(index));
    if (!number) continue;
    const bool is_baked = change.is_baked(index);
    if (is_size_arithmetic(change.old_input(other))) {
      if (is_baked && shifts_or_compares(node)) check_positions(repair, change, other, *number);
    } else if (!is_baked) {
      if (change.old_input(index).content->count() == 1 || change.changed_axes(index).empty())
        ++repair.sizes_as_numbers;
    } else if (scales(node) || shifts_or_compares(node)) {
      const auto size = size_behind(repair, node, index, *number);
      if (!size) continue;
      repair.doubt(node,
                   {.reason = fmt::format("it computes with {:.6g}, which may be fixed or follow from the old size {}",
                                          *number, *size),
                    .evidence = Evidence::Formula,
                    .number = std::abs(*number),
                    .restated = *size});
    }
  }
}

}  // namespace netgraft::shape_repair
