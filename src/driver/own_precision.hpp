// Lowers the precision for a target that has rules of its own for it.
#pragma once

#include "backend/target.hpp"
#include "check/rounding.hpp"
#include "driver/precision.hpp"

namespace netgraft {

/// Throws UsageError for what such a target can't do.
void require_fit_for_own(const Precision& precision, const Target& target);
/// What is left for the passes.
Precision left_to_passes(const Precision& precision);
/// Takes a model that is legalised. Returns the error of 8 bits, if that was measured.
std::optional<double> lower_in_target(TargetWriter& writer, Model& model, const Precision& precision,
                                      const InputOptions& data);
/// What --check has to allow for.
std::optional<Rounding> rounding_in_target(const Precision& precision);

}  // namespace netgraft
