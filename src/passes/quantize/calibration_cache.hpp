// TensorRT's calibration cache: a heading, and a line with the scale of each tensor.
#pragma once

#include "passes/quantize.hpp"

namespace netgraft {

bool is_calibration_cache(std::string_view text);
Ranges parse_calibration_cache(std::string_view text);
std::string calibration_cache_text(const Ranges& ranges, bool is_by_entropy);

}  // namespace netgraft
