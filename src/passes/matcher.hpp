// Patterns that look like the graph which they find. Make each once, as a static:
//
//     constexpr Capture kX{0};
//     static const Pattern swish = op("Mul", {kX, op("Sigmoid", {kX})});
//     return match(swish, node.output(), [&](const Match& m) { return r.replace(node, r.op("Swish", {m[kX]})); });
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft::matching {

/// Names a value. Wherever it occurs in one pattern it stands for the same one.
struct Capture {
  size_t slot;
};

struct Match {
  std::array<Value*, 16> values{};
  /// Null if the capture is in an alternative that wasn't taken.
  Value* operator[](Capture capture) const { return values.at(capture.slot); }
};

struct Pattern {
  enum class Kind : uint8_t { Any, Constant, Operator, Either };

  Pattern() = default;
  Pattern(Capture capture) : capture(capture) {}
  Pattern as(Capture name) const;

  Kind kind = Kind::Any;
  std::string_view op;
  /// Operands or alternatives.
  std::vector<Pattern> parts;
  std::optional<Capture> capture;
  bool commutes = false;
  bool is_sole = false;
};

inline Pattern anything() { return {}; }
Pattern constant();
/// A result of this standard operator. Further operands may be anything. Where there are two and their order doesn't
/// matter, as for Add, both orders are tried.
Pattern op(std::string_view name, std::vector<Pattern> operands = {});
/// Tried in this order.
Pattern either(std::vector<Pattern> alternatives);
/// See sole_producer().
Pattern sole(Pattern pattern);

/// Offers each way in which `value` fits to `accept`, until that returns true. Only then may it have edited the graph.
bool match(const Pattern& pattern, Value* value, const std::function<bool(const Match&)>& accept);
/// The first way.
std::optional<Match> match(const Pattern& pattern, Value* value);

}  // namespace netgraft::matching
