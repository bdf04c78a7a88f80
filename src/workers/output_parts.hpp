// An output that is a sequence or a map comes out of a runner as several tensors. Session::run() names them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace netgraft {

/// The output that `name` is, or is a part of, among the keys of a map or set. Empty if there is none.
template <typename Outputs>
std::optional<std::string> output_holding(std::string name, const Outputs& outputs) {
  while (!outputs.contains(name)) {
    const size_t part = name.find_last_of(".[");
    if (part == std::string::npos) return std::nullopt;
    name.resize(part);
  }
  return name;
}

}  // namespace netgraft
