// The options of every command that takes a model of any format.
#pragma once

#include "driver/open.hpp"

namespace netgraft {

/// MODEL, --from, and the options of all frontends.
void add_source_options(OptionTable& table, SourceRequest& request);
/// --inputs, --outputs, --input-shapes and the like.
void add_interface_options(OptionTable& table, InterfaceEdits& edits);
void add_keep_constants_option(OptionTable& table, KeptConstants& kept);
void add_op_library_options(OptionTable& table, CustomOperators& operators);

}  // namespace netgraft
