#pragma once

#include "cli/command.hpp"
#include "cli/logging.hpp"

namespace netgraft::cli {

/// Defines a command that has the files of `options` planned and logging set up before `run`.
void define_with_logging(Command& command, OptionTable& options, Logging& logging, std::function<void()> run);

void declare_compat(Command& program);
void declare_completions(Command& program);
void declare_surgeon(Command& program);

/// Runs a command line, given without the program's name.
void run_netgraft(const std::vector<std::string>& arguments);

}  // namespace netgraft::cli
