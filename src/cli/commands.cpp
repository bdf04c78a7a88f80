#include "cli/commands.hpp"

#include <algorithm>

#include "cli/banner.hpp"
#include "cli/results.hpp"
#include "driver/files.hpp"
#include "platform/destination.hpp"

namespace netgraft::cli {
namespace {

/// What is printed must not run into a result that goes to /dev/stdout.
void reserve_standard_output(const OptionTable& options) {
  using enum Option::Role;
  for (const OptionTable::Row& row : options.rows()) {
    const bool is_file = row.option.role == Result || row.option.role == Output || row.option.role == Cache;
    if (is_file && !row.given.empty() && row.option.name() != "--log-file")
      reserve_standard_output_for(row.given.back());
  }
}

void declare_job(Command& parent, const CommandInfo& info, std::string_view path, bool has_banner) {
  std::string examples = info.examples.empty() ? "" : "Examples:";
  for (const std::string& example : info.examples) examples += fmt::format("\n  {} {} {}", path, info.name, example);
  Command command = parent.subcommand(info.name, info.description, examples);
  Job& job = command.state<Job>();
  job = info.make_job();
  auto& logging = command.state<Logging>();
  add_logging_options(job.options, logging);
  add_json_option(job.options);
  define_with_logging(command, job.options, logging, [&job, has_banner] {
    if (has_banner) open_banner();
    print_report(job.work(job.options));
  });
}

}  // namespace

void define_with_logging(Command& command, OptionTable& options, Logging& logging, std::function<void()> run) {
  command.define(options, [&options, &logging, run = std::move(run)] {
    plan_named_files(options);
    reserve_standard_output(options);
    start_logging(logging);
    run();
  });
}

void declare_surgeon(Command& program) {
  Command surgeon = program.subcommand("surgeon", "Edit an ONNX model, with the flags of `polygraphy surgeon`",
                                       "Examples:\n"
                                       "  netgraft surgeon extract model.onnx -o head.onnx --outputs features:auto\n"
                                       "  netgraft surgeon sanitize model.onnx -o folded.onnx --fold-constants");
  surgeon.allow_abbreviations();
  // Polygraphy prints no banner for this one.
  for (const CommandInfo& info : edit_commands()) declare_job(surgeon, info, "netgraft surgeon", info.name != "insert");
}

void run_netgraft(const std::vector<std::string>& arguments) {
  const std::string wanted = arguments.empty() ? "" : arguments[0];
  const std::vector<CommandInfo> commands = model_commands();
  // Declaring every flag of every command would show in the time of a small conversion.
  const bool needs_all =
      wanted != "surgeon" && wanted != "compat" && !std::ranges::contains(commands, wanted, &CommandInfo::name);
  run_command_line(arguments, [&](Command& program) {
    for (const CommandInfo& info : commands) {
      if (needs_all || wanted == info.name) declare_job(program, info, "netgraft", false);
    }
    if (needs_all || wanted == "surgeon") declare_surgeon(program);
    if (needs_all || wanted == "compat") declare_compat(program);
    if (needs_all) declare_completions(program);
  });
}

}  // namespace netgraft::cli
