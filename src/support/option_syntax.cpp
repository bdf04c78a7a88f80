#include "support/option_syntax.hpp"

#include <algorithm>
#include <cmath>

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {

int64_t parse_number(std::string_view text, int64_t lowest, int64_t highest) {
  const auto number = parse_integer(text);
  if (number && *number >= lowest && *number <= highest) return *number;
  throw UsageError(fmt::format("'{}' is not a whole number from {} to {}", text, lowest, highest));
}

uint64_t parse_byte_size(std::string_view text) {
  const size_t power = text.empty() ? 0 : std::string_view("kmg").find(lowercase(text).back()) + 1;
  const double size =
      parse_real(power > 0 ? text.substr(0, text.size() - 1) : text).value_or(-1) * std::pow(1024, power);
  if (size >= 0 && size < 1e19) return static_cast<uint64_t>(size);
  throw UsageError(fmt::format("'{}' is not a number of bytes, such as 16777216, 16e6 or 16M", text));
}

std::string parse_choice(std::string_view text, const std::vector<std::string>& choices) {
  std::string choice = lowercase(text);
  if (std::ranges::contains(choices, choice)) return choice;
  throw UsageError(fmt::format("'{}' is not one of {}", text, quoted_list(choices)));
}

std::pair<std::string, std::string> parse_assignment(std::string_view text) {
  const size_t sign = text.find('=');
  if (sign == 0 || sign == std::string_view::npos)
    throw UsageError(fmt::format("'{}' is not of the form NAME=VALUE", text));
  return {std::string(text.substr(0, sign)), std::string(text.substr(sign + 1))};
}

std::pair<std::string, std::string> split_name(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return {"", std::string(text)};
  return {std::string(text.substr(0, colon)), std::string(text.substr(colon + 1))};
}

}  // namespace netgraft
