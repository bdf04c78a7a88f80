// Whether it matters that a module was saved in training mode.
#pragma once

#include <functional>

#include "ir/model.hpp"

namespace netgraft::torch {

/// Throws, naming the first node that differs and the flag that decides, unless the module computes in the mode that
/// it was saved in what it does after eval().
void require_mode_is_irrelevant(const Model& after_eval, const std::function<Model()>& evaluate_as_saved);

}  // namespace netgraft::torch
