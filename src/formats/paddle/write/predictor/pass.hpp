// Paddle Inference fuses operators and hands them to oneDNN unless it is told not to, and gets many cases wrong there.
// This pass holds every workaround, so the mappers and the Python code have none. The faults are those of Paddle 2.6
// and 3.3 on a CPU; tests/paddle/test_writing_random.py looks for more.
#pragma once

#include <memory>

#include "ir/graph.hpp"

namespace netgraft::paddle {

/// Each has passes and an executor of its own.
enum class ProgramFormat : uint8_t { ProgramDesc, Pir };

/// A copy of a lowered graph that the predictor computes rightly. It has the same parameters and interface.
std::unique_ptr<Graph> for_predictor(const Graph& graph, ProgramFormat format);

}  // namespace netgraft::paddle
