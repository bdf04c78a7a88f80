#include "cli/compat/native_call.hpp"

#include <fmt/ranges.h>

#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "support/error.hpp"
#include "support/log.hpp"

namespace netgraft::cli {
namespace {

void add_answered(Command& command, const std::string& names, const std::string& value_name, const std::string& help,
                  const std::function<void(std::string_view)>& answer) {
  const std::string name = names.substr(names.rfind(',') + 1);
  if (value_name.empty()) return command.flag(names, help, [name, answer] { answer(name); });
  command.ignored_option(names, value_name, help, [name, answer](const std::string&) { answer(name); });
}

}  // namespace

void NativeCall::add(std::string_view flag, std::string_view value) { add(fmt::format("{}={}", flag, value)); }

void NativeCall::add(const Strings& flags) { arguments_.insert(arguments_.end(), flags.begin(), flags.end()); }

void NativeCall::rename(const std::string& old_name, const std::string& new_name) {
  if (old_name != new_name) add("--rename", old_name + "=" + new_name);
}

void NativeCall::run() const {
  run_netgraft(arguments_);
  log::verbose("That was netgraft with the arguments {}", arguments_);
}

Interface interface_of(const ConvertOptions& options) {
  const Source source =
      in_context([&] { return options.load.request.path.string(); }, [&] { return load_and_cut(options); });
  Graph& graph = *source.model.graph;
  Interface interface;
  for (const Value* input : required_inputs(graph)) interface.inputs.emplace_back(input->name, input->type);
  for (size_t i = 0; i < graph.outputs().size(); ++i) interface.outputs.push_back(graph.output_info(i).name);
  return interface;
}

void not_needed(std::string_view flag, std::string_view reason) {
  notify_later(fmt::format("{} is not needed: {}", flag, reason));
}

void refuse(std::string_view flag, std::string_view reason) { fail("{} is not supported: {}", flag, reason); }

void add_not_needed(Command& command, const std::string& names, const std::string& value_name,
                    const std::string& reason) {
  add_answered(command, names, value_name, "Not needed: " + reason, [reason](auto flag) { not_needed(flag, reason); });
}

void add_refused(Command& command, const std::string& names, const std::string& value_name, const std::string& reason) {
  add_answered(command, names, value_name, "Refused: " + reason, [reason](auto flag) { refuse(flag, reason); });
}

void add_version_flag(Command& command, const std::string& tool) {
  command.version_flag("netgraft " NETGRAFT_VERSION ", in place of " + tool);
}

}  // namespace netgraft::cli
