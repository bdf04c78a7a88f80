#include "backend/legalize.hpp"

#include <algorithm>

#include "frontend/lowering.hpp"
#include "passes/opset.hpp"

namespace netgraft {
namespace {

void legalize_graph(Graph& graph, const Dialect& dialect, Refusals& refusals) {
  constexpr size_t kMostGrowth = 100'000;
  const size_t limit = kMostGrowth * (graph.node_count() + 1);
  size_t steps = 0;
  // What a rewrite emits stands between `done` and the nodes that are left.
  Node* done = nullptr;
  while (Node* node = done != nullptr ? done->previous() : graph.last()) {
    ensure(++steps < limit, "a target's rewrites go round in a circle");
    if (!node->is_used()) {
      graph.erase(*node);
      continue;
    }
    try {
      if (!dialect.accepts(*node)) {
        if (!dialect.rewrite(*node)) decompose(*node);
        continue;
      }
    } catch (const Error& error) {
      const Refusal refusal{node->describe(), error.what()};
      const bool is_repeated =
          !refusals.empty() && refusals.back().place == refusal.place && refusals.back().reason == refusal.reason;
      if (!is_repeated) refusals.push_back(refusal);
      if (node->is_erased()) continue;
    }
    for (const Region& region : node->regions()) legalize_graph(*region.graph, dialect, refusals);
    done = node;
  }
}

void require_no_missing_operator(const Refusals& refusals, std::string_view target) {
  std::vector<UnsupportedOperator> missing;
  for (const Refusal& refusal : refusals) {
    if (refusal.missing_operator.empty()) continue;
    auto entry = std::ranges::find(missing, refusal.missing_operator, &UnsupportedOperator::op);
    if (entry == missing.end())
      entry = missing.insert(entry, {.op = refusal.missing_operator, .example = refusal.place});
    ++entry->count;
  }
  if (missing.empty()) return;
  std::string message =
      fmt::format("these operators can't be written for {}; cut them off with --inputs or --outputs", target);
  for (const auto& [op, count, example, skeleton, obstacle] : missing)
    message += fmt::format("\n  {} ({} in all, such as {})", op, count, example);
  for (const Refusal& refusal : refusals) {
    if (refusal.missing_operator.empty() && !refusal.is_rewritten)
      message += fmt::format("\n  {}: {}", refusal.place, refusal.reason);
  }
  throw UnsupportedOperators(message, std::move(missing));
}

}  // namespace

Refusals legalize(Graph& graph, const Dialect& dialect) {
  Refusals refusals;
  legalize_graph(graph, dialect, refusals);
  return refusals;
}

void require_none(const Refusals& refusals, std::string_view target) {
  require_no_missing_operator(refusals, target);
  std::string lines;
  for (const Refusal& refusal : refusals) {
    if (!refusal.is_rewritten) lines += fmt::format("\n  {}: {}", refusal.place, refusal.reason);
  }
  require(lines.empty(), "{} can't express these parts of the model:{}", target, lines);
}

}  // namespace netgraft
