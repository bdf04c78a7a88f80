// The syntax of options' values. These throw UsageError.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace netgraft {

int64_t parse_number(std::string_view text, int64_t lowest, int64_t highest);
/// 16777216, 16e6 or 1.5M.
uint64_t parse_byte_size(std::string_view text);
/// In any case. Returns it in lower case.
std::string parse_choice(std::string_view text, const std::vector<std::string>& choices);
/// NAME=VALUE
std::pair<std::string, std::string> parse_assignment(std::string_view text);
/// [NAME:]VALUE, split at the last colon. The name is empty if there is none.
std::pair<std::string, std::string> split_name(std::string_view text);

}  // namespace netgraft
