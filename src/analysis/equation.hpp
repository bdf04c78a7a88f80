#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace netgraft {

/// The equation of an Einstein summation, taken apart. Each subscript has a letter for each axis, and at most one
/// "...".
struct Equation {
  /// Where no result is stated, it has the ellipsis and then the letters that occur once, sorted. Throws if the text is
  /// no equation.
  explicit Equation(std::string_view text);

  /// With its result, and without spaces.
  std::string text() const;

  std::vector<std::string> operands;
  std::string result;
};

/// Labels that no equation has.
inline constexpr std::string_view kSpareLabels = "0123456789";

/// How many axes of a tensor of this rank the ellipsis stands for. Throws if the subscript doesn't fit.
size_t hidden_axes(std::string_view subscript, int64_t rank);
/// With the last `hidden` of the `spare` labels in place of the ellipsis, since ellipses are aligned at their ends.
std::string spelled_out(std::string subscript, size_t hidden, std::string_view spare = kSpareLabels);

}  // namespace netgraft
