#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace netgraft {

/// `text` with control characters other than line feeds escaped, so that a name can't drive the terminal.
std::string printable(std::string_view text);
std::string lowercase(std::string_view text);
std::string uppercase(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trimmed(std::string_view text);
/// The number that the whole of `text` spells, if it does.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_real(std::string_view text);
/// "'a', 'b' and 3 more"
std::string quoted_list(std::span<const std::string> names, size_t most = 12);
/// The candidates that are closest to `wanted` in spelling, best first.
std::vector<std::string> nearest_names(std::string_view wanted, std::span<const std::string> candidates);
/// Users may leave TensorFlow's ":0" off a name.
inline std::string_view without_port(std::string_view name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}
inline bool goes_by(std::string_view actual, std::string_view given) {
  return actual == given || without_port(actual) == given;
}
/// Orders "output_2" before "output_10".
bool naturally_before(std::string_view left, std::string_view right);
std::string readable_size(uint64_t bytes);

}  // namespace netgraft
