#pragma once

#include "check/comparison.hpp"
#include "inspect/json.hpp"

namespace netgraft {

Json comparison_json(const Comparison& comparison);
Json statistics_json(const Statistics& statistics);

}  // namespace netgraft
