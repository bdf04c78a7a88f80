#pragma once

#include "support/options.hpp"

namespace netgraft {

/// Tells the OutputTransaction of every file that the options name, so that no command has to.
void plan_named_files(const OptionTable& options);

/// The same for those that are read, which plan_named_files() skips if nothing is written.
void note_named_inputs(const OptionTable& options);

/// -o, and --overwrite for the files whose names netgraft chooses.
void add_output_option(OptionTable& table, std::string help, OptionHandler take);
void add_overwrite_option(OptionTable& table);

}  // namespace netgraft
