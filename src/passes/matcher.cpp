#include "passes/matcher.hpp"

#include <algorithm>

#include "analysis/traits.hpp"
#include "passes/rewrites/patterns.hpp"

namespace netgraft::matching {
namespace {

/// What must still fit, as a list on the stack, so that going back to try another way costs nothing.
struct Goal {
  const Pattern& pattern;
  Value* value;
  const Goal* next;
};

class Search {
 public:
  explicit Search(const std::function<bool(const Match&)>& accept) : accept_(accept) {}

  bool solve(const Goal* goal) {
    if (goal == nullptr) return accept_(match_);
    if (goal->value == nullptr) return false;
    if (!goal->pattern.capture) return solve_kind(*goal);
    Value*& captured = match_.values.at(goal->pattern.capture->slot);
    Value* const before = captured;
    if (before != nullptr && before != goal->value) return false;
    captured = goal->value;
    if (solve_kind(*goal)) return true;
    captured = before;
    return false;
  }

 private:
  bool solve_kind(const Goal& goal) {
    const Pattern& pattern = goal.pattern;
    if (pattern.is_sole && sole_producer(goal.value) == nullptr) return false;
    switch (pattern.kind) {
      case Pattern::Kind::Any:
        return solve(goal.next);
      case Pattern::Kind::Constant:
        return goal.value->constant && solve(goal.next);
      case Pattern::Kind::Either:
        return std::ranges::any_of(pattern.parts, [&](const Pattern& alternative) {
          const Goal instead{alternative, goal.value, goal.next};
          return solve(&instead);
        });
      case Pattern::Kind::Operator:
        break;
    }
    const Node* node = goal.value->produced_by(pattern.op);
    if (node == nullptr || node->inputs().size() < pattern.parts.size()) return false;
    if (!pattern.commutes) return solve_operands(pattern.parts, node->inputs(), goal.next);
    if (node->inputs().size() != 2) return false;
    const std::array swapped{node->input(1), node->input(0)};
    return solve_operands(pattern.parts, node->inputs(), goal.next) ||
           solve_operands(pattern.parts, swapped, goal.next);
  }

  bool solve_operands(std::span<const Pattern> patterns, std::span<Value* const> operands, const Goal* next) {
    if (patterns.empty()) return solve(next);
    const size_t last = patterns.size() - 1;
    const Goal goal{patterns[last], operands[last], next};
    return solve_operands(patterns.first(last), operands, &goal);
  }

  const std::function<bool(const Match&)>& accept_;
  Match match_;
};

Pattern of_kind(Pattern::Kind kind, std::vector<Pattern> parts = {}) {
  Pattern pattern;
  pattern.kind = kind;
  pattern.parts = std::move(parts);
  return pattern;
}

}  // namespace

Pattern Pattern::as(Capture name) const {
  Pattern named = capture ? either({*this}) : *this;
  named.capture = name;
  return named;
}

Pattern constant() { return of_kind(Pattern::Kind::Constant); }

Pattern op(std::string_view name, std::vector<Pattern> operands) {
  Pattern pattern = of_kind(Pattern::Kind::Operator, std::move(operands));
  pattern.op = name;
  pattern.commutes = pattern.parts.size() == 2 && traits_of("", name).has(Trait::Commutes);
  return pattern;
}

Pattern either(std::vector<Pattern> alternatives) { return of_kind(Pattern::Kind::Either, std::move(alternatives)); }

Pattern sole(Pattern pattern) {
  pattern.is_sole = true;
  return pattern;
}

bool match(const Pattern& pattern, Value* value, const std::function<bool(const Match&)>& accept) {
  const Goal goal{pattern, value, nullptr};
  return Search(accept).solve(&goal);
}

std::optional<Match> match(const Pattern& pattern, Value* value) {
  std::optional<Match> first;
  match(pattern, value, [&](const Match& found) {
    first = found;
    return true;
  });
  return first;
}

}  // namespace netgraft::matching
