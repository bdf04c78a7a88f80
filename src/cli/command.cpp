#include "cli/command.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>
#include <set>

#include "cli/help.hpp"
#include "platform/error.hpp"
#include "platform/output_transaction.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

using Takes = Option::Takes;

std::map<const CLI::App*, const OptionTable*> tables;
std::set<const CLI::App*> abbreviating;

/// CLI11 can't have -w beside -wo, so flags of one dash and several letters are spelled out before it sees them.
std::string_view long_short_flag(const Option& option) {
  const std::string_view first = split(option.flags, ',').front();
  return first.size() > 2 && first.starts_with('-') && !first.starts_with("--") ? first : "";
}

std::string spelled_out(const CLI::App& app, const std::string& argument, bool may_abbreviate) {
  const size_t end = std::min(argument.find('='), argument.size());
  const std::string flag = argument.substr(0, end);
  const OptionTable::Row* row = tables.contains(&app) ? tables.at(&app)->find(flag) : nullptr;
  if (row != nullptr && !row->option.is_positional()) {
    // After `--output=$UNSET`, CLI11 would take the next argument for the path.
    if (end + 1 == argument.size() && row->option.names_a_path())
      throw UsageError(fmt::format("{}: the path is empty", flag));
    return long_short_flag(row->option) == flag ? row->option.name() + argument.substr(end) : argument;
  }
  if (!flag.starts_with("--") || end == 2) return argument;
  std::vector<std::string> fitting;
  for (const CLI::Option* option : app.get_options()) {
    if (option->check_lname(flag.substr(2))) return argument;
    if (option->get_group().empty()) continue;
    const auto& names = option->get_lnames();
    const auto found =
        std::ranges::find_if(names, [&](const std::string& name) { return name.starts_with(flag.substr(2)); });
    if (found != names.end()) fitting.push_back("--" + *found);
  }
  if (fitting.empty()) throw UsageError(fmt::format("there is no flag {}", flag));
  if (!may_abbreviate)
    throw UsageError(fmt::format("there is no flag {}; write it out, as in {}", flag, quoted_list(fitting)));
  if (fitting.size() > 1) throw UsageError(fmt::format("{} could mean {}", flag, quoted_list(fitting)));
  return spelled_out(app, fitting[0] + argument.substr(end), false);
}

void set_value_count(CLI::Option& added, const Option& option) {
  constexpr int kMostValues = 100'000;
  const std::string& value = option.value_name;
  if (option.takes == Takes::One) added.option_text(value);
  if (option.takes == Takes::OneOrNone) added.expected(0, 1)->option_text("[" + value + "]");
  if (option.takes == Takes::Several) added.type_size(1, kMostValues)->option_text(value + "...");
  if (option.takes == Takes::AnyNumber)
    added.expected(0, kMostValues)->allow_extra_args()->option_text("[" + value + "...]");
}

/// Prints the common flags of a command, or those of a topic.
void print_help(CLI::App& command, const std::string& usage, const std::string& topic) {
  const OptionTable& options = *tables.at(&command);
  require_topic(options, topic);
  for (const OptionTable::Row& row : options.rows()) {
    if (row.option.is_positional() || row.option.help.empty()) continue;
    CLI::Option& option = *command.get_option(row.option.name());
    if (!is_shown_under(row, topic)) {
      option.group("");
    } else if (topic.empty()) {
      option.group("Common flags");
    }
  }
  command.get_help_ptr()->group("");
  command.footer(topic.empty() ? command.get_footer() + "\n\n" + topics_text(options, usage) : "");
  fmt::print("{}", command.help("netgraft"));
}

}  // namespace

Command Command::subcommand(std::string_view name, std::string_view description, const std::string& examples) {
  app_->require_subcommand(1);
  return Command(*app_->add_subcommand(std::string(name), std::string(description))->footer(examples));
}

void Command::allow_abbreviations() { abbreviating.insert(app_); }

void Command::declare(OptionTable& options, const OptionTable::Row& row) {
  const Option& option = row.option;
  const std::string_view hidden_flag = long_short_flag(option);
  const std::string flags = hidden_flag.empty() ? option.flags : option.flags.substr(hidden_flag.size() + 1);
  const std::string help = hidden_flag.empty() ? option.help : fmt::format("({}) {}", hidden_flag, option.help);
  const std::string group = option.help.empty() ? "" : row.group;
  if (option.takes == Takes::Nothing) {
    app_->add_flag_callback(
            flags, [&options, name = option.name()] { options.set(name); }, help)
        ->trigger_on_parse()
        ->group(group);
    return;
  }
  const bool may_be_bare = option.takes == Takes::OneOrNone || option.takes == Takes::AnyNumber;
  const auto take_all = [&options, name = option.name(), may_be_bare](const CLI::results_t& values) {
    // CLI11 marks the end of a list with an empty value, and stands in for a missing value as it does for a flag's.
    const size_t count = values.size() - (values.size() > 1 && values.back().empty() ? 1 : 0);
    for (size_t i = 0; i < count; ++i)
      options.set(name, may_be_bare && (values[i] == "{}" || values[i] == "true") ? "" : values[i]);
    return true;
  };
  // Without extra arguments CLI11 leaves "[1,2]" in one piece.
  CLI::Option& added =
      *app_->add_option(flags, CLI::callback_t(take_all), help)->allow_extra_args(false)->trigger_on_parse();
  added.required(option.is_required);
  if (!option.is_positional()) set_value_count(*added.group(group), option);
}

void Command::define(OptionTable& options, std::function<void()> run) {
  tables[app_] = &options;
  for (const OptionTable::Row& row : options.rows()) declare(options, row);
  app_->callback([run = std::move(run)] {
    run();
    commit_outputs();
  });
}

Command::Outline Command::outline() const {
  Outline result{app_->get_name(), app_->get_description(), {}, tables.contains(app_) ? tables.at(app_) : nullptr};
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
      "  netgraft inspect model.pt2 --report model.html\n"
      "`netgraft COMMAND --help` lists a command's flags.");

  if (arguments.empty()) {
    fmt::print("{}", app.help());
    throw UsageError("give a command");
  }
  CLI::App* command = &app;
  std::string usage = "netgraft";
  bool may_abbreviate = false;
  try {
    for (std::string& argument : arguments) {
      if (argument == "--") break;
      const bool is_own = command->get_parent() == &app && tables.contains(command);
      if ((argument == "--help" || argument == "-h") && is_own && has_topics(*tables.at(command))) {
        const bool has_topic = &argument == &arguments[1] && arguments.size() == 3;
        return print_help(*command, usage, has_topic ? lowercase(arguments[2]) : "");
      }
      may_abbreviate = may_abbreviate || abbreviating.contains(command);
      argument = spelled_out(*command, argument, may_abbreviate);
      if (CLI::App* inner = command->get_subcommand_no_throw(argument)) {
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
