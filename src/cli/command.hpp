// Turns tables of options into commands and flags. CLI11 does the parsing, behind this header because it is slow to
// compile.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/options.hpp"

namespace CLI {
class App;
}  // namespace CLI

namespace netgraft::cli {

class Command {
 public:
  explicit Command(CLI::App& app) : app_(&app) {}

  Command subcommand(std::string_view name, std::string_view description, const std::string& examples = "");
  /// Lets any start of a long flag stand for it, here and in the commands below, as Polygraphy does.
  void allow_abbreviations();
  /// -v and --version, which print `text` and end the program.
  void version_flag(const std::string& text);

  /// Gives the command its flags, and what it does once they are all taken. `run` reports failure by throwing, and
  /// otherwise its files are committed. The options must outlive the parse; see state().
  void define(OptionTable& options, std::function<void()> run);

  /// An object for flags to write to, which lives as long as the program.
  template <typename State>
  State& state() {
    auto kept = std::make_shared<State>();
    keep(kept);
    return *kept;
  }

  /// This command and all below it.
  struct Outline {
    std::string name;
    std::string description;
    /// Each name, with its help.
    std::vector<std::pair<std::string, std::string>> flags;
    /// Null unless it is defined.
    const OptionTable* options;
    std::vector<Outline> subcommands;
  };
  Outline outline() const;

 private:
  void keep(std::shared_ptr<void> object);
  void declare(OptionTable& options, const OptionTable::Row& row);

  CLI::App* app_;
};

/// Parses the arguments with the commands that `declare` adds, and runs one. Throws UsageError if they make no sense.
void run_command_line(std::vector<std::string> arguments, const std::function<void(Command&)>& declare);

}  // namespace netgraft::cli
