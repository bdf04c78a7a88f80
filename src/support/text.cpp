#include "support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>

namespace netgraft {
namespace {

template <typename Number>
std::optional<Number> parse_whole(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), value);
  if (error != std::errc() || end != std::to_address(text.end())) return std::nullopt;
  return value;
}

size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<size_t> row(right.size() + 1);
  std::ranges::iota(row, size_t{0});
  for (const char letter : left) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < right.size(); ++i) {
      const size_t best = std::min({row[i] + 1, row[i + 1] + 1, diagonal + (letter == right[i] ? 0 : 1)});
      diagonal = row[i + 1];
      row[i + 1] = best;
    }
  }
  return row.back();
}

std::string_view leading_digits(std::string_view text) { return text.substr(0, text.find_first_not_of("0123456789")); }

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    // A name with a line feed in it must not pass for a line of the log.
    if (letter == '[' && result.ends_with('\n')) result += ' ';
    if ((code < ' ' && letter != '\n') || code == 0x7f) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += letter;
    }
  }
  return result;
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::string uppercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::optional<int64_t> parse_integer(std::string_view text) { return parse_whole<int64_t>(text); }
std::optional<double> parse_real(std::string_view text) { return parse_whole<double>(text); }

std::string quoted_list(std::span<const std::string> names, size_t most) {
  std::string text;
  for (const std::string& name : names.first(std::min(most, names.size()))) {
    text += fmt::format("{}'{}'", text.empty() ? "" : ", ", name);
  }
  if (names.size() > most) text += fmt::format(" and {} more", names.size() - most);
  return names.empty() ? "none" : text;
}

std::vector<std::string> nearest_names(std::string_view wanted, std::span<const std::string> candidates) {
  constexpr size_t kSuggestions = 3;
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const std::string& candidate : candidates) {
    // A name that merely lacks its scope is the likeliest mistake, however many letters are missing.
    const size_t distance = edit_distance(wanted, candidate);
    ranked.emplace_back(candidate.contains(wanted) ? distance / 8 : distance, candidate);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(kSuggestions, ranked.size()); ++i) names.emplace_back(ranked[i].second);
  return names;
}

bool naturally_before(std::string_view left, std::string_view right) {
  while (!left.empty() && !right.empty()) {
    const std::string_view a = leading_digits(left);
    const std::string_view b = leading_digits(right);
    const bool numbers = !a.empty() && !b.empty();
    if (numbers && a != b) return a.size() != b.size() ? a.size() < b.size() : a < b;
    if (left[0] != right[0]) return left < right;
    left.remove_prefix(numbers ? a.size() : 1);
    right.remove_prefix(numbers ? b.size() : 1);
  }
  return left.size() < right.size();
}

std::string readable_size(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.2f} GB", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.1f} MB", size / 1e6);
  if (size >= 1e3) return fmt::format("{:.1f} kB", size / 1e3);
  return fmt::format("{} bytes", bytes);
}

}  // namespace netgraft
