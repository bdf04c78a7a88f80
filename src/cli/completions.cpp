#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/commands.hpp"
#include "inspect/json.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

using Outline = Command::Outline;

/// Calls `visit` with each command, and the words that lead to it.
void walk(const Outline& command, const std::string& path, const auto& visit) {
  visit(command, path);
  for (const Outline& inner : command.subcommands) walk(inner, path + " " + inner.name, visit);
}

std::string for_bash(const Outline& program) {
  std::string cases;
  walk(program, "netgraft", [&](const Outline& command, const std::string& path) {
    cases += fmt::format("      '{}') commands='{}' flags='{}' ;;\n", path,
                         fmt::join(command.subcommands | std::views::transform(&Outline::name), " "),
                         fmt::join(std::views::keys(command.flags), " "));
  });
  return fmt::format(R"(_netgraft() {{
  local words=netgraft commands flags index=1 current=${{COMP_WORDS[COMP_CWORD]}}
  while true; do
    case $words in
{}    esac
    [[ $index -lt $COMP_CWORD && " $commands " == *" ${{COMP_WORDS[index]}} "* ]] || break
    words="$words ${{COMP_WORDS[index]}}" index=$((index + 1))
  done
  [[ $current == -* ]] && commands=$flags
  COMPREPLY=($(compgen -W "$commands" -- "$current"))
}}
complete -o default -F _netgraft netgraft
)",
                     cases);
}

std::string quoted_for_fish(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) quoted += fmt::format("{}{}", letter == '\'' || letter == '\\' ? "\\" : "", letter);
  return quoted + "'";
}

std::string for_fish(const Outline& program) {
  std::string lines =
      "function __netgraft_matches\n"
      "  string match -qr -- $argv[1] (string join ' ' -- '' (commandline -opc)[2..-1] '')\n"
      "end\n";
  walk(program, "", [&](const Outline& command, const std::string& path) {
    const std::string start = fmt::format("complete -c netgraft -n '__netgraft_matches \"^{} {}\"'", path,
                                          command.subcommands.empty() ? "" : "\\$");
    for (const Outline& inner : command.subcommands)
      lines += fmt::format("{} -f -a {} -d {}\n", start, inner.name, quoted_for_fish(inner.description));
    for (const auto& [name, help] : command.flags) {
      const bool is_long = name.starts_with("--");
      lines += fmt::format("{} -{} {} -d {}\n", start, is_long ? 'l' : 's', name.substr(is_long ? 2 : 1),
                           quoted_for_fish(help));
    }
  });
  return lines;
}

Json option_json(const OptionTable::Row& row) {
  constexpr std::array kCounts{"nothing", "one", "one or none", "several", "any number"};
  const Option& option = row.option;
  return {{"flags", split(option.flags, ',')},
          {"takes", kCounts.at(std::to_underlying(option.takes))},
          {"value", option.value_name},
          {"is_path", option.names_a_path()},
          {"is_required", option.is_required},
          {"group", row.group},
          {"help", option.help}};
}

std::string for_programs(const Outline& program) {
  Json commands = Json::object();
  walk(program, "netgraft", [&](const Outline& command, const std::string& path) {
    if (command.options == nullptr) return;
    Json& options = commands[path] = Json::array();
    for (const OptionTable::Row& row : command.options->rows()) {
      if (!row.option.help.empty()) options.push_back(option_json(row));
    }
  });
  return json_text(commands) + "\n";
}

}  // namespace

void declare_completions(Command& program) {
  Command command = program.subcommand("completions", "Print a script that makes a shell complete commands and flags",
                                       "Examples:\n"
                                       "  source <(netgraft completions bash)\n"
                                       "  netgraft completions fish > ~/.config/fish/completions/netgraft.fish");
  auto& shell = command.state<std::string>();
  auto& options = command.state<OptionTable>();
  options.required("SHELL", "bash|zsh|fish|json", "bash, zsh or fish, or json for a table of all options",
                   store_in(shell));
  command.define(options, [program, &shell] {
    if (shell == "json") return fmt::print("{}", for_programs(program.outline()));
    if (shell == "zsh") fmt::println("autoload -Uz bashcompinit && bashcompinit");
    fmt::print("{}", (shell == "fish" ? for_fish : for_bash)(program.outline()));
  });
}

}  // namespace netgraft::cli
