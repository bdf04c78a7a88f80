#include "cli/compat/native_call.hpp"

#include "cli/results.hpp"
#include "driver/files.hpp"
#include "platform/error.hpp"

namespace netgraft::cli {
namespace {

void add_answered(OptionTable& table, const std::string& names, const std::string& value_name, const std::string& help,
                  const std::function<void(std::string_view)>& answer) {
  const auto takes = value_name.empty() ? Option::Takes::Nothing : Option::Takes::One;
  table.add({names, takes, value_name, help, Option::Role::Ignored},
            [name = names.substr(names.rfind(',') + 1), answer](const std::string&) { answer(name); });
}

}  // namespace

Conversion::Conversion(const Path& model, const Path& output, std::string_view target) {
  add_options(options_, request);
  set("MODEL", model);
  set("--output", output);
  set("--to", std::string(target));
}

void Conversion::set(const OptionValues& values) {
  for (const auto& [flag, value] : values) set(flag, value);
}

const OpenSource& Conversion::source() {
  if (!source_.source) naming_model(request.source.path, [&] { source_ = open_source(request.source); });
  return source_;
}

NamedTypes Conversion::inputs() {
  NamedTypes inputs;
  for (const Value* input : required_inputs(*source()->interface().graph))
    inputs.emplace_back(input->name, input->type);
  return inputs;
}

void Conversion::run() {
  plan_named_files(options_);
  print_report(convert(request, std::move(source_)));
}

void run_job(Job job, const OptionValues& values) {
  for (const auto& [flag, value] : values) job.options.set(flag, value);
  print_report(job.run());
}

void not_needed(std::string_view flag, std::string_view reason) {
  notify_later(fmt::format("{} is not needed: {}", flag, reason));
}

void refuse(std::string_view flag, std::string_view reason) { fail("{} is not supported: {}", flag, reason); }

void add_not_needed(OptionTable& table, const std::string& names, const std::string& value_name,
                    const std::string& reason) {
  add_answered(table, names, value_name, "Not needed: " + reason, [reason](auto flag) { not_needed(flag, reason); });
}

void add_refused(OptionTable& table, const std::string& names, const std::string& value_name,
                 const std::string& reason) {
  add_answered(table, names, value_name, "Refused: " + reason, [reason](auto flag) { refuse(flag, reason); });
}

void add_mappers_option(OptionTable& table, OptionValues& native) {
  table.add(OptionRows{{"--op-mappers", Option::Takes::One, "N"}}, native);
}

void add_version_flag(Command& command, const std::string& tool) {
  command.version_flag("netgraft " NETGRAFT_VERSION ", in place of " + tool);
}

}  // namespace netgraft::cli
