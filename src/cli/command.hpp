// Declares commands and flags. CLI11 does the parsing, behind this header because it is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace netgraft::cli {

/// `names` is a comma-separated list such as "-o,-out,--output". Targets must outlive the parse; see state().
/// A handler that throws UsageError gets its flag named in the message. Positionals, and values that are called FILE,
/// FOLDER or the like, are paths: see file_flags.hpp.
class Command {
 public:
  using Handler = std::function<void(const std::string&)>;

  explicit Command(CLI::App& app) : app_(&app) {}

  Command subcommand(const std::string& name, const std::string& description, const std::string& examples = "");
  /// The heading in --help for the flags that are declared next.
  void group(std::string title) { group_ = std::move(title); }

  /// The same command, but what is declared through the result only adds itself to `arguments` when it is given, for
  /// another command to take. Flags that have one of the names in `left_out` aren't declared.
  Command forwarding_to(std::vector<std::string>& arguments, std::vector<std::string> left_out = {}) const;

  /// These two are required.
  void positional(const std::string& name, const std::string& help, Handler take);
  void required(const std::string& names, const std::string& value_name, const std::string& help, Handler take);

  void optional_positional(const std::string& name, const std::string& help, Handler take);
  void option(const std::string& names, const std::string& value_name, const std::string& help, Handler take);
  /// Its value is thrown away, even if that is a path.
  void ignored_option(const std::string& names, const std::string& value_name, const std::string& help, Handler take);
  /// For the Python package, and not in --help.
  void hidden_option(const std::string& names, Handler take);
  /// The value may be left out, and is then empty.
  void optional_value(const std::string& names, const std::string& value_name, const std::string& help, Handler take);
  /// Values are separated by spaces, and `take` gets each in turn.
  void list(const std::string& names, const std::string& value_name, const std::string& help, Handler take);
  /// The same, but with no values `take` gets an empty one.
  void optional_list(const std::string& names, const std::string& value_name, const std::string& help, Handler take);
  /// `take` is called each time that the flag is given.
  void flag(const std::string& names, const std::string& help, std::function<void()> take);
  void flag(const std::string& names, const std::string& help, bool& target) {
    flag(names, help, [&target] { target = true; });
  }

  /// -v and --version, which print `text` and end the program.
  void version_flag(const std::string& text);

  /// What the command does, once all its flags are taken. It reports failure by throwing, and otherwise its files
  /// are committed.
  void on_run(std::function<void()> run);

  /// An object for flags to write to, which lives as long as the program.
  template <typename State>
  State& state() {
    auto kept = std::make_shared<State>();
    keep(kept);
    return *kept;
  }

  /// For shells to complete: this command and all below it.
  struct Outline {
    std::string name;
    std::string description;
    /// Each name, with its help.
    std::vector<std::pair<std::string, std::string>> flags;
    std::vector<Outline> subcommands;
  };
  Outline outline() const;

 private:
  void keep(std::shared_ptr<void> object);
  /// Null if it is left out.
  CLI::Option* add(const std::string& names, const std::string& value_name, const std::string& help, Handler take,
                   bool may_be_bare = false);
  bool is_left_out(const std::string& names) const;

  CLI::App* app_;
  std::string group_ = "Options";
  std::vector<std::string>* forwarded_ = nullptr;
  std::vector<std::string> left_out_;
};

template <typename Target>
Command::Handler store_in(Target& target) {
  return [&target](const std::string& value) { target = value; };
}

inline Command::Handler append_to(std::vector<std::string>& target) {
  return [&target](const std::string& value) { target.push_back(value); };
}

/// Parses the arguments with the commands that `declare` adds, and runs one. Throws UsageError if they make no sense.
void run_command_line(std::vector<std::string> arguments, const std::function<void(Command&)>& declare);

}  // namespace netgraft::cli
