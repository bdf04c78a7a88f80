// Paddle's programs of every generation, as a Frontend.
#pragma once

#include <optional>

#include "frontend/frontend.hpp"

namespace netgraft::paddle {

bool recognizes(const Path& path);
Model read(const ReadRequest& request);
const OperatorTable& operators();

/// The program file that Paddle would load for `prefix`, if there is one.
std::optional<Path> program_at_prefix(const Path& prefix);

}  // namespace netgraft::paddle
