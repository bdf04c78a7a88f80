// A program, which becomes a graph only once its inputs are settled. So it is lowered as it is cut.
#pragma once

#include "frontend/frontend.hpp"
#include "frontend/program.hpp"

namespace netgraft {

std::unique_ptr<Source> program_source(std::unique_ptr<Program> program, const ReadRequest& request);

}  // namespace netgraft
