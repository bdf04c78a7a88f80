#include "passes/quantize/calibration_cache.hpp"

#include <bit>
#include <charconv>
#include <cmath>

#include "platform/error.hpp"
#include "support/encoding.hpp"
#include "support/text.hpp"

namespace netgraft {

bool is_calibration_cache(std::string_view text) { return without_byte_order_mark(text).starts_with("TRT-"); }

Ranges parse_calibration_cache(std::string_view text) {
  text = without_byte_order_mark(text);
  require(is_calibration_cache(text), "it is not a calibration cache, which starts with TRT-");
  Ranges ranges;
  const auto lines = split(text, '\n');
  for (size_t i = 1; i < lines.size(); ++i) {
    if (trimmed(lines[i]).empty()) continue;
    // Names may hold colons.
    const size_t colon = lines[i].rfind(':');
    const std::string_view digits = trimmed(lines[i].substr(colon + 1));
    uint32_t bits = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
    const auto scale = std::bit_cast<float>(bits);
    const bool is_cut_short =
        i + 1 == lines.size() && !text.ends_with('\n') && digits.size() < 2 * sizeof(bits) && bits != 0;
    require(colon != std::string_view::npos && error == std::errc() && end == digits.data() + digits.size() &&
                !is_cut_short && scale >= 0 && std::isfinite(scale),
            "line {} is not a name, a colon and the bits of a scale", i + 1);
    ranges[std::string(lines[i].substr(0, colon))] = double{scale} * kInt8Steps;
  }
  return ranges;
}

std::string calibration_cache_text(const Ranges& ranges, bool is_by_entropy) {
  std::string text = fmt::format("TRT-100000-{}\n", is_by_entropy ? "EntropyCalibration2" : "MinMaxCalibration");
  for (const auto& [name, range] : ranges) {
    if (!name.contains('\n'))
      text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(static_cast<float>(range / kInt8Steps)));
  }
  return text;
}

}  // namespace netgraft
