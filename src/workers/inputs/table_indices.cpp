#include "workers/inputs/table_indices.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"

namespace netgraft {
namespace {

/// Whether the node's results hold the values of that operand, unchanged.
bool passes_on(const Use& use) {
  const Node& node = *use.user;
  if (node.is("Cast")) return node.output()->dtype() != DType::Bool;
  if (node.is("Where")) return use.index > 0;
  if (node.is("Concat") || node.is("Max") || node.is("Min")) return true;
  return use.index == 0 &&
         (is_reshaping(node) || (node.is_standard() && (has_trait(node, Trait::Copies) || node.is("Abs") ||
                                                        node.is("CastLike") || node.is("Clip") || node.is("Floor") ||
                                                        node.is("Pad") || node.is("Relu") || node.is("Round"))));
}

/// Comparing with 0, 1, 2 and so on is how a one-hot encoding is spelled out.
std::optional<int64_t> length_if_counting(const Value& value) {
  if (!value.constant || !is_arithmetic(value.dtype()) || value.constant->count() < 2) return std::nullopt;
  const int64_t length = value.constant->count();
  return value.constant->ints() == axis_range(0, length) ? std::optional(length) : std::nullopt;
}

std::optional<int64_t> rows_read_by(const Use& use) {
  const Node& node = *use.user;
  if (node.is("Equal") && use.index < 2) return length_if_counting(*node.required_input(1 - use.index));
  if (node.is("OneHot") && use.index == 0) {
    const double depth = constant_scalar(node.input(1)).value_or(0);
    return depth >= 1 && depth <= INT32_MAX ? std::optional(std::llround(depth)) : std::nullopt;
  }
  const bool gathers = node.is("Gather") || node.is("GatherElements") || node.op == "GatherBlockQuantized";
  if (!gathers || use.index != 1) return std::nullopt;
  const Value& table = *node.input(0);
  if (!table.has_rank() || table.rank() == 0) return std::nullopt;
  // A table whose size is dynamic has at least the two rows that any other integer input may ask for.
  return table.dim(node.attributes.integer("axis", 0)).constant().value_or(2);
}

}  // namespace

std::optional<int64_t> rows_indexed_by(const Value& input) {
  std::optional<int64_t> fewest;
  std::unordered_set<const Node*> seen;
  for (std::vector waiting{&input}; !waiting.empty();) {
    const Value* value = waiting.back();
    waiting.pop_back();
    for (const Use& use : value->uses()) {
      if (const auto rows = rows_read_by(use); rows > 0) fewest = std::min(*rows, fewest.value_or(*rows));
      if (!passes_on(use) || !seen.insert(use.user).second) continue;
      for (const Value* y : use.user->outputs()) waiting.push_back(y);
    }
  }
  return fewest;
}

}  // namespace netgraft
