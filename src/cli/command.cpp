#include "cli/command.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "cli/file_flags.hpp"
#include "support/error.hpp"
#include "support/output_transaction.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

constexpr int kMostValues = 100'000;

/// CLI11 can't have -w beside -wo, so flags of one dash and several letters are spelled out before it sees them.
std::map<std::pair<const CLI::App*, std::string>, std::string> abbreviations;

std::string long_name(const std::string& names) {
  const std::string from_first = names.substr(names.find("--"));
  return from_first.substr(0, from_first.find(','));
}

/// Returns the names and the help that CLI11 is to have.
std::pair<std::string, std::string> without_abbreviation(const CLI::App* app, const std::string& names,
                                                         const std::string& help) {
  const size_t comma = names.find(',');
  if (comma == std::string::npos || comma <= 2 || names.starts_with("--")) return {names, help};
  abbreviations[{app, names.substr(0, comma)}] = long_name(names);
  return {names.substr(comma + 1), fmt::format("({}) {}", names.substr(0, comma), help)};
}

/// Polygraphy takes any start of a long flag that fits only one.
std::string completed(const CLI::App& app, const std::string& argument) {
  const size_t end = std::min(argument.find('='), argument.size());
  if (const auto found = abbreviations.find({&app, argument.substr(0, end)}); found != abbreviations.end())
    return found->second + argument.substr(end);
  if (!argument.starts_with("--") || end == 2) return argument;
  const std::string start = argument.substr(2, end - 2);
  std::vector<std::string> fitting;
  for (const CLI::Option* option : app.get_options()) {
    if (option->check_lname(start)) return argument;
    if (option->get_group().empty()) continue;
    const auto& names = option->get_lnames();
    const auto found = std::ranges::find_if(names, [&](const std::string& name) { return name.starts_with(start); });
    if (found != names.end()) fitting.push_back("--" + *found);
  }
  if (fitting.empty()) throw UsageError(fmt::format("there is no flag --{}", start));
  if (fitting.size() > 1) throw UsageError(fmt::format("--{} could mean {}", start, quoted_list(fitting)));
  return fitting[0] + argument.substr(end);
}

/// After `--output=$UNSET`, CLI11 would take the next argument for the path.
void require_path_after_sign(const CLI::App& app, const std::string& argument) {
  if (!argument.starts_with("--") || argument.find('=') != argument.size() - 1) return;
  const std::string flag = argument.substr(0, argument.size() - 1);
  const CLI::Option* option = app.get_option_no_throw(flag);
  if (option != nullptr && names_a_path(option->get_option_text()))
    throw UsageError(fmt::format("{}: the path is empty", flag));
}

}  // namespace

bool Command::is_left_out(const std::string& names) const {
  return std::ranges::any_of(split(names, ','), [&](auto name) { return std::ranges::contains(left_out_, name); });
}

CLI::Option* Command::add(const std::string& names, const std::string& value_name, const std::string& help,
                          Handler take, bool may_be_bare) {
  if (is_left_out(names)) return nullptr;
  if (forwarded_ != nullptr) {
    take = [name = long_name(names), arguments = forwarded_](const std::string& value) {
      arguments->push_back(value.empty() ? name : name + "=" + value);
    };
  }
  if (names_a_path(value_name)) {
    take = [flag = names.starts_with('-') ? long_name(names) : names, value_name,
            use = std::move(take)](const std::string& value) {
      note_path(flag, value_name, value);
      use(value);
    };
  }
  const auto take_all = [names, may_be_bare, take = std::move(take)](const CLI::results_t& values) {
    // CLI11 marks the end of a list with an empty value, and stands in for a missing value as it does for a flag's.
    const size_t count = values.size() - (values.size() > 1 && values.back().empty() ? 1 : 0);
    try {
      for (size_t i = 0; i < count; ++i)
        take(may_be_bare && (values[i] == "{}" || values[i] == "true") ? "" : values[i]);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}: {}", split(names, ',').front(), error.what()));
    }
    return true;
  };
  const auto [spellings, text] = without_abbreviation(app_, names, help);
  // Without extra arguments CLI11 leaves "[1,2]" in one piece.
  CLI::Option* option =
      app_->add_option(spellings, CLI::callback_t(take_all), text)->allow_extra_args(false)->trigger_on_parse();
  return names.starts_with('-') ? option->group(group_) : option;
}

Command Command::subcommand(const std::string& name, const std::string& description, const std::string& examples) {
  app_->require_subcommand(1);
  return Command(*app_->add_subcommand(name, description)->footer(examples));
}

