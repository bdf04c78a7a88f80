#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/results.hpp"
#include "lowering/lowering.hpp"
#include "support/output_file.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

struct Options {
  const Frontend* frontend = nullptr;
  Path output;
};

void run(const Options& options) {
  const Strings names = options.frontend->operators().names();
  if (options.output.empty()) return print_names(names);
  std::string lines;
  for (const std::string& name : names) lines += name + "\n";
  write_file(options.output, lines);
  if (wants_json()) print_names(names);
}

}  // namespace

void declare_ops(Command& program) {
  Command command = program.subcommand("ops", "List the operators that netgraft translates, one a line");
  auto& options = command.state<Options>();
  command.required("--from", "FRAMEWORK", "Whose operators, such as tensorflow",
                   [&](const std::string& name) { options.frontend = &frontend_named(lowercase(name)); });
  command.option("-o,--output", "FILE", "Save the list instead of printing it", store_in(options.output));
  finish_command(command, [&options] { run(options); });
}

}  // namespace netgraft::cli
