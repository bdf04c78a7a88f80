// The options that formats own.
#pragma once

#include "backend/format.hpp"

namespace netgraft {

/// Of all frontends, or all targets. A flag that several own is one row.
void add_frontend_options(OptionTable& table, OptionValues& values);
void add_target_options(OptionTable& table, OptionValues& values);
void add_legalizing_options(OptionTable& table, OptionValues& values);

/// Throws an Error, as it is the model that decides.
void require_applicable(const OptionValues& values, const Frontend& frontend);
/// Throws UsageError if an option isn't the target's, or its value makes no sense.
std::unique_ptr<TargetWriter> open_target(const Target& target, const OptionValues& values);

}  // namespace netgraft
