// The formats that netgraft reads and writes.
#pragma once

#include <span>

#include "backend/format.hpp"

namespace netgraft {

std::span<const Format> formats();
/// For a program that brings a format of its own. It must come before any other call.
void register_format(Format format);

std::vector<const Frontend*> frontends();
std::vector<const Target*> targets();

/// These throw UsageError if there is none. A name may be in any case.
const Frontend& frontend_named(std::string_view name);
const Target& target_named(std::string_view name);
/// Among those that write another's files for one runtime.
const Target& variant_named(std::string_view name);
const Target& target_for(const Path& output);

/// Of the format whose files hold the IR as it is.
const Frontend& native_frontend();
const Target& native_target();

}  // namespace netgraft
