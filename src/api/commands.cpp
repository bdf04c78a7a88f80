#include <algorithm>

#include "api/access.hpp"
#include "driver/job.hpp"
#include "platform/output_transaction.hpp"

namespace netgraft::api {
namespace {

Report run_command(const std::vector<CommandInfo>& commands, std::string_view name, const std::vector<Path>& models,
                   const Path* output, const Options& options) {
  return guarded([&] {
    const auto command = std::ranges::find(commands, name, &CommandInfo::name);
    require(command != commands.end(), "there is no command '{}'", name);
    const OutputTransaction transaction;
    Job job = command->make_job();
    size_t taken = 0;
    for (const OptionTable::Row& row : job.options.rows()) {
      if (row.option.is_positional() && taken < models.size()) job.options.set(row.option.flags, models[taken++]);
    }
    require(taken == models.size(), "{} doesn't take {} models", name, models.size());
    if (output != nullptr) job.options.set("--output", *output);
    set_options(job.options, options);
    for (const OptionTable::Row& row : job.options.rows())
      require(!row.option.is_required || !row.given.empty(), "{} needs {}", name, row.option.name());
    const netgraft::Report report = job.run();
    commit_outputs();
    return Report{report.text(), report.json(), report.passed};
  });
}

}  // namespace

void set_options(OptionTable& table, const Options& options) {
  using Takes = netgraft::Option::Takes;
  for (const auto& [name, values] : options.list()) {
    const std::string flag = "--" + name;
    const OptionTable::Row* row = table.find(flag);
    if (row == nullptr) throw UsageError(fmt::format("there is no option '{}' here", name));
    const Takes takes = row->option.takes;
    if (takes == Takes::Nothing && !values.empty())
      throw UsageError(fmt::format("the option '{}' takes no value", name));
    if ((takes == Takes::One || takes == Takes::Several) && values.empty())
      throw UsageError(fmt::format("the option '{}' needs a value", name));
    if (values.empty()) table.set(flag);
    for (const std::string& value : values) table.set(flag, value);
  }
}

Report convert(const Path& model, const Path& output, const Options& options) {
  return run_command(model_commands(), "convert", {model}, &output, options);
}

Report inspect(const Path& model, const Options& options) {
  return run_command(model_commands(), "inspect", {model}, nullptr, options);
}

Report run(const Path& model, const Options& options) {
  return run_command(model_commands(), "run", {model}, nullptr, options);
}

Report compare(const Path& model, const Path& other, const Options& options) {
  return run_command(model_commands(), "compare", other.empty() ? std::vector{model} : std::vector{model, other},
                     nullptr, options);
}

Report ops(const Options& options) { return run_command(model_commands(), "ops", {}, nullptr, options); }

Report surgeon(const std::string& edit, const std::vector<Path>& models, const Path& output, const Options& options) {
  return run_command(edit_commands(), edit, models, &output, options);
}

}  // namespace netgraft::api
