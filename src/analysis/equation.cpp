#include "analysis/equation.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

constexpr std::string_view kEllipsis = "...";

bool is_letter(unsigned char label) { return std::isalpha(label) != 0; }
bool is_subscript(const std::string& labels) { return std::ranges::all_of(spelled_out(labels, 0), is_letter); }

std::string implied_result(const std::string& operands) {
  std::string result = operands.contains(kEllipsis) ? "..." : "";
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::ranges::count(operands, label) == 1) result += label;
  }
  return result;
}

}  // namespace

Equation::Equation(std::string_view text) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string left = compact.substr(0, arrow);
  for (const std::string_view subscript : split(left, ',')) operands.emplace_back(subscript);
  result = arrow != std::string::npos ? compact.substr(arrow + 2) : implied_result(left);
  const auto is_in_place = [&](char label) {
    return label == '.' || (left.contains(label) && std::ranges::count(result, label) == 1);
  };
  require(
      std::ranges::all_of(operands, is_subscript) && is_subscript(result) && std::ranges::all_of(result, is_in_place),
      "the equation '{}' is not supported", text);
}

std::string Equation::text() const { return fmt::format("{}->{}", fmt::join(operands, ","), result); }

size_t hidden_axes(std::string_view subscript, int64_t rank) {
  const int64_t hidden = rank - std::ranges::count_if(subscript, is_letter);
  require(hidden == 0 || (hidden > 0 && subscript.contains(kEllipsis)), "'{}' doesn't fit an operand of rank {}",
          subscript, rank);
  return hidden;
}

std::string spelled_out(std::string subscript, size_t hidden, std::string_view spare) {
  const size_t position = subscript.find(kEllipsis);
  if (position == std::string::npos) return subscript;
  require(hidden <= spare.size(), "an ellipsis that stands for {} axes is not supported", hidden);
  return subscript.replace(position, kEllipsis.size(), spare.substr(spare.size() - hidden));
}

}  // namespace netgraft
