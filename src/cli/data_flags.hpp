#pragma once

#include "check/inputs.hpp"
#include "cli/command.hpp"

namespace netgraft::cli {

/// Polygraphy's DATA group. The flag for shapes has a different name in each command, so the command adds that.
void add_data_flags(Command& command, InputOptions& options);
/// [NAME:]VALUE, split at the last colon. The name is empty if there is none.
std::pair<std::string, std::string> split_name(std::string_view text);

}  // namespace netgraft::cli
