#include "formats/tensorrt/write/release.hpp"

#include <array>

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::tensorrt {

Version parse_version(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '.');
  const int64_t major = parts.size() > 1 ? parse_integer(parts[0]).value_or(0) : 0;
  const int64_t minor = parts.size() > 1 ? parse_integer(parts[1]).value_or(-1) : -1;
  if (major < 1 || major >= kNoVersion.major || minor < 0 || minor > 99)
    throw UsageError(fmt::format("'{}' is not a version such as 10.3", text));
  return {static_cast<int>(major), static_cast<int>(minor)};
}

Release Release::newest(Flavor flavor) { return {flavor, flavor == Flavor::Rtx ? Version{1, 7} : Version{11, 1}}; }

Release Release::named(std::string_view title) {
  return {title.contains("RTX") ? Flavor::Rtx : Flavor::Classic, parse_version(split(title, ' ').back())};
}

/// Only RTX 1.7 has been run. Earlier ones get the rules of an older parser, which errs towards rewriting.
Version Release::parser() const {
  if (!is_rtx()) return version;
  return version >= Version{1, 7} ? Version{11, 4} : Version{10, 8};
}

/// From docs/operators.md of onnx-tensorrt 8.5 and 10.1, and the operators that TensorRT's CHANGELOG.md adds.
int Release::newest_opset() const {
  constexpr auto kOpsets = std::to_array<std::pair<Version, int>>(
      {{{11, 4}, 25}, {{10, 15}, 24}, {{10, 14}, 23}, {{10, 9}, 21}, {{10, 0}, 20}});
  for (const auto& [since, opset] : kOpsets) {
    if (parser() >= since) return opset;
  }
  return 17;
}

std::string Release::title() const {
  return fmt::format("TensorRT{} {}.{}", is_rtx() ? " for RTX" : "", version.major, version.minor);
}

}  // namespace netgraft::tensorrt