Command Command::forwarding_to(std::vector<std::string>& arguments, std::vector<std::string> left_out) const {
  Command copy = *this;
  copy.forwarded_ = &arguments;
  copy.left_out_ = std::move(left_out);
  return copy;
}

void Command::positional(const std::string& name, const std::string& help, Handler take) {
  add(name, "PATH", help, std::move(take))->required();
}

void Command::optional_positional(const std::string& name, const std::string& help, Handler take) {
  add(name, "PATH", help, std::move(take));
}

void Command::required(const std::string& names, const std::string& value_name, const std::string& help, Handler take) {
  add(names, value_name, help, std::move(take))->option_text(value_name)->required();
}

void Command::option(const std::string& names, const std::string& value_name, const std::string& help, Handler take) {
  if (CLI::Option* added = add(names, value_name, help, std::move(take))) added->option_text(value_name);
}

void Command::ignored_option(const std::string& names, const std::string& value_name, const std::string& help,
                             Handler take) {
  if (CLI::Option* added = add(names, "", help, std::move(take))) added->option_text(value_name);
}

void Command::hidden_option(const std::string& names, Handler take) { add(names, "", "", std::move(take))->group(""); }

void Command::optional_value(const std::string& names, const std::string& value_name, const std::string& help,
                             Handler take) {
  if (CLI::Option* added = add(names, value_name, help, std::move(take), true))
    added->expected(0, 1)->option_text("[" + value_name + "]");
}

void Command::optional_list(const std::string& names, const std::string& value_name, const std::string& help,
                            Handler take) {
  if (CLI::Option* added = add(names, value_name, help, std::move(take), true))
    added->expected(0, kMostValues)->allow_extra_args()->option_text("[" + value_name + "...]");
}

void Command::list(const std::string& names, const std::string& value_name, const std::string& help, Handler take) {
  if (CLI::Option* added = add(names, value_name, help, std::move(take)))
    added->type_size(1, kMostValues)->option_text(value_name + "...");
}

void Command::flag(const std::string& names, const std::string& help, std::function<void()> take) {
  if (is_left_out(names)) return;
  if (forwarded_ != nullptr) take = [name = long_name(names), arguments = forwarded_] { arguments->push_back(name); };
  const auto [spellings, text] = without_abbreviation(app_, names, help);
  app_->add_flag_callback(spellings, std::move(take), text)->trigger_on_parse()->group(group_);
}

Command::Outline Command::outline() const {
  Outline result{app_->get_name(), app_->get_description()};
  for (const CLI::Option* option : app_->get_options()) {
    if (option->get_group().empty()) continue;
    for (const std::string& name : option->get_snames())
      result.flags.emplace_back("-" + name, option->get_description());
    for (const std::string& name : option->get_lnames())
      result.flags.emplace_back("--" + name, option->get_description());
  }
  for (CLI::App* inner : app_->get_subcommands({})) result.subcommands.push_back(Command(*inner).outline());
  return result;
}

void Command::version_flag(const std::string& text) { app_->set_version_flag("-v,--version", text); }

void Command::on_run(std::function<void()> run) {
  app_->callback([run = std::move(run)] {
    plan_noted_paths();
    run();
    commit_outputs();
  });
}

void Command::keep(std::shared_ptr<void> object) {
  static std::vector<std::shared_ptr<void>> kept;
  kept.push_back(std::move(object));
}

void run_command_line(std::vector<std::string> arguments, const std::function<void(Command&)>& declare) {
  CLI::App app("Converts and edits neural-network models, with no framework installed.", "netgraft");

  app.get_formatter()->column_width(36);
  app.get_formatter()->enable_footer_formatting(false);
  Command program(app);
  program.version_flag("netgraft " NETGRAFT_VERSION);
  declare(program);
  // Subcommands would inherit it.
  app.footer(
      "Examples:\n"
      "  netgraft convert saved_model -o model.onnx --check\n"
      "  netgraft inspect model.pt\n"
      "  netgraft compat paddle2onnx --model_dir inference --save_file model.onnx\n"
      "`netgraft COMMAND --help` lists a command's flags.");

  const CLI::App* command = &app;
  std::string usage = "netgraft";
  try {
    for (std::string& argument : arguments) {
      if (argument == "--") break;
      argument = completed(*command, argument);
      require_path_after_sign(*command, argument);
      if (const CLI::App* inner = command->get_subcommand_no_throw(argument)) {
        command = inner;
        usage += " " + argument;
      } else if (command->get_require_subcommand_min() > 0 && !argument.starts_with('-')) {
        throw UsageError(fmt::format("there is no command '{}'", argument));
      }
    }
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see `{} --help`", error.what(), usage));
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}; see `{} --help`", error.what(), usage));
  }
}

}  // namespace netgraft::cli
