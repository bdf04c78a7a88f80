#include "analysis/open_branches.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "ir/dim_parts.hpp"
#include "ir/sources.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

using Symbols = std::unordered_set<Dim, DimHash>;

bool branches_differ_in_rank(const Node& node) {
  const auto same_rank = [](const Value* a, const Value* b) {
    return !a->has_rank() || !b->has_rank() || a->rank() == b->rank();
  };
  return !std::ranges::equal(node.region("then_branch").outputs(), node.region("else_branch").outputs(), same_rank);
}

void add_symbols(Dim size, Symbols& symbols) {
  if (const auto parts = parts_of(size)) {
    add_symbols(parts->left, symbols);
    add_symbols(parts->right, symbols);
  } else if (!size.is_constant()) {
    symbols.insert(size);
  }
}

/// The symbols in the nearest sizes that `condition` is computed from.
Symbols symbols_behind(Value* condition) {
  Symbols symbols;
  walk_back(*condition, [&](const Value& value) {
    if (!value.elements || value.dtype() == DType::Bool) return value.elements.has_value();
    for (const Dim element : *value.elements) add_symbols(element, symbols);
    return false;
  });
  return symbols;
}

Strings axes_with(const Graph& graph, const Symbols& symbols) {
  Strings axes;
  for (const Value* input : graph.inputs()) {
    if (input->has_rank()) {
      for (int64_t axis = 0; axis < input->rank(); ++axis) {
        if (symbols.contains(input->dim(axis))) {
          axes.push_back(fmt::format("axis {} ({}) of '{}'", axis, input->dim(axis), input->name));
        }
      }
    }
  }
  return axes;
}

}  // namespace

void warn_of_open_branches(const Graph& graph) {
  std::vector<Strings> reported;
  for (const Node* node : graph.all_nodes()) {
    if (!node->is("If") || !branches_differ_in_rank(*node)) continue;
    const Strings axes = axes_with(graph, symbols_behind(node->input(0)));
    if (axes.empty() || std::ranges::contains(reported, axes)) continue;
    log::warning("The branches of {} differ in rank, which TensorRT refuses; to remove it, fix {} with --input-shapes",
                 node->describe(), fmt::format("{}", fmt::join(axes, " and ")));
    reported.push_back(axes);
  }
}

}  // namespace netgraft
