#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/results.hpp"
#include "frameworks/paddle/writer/writer.hpp"
#include "lowering/lowering.hpp"
#include "support/output_file.hpp"
#include "support/output_transaction.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

struct Options {
  const Frontend* frontend = nullptr;
  bool to_paddle = false;
  Path output;
};

void run(const Options& options) {
  if ((options.frontend != nullptr) == options.to_paddle) throw UsageError("give either --from or --to");
  const Strings names = options.to_paddle ? paddle::writable_operators() : options.frontend->operators().names();
  if (options.output.empty()) return print_names(names);
  std::string lines;
  for (const std::string& name : names) lines += name + "\n";
  write_file(options.output, lines);
  commit_outputs();
  if (wants_json()) print_names(names);
}

}  // namespace

void declare_ops(Command& program) {
  Command command = program.subcommand("ops", "List the operators that netgraft translates, one a line",
                                       "Examples:\n"
                                       "  netgraft ops --from tensorflow\n"
                                       "  netgraft ops --to paddle");
  auto& options = command.state<Options>();
  command.option("--from", "FRAMEWORK", "Whose operators, such as tensorflow",
                 [&](const std::string& name) { options.frontend = &frontend_named(lowercase(name)); });
  command.option("--to", "paddle", "The ONNX operators that it writes for Paddle",
                 [&](const std::string& name) { options.to_paddle = parse_choice(name, {"paddle"}) == "paddle"; });
  command.option("-o,--output", "FILE", "Save the list instead of printing it", store_in(options.output));
  finish_command(command, [&options] { run(options); });
}

}  // namespace netgraft::cli
