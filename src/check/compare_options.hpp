#pragma once

#include "check/comparison.hpp"
#include "support/options.hpp"

namespace netgraft {

void add_compare_options(OptionTable& table, CompareOptions& options);

}  // namespace netgraft
