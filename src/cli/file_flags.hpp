// Tells the OutputTransaction what the command line names, so that no command has to.
#pragma once

#include <string>

namespace netgraft::cli {

class Command;

/// Whether a flag's value is a path, by what --help calls the value: FILE, FOLDER and the like.
bool names_a_path(const std::string& value_name);
/// `flag` is a long name or a positional's. A path is an input, unless the flag is in the table of outputs.
void note_path(const std::string& flag, const std::string& value_name, const std::string& value);
/// Hands over what was noted, once the command line is parsed.
void plan_noted_paths();

/// For commands that write files whose names netgraft chooses.
void add_overwrite_flag(Command& command);

}  // namespace netgraft::cli
