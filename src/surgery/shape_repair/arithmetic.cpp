// Finds where a model computes with a size as a number: sum(x) / (H * W), or x / sqrt(L).
#include <algorithm>
#include <cmath>

#include "analysis/traits.hpp"
#include "surgery/shape_repair/size_repair.hpp"

namespace netgraft::shape_repair {
namespace {

bool scales(const Node& node) { return node.is("Mul") || node.is("Div"); }

bool bounds(const Node& node) { return node.is("Clip") || node.is("Max") || node.is("Min"); }

bool shifts_or_compares(const Node& node) {
  return bounds(node) ||
         (has_trait(node, Trait::Compares) || node.is("Add") || node.is("Mod") || node.is("Sub") || node.is("Where"));
}

/// The one number that a small constant holds throughout, or the few of a short list such as [W, H, W, H].
Reals numbers_in(const ValueSnapshot& value) {
  constexpr int64_t kMostElements = 1 << 16;
  constexpr int64_t kLongestList = 8;
  if (!value.content || !is_arithmetic(value.content->dtype()) || value.content->dtype() == DType::Bool ||
      value.content->count() > kMostElements)
    return {};
  if (const auto number = value.content->uniform_value()) return {*number};
  if (value.content->count() > kLongestList) return {};
  // Trained weights come near some size by chance, but none of theirs is a whole number or the inverse of one.
  const auto is_whole = [](double x) { return x == 0 || std::abs(x - std::round(x)) < 1e-5 * std::abs(x); };
  const Reals numbers = value.content->reals();
  const bool may_be_sizes = std::ranges::all_of(numbers, [&](double x) { return is_whole(2 * x) || is_whole(2 / x); });
  return may_be_sizes ? numbers : Reals();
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
    forms.insert(forms.end(), {count / 2, (count - 1) / 2, count + 1, count * count});
  return std::ranges::any_of(forms, [&](double form) { return is_about(factor, form) || is_about(factor, 1 / form); });
}

/// As in the entropy of a uniform distribution. A whole number is too common to tell.
bool is_logarithm_of(double number, int64_t size) {
  const auto count = static_cast<double>(size);
  return size > 2 && std::ranges::any_of(Reals{std::log(count), std::log2(count), std::log10(count)}, [&](double form) {
           return !is_about(form, std::round(form)) && (is_about(number, form) || is_about(number, 1 / form));
         });
}

std::optional<int64_t> size_behind(const SizeRepair& repair, const Node& node, size_t index, double number) {
  const bool divides = node.is("Div") && index == 1;
  const bool is_single = product(node.input(index)->shape()) == 1;
  for (const int64_t size : repair.changed_sizes()) {
    if (size == 1 && !is_single) continue;
    const auto count = static_cast<double>(size);
    // The last pixel is a usual bound, but 255 is one for any image.
    const bool may_be_bound = node.is("Clip") || (bounds(node) && repair.counts().contains(size));
    const bool is_last = may_be_bound && size > 3 && size != 256 && number == count - 1;
    const bool matches = scales(node)
                             ? scales_by_size(repair, std::abs(divides ? 1 / number : number), divides, size)
                             : is_last || (size > (repair.is_specialised() ? 1 : 2) && std::abs(number) == count);
    if (matches || (repair.counts().contains(size) && is_logarithm_of(std::abs(number), size))) return size;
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

void check_operand(SizeRepair& repair, const NodeChange& change, size_t index) {
  const Node& node = change.node;
  const size_t other = index == 0 ? 1 : 0;
  const Reals numbers = numbers_in(change.old_input(index));
  if (numbers.empty()) return;
  const bool is_baked = change.is_baked(index);
  if (is_size_arithmetic(change.old_input(other))) {
    if (is_baked && numbers.size() == 1 && shifts_or_compares(node)) check_positions(repair, change, other, numbers[0]);
    return;
  }
  if (!is_baked) {
    if (change.old_input(index).content->count() == 1 || change.changed_axes(index).empty()) ++repair.sizes_as_numbers;
    return;
  }
  if (!scales(node) && !shifts_or_compares(node)) return;
  for (const double number : numbers) {
    const auto size = size_behind(repair, node, index, number);
    if (!size) continue;
    repair.doubt(node,
                 {.reason = fmt::format("it computes with {:.6g}, which may be fixed or follow from the old size {}",
                                        number, *size),
                  .evidence = Evidence::Formula,
                  .number = std::abs(number),
                  .restated = *size});
  }
}

}  // namespace

void check_arithmetic(SizeRepair& repair, const NodeChange& change) {
  const Node& node = change.node;
  if (!is_elementwise(node) || node.inputs().size() < 2) return;
  // These translators compute with the sizes that they were given.
  if (repair.is_translation() && repair.stems_from(node, {"upsample", "resize", "interp", "grid_sample"})) return;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    if (node.input(index) != nullptr && node.input(index)->has_rank()) check_operand(repair, change, index);
  }
}

}  // namespace netgraft::shape_repair
