#pragma once

#include "support/options.hpp"
#include "workers/inputs/inputs.hpp"

namespace netgraft {

/// Polygraphy's DATA group. The flag for shapes has a different name in each command, so the command adds that.
void add_input_options(OptionTable& table, InputOptions& options);

}  // namespace netgraft
