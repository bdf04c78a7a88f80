// Options as rows of data. The flags, the options of the C++ and Python libraries and the manual's page of flags all
// come from them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace netgraft {

struct Option {
  enum class Takes : uint8_t { Nothing, One, OneOrNone, Several, AnyNumber };
  /// What the command does with the file that a value names.
  enum class Role : uint8_t {
    Input,
    Model,
    Samples,  ///< A folder stands for the files of input data in it.
    Ignored,
    Result,
    Output,
    Cache,  ///< It is read or written.
    Repro,
  };

  /// Such as "-o,-out,--output". A positional argument has no dash.
  std::string flags;
  Takes takes = Takes::Nothing;
  /// It says the type too: N is an integer, X a real, a|b a choice, and FILE, FOLDER and the like a path.
  std::string value_name;
  /// Empty hides the option.
  std::string help;
  Role role = Role::Input;
  /// The option that may write to this one's input.
  std::string updated_by;
  bool is_required = false;

  /// The first long flag, by which its values are kept.
  std::string name() const;
  bool is_positional() const { return !flags.starts_with('-'); }
  bool is_called(std::string_view flag) const;
  bool names_a_path() const;
  /// Empty unless the value is a choice.
  std::vector<std::string> choices() const;
};
using OptionRows = std::vector<Option>;

/// Gets one value. It is empty for a switch, and where an optional value is left out.
using OptionHandler = std::function<void(const std::string&)>;

/// What was given for some options, in order.
class OptionValues {
 public:
  void add(std::string name, std::string value = "") { entries_.emplace_back(std::move(name), std::move(value)); }
  void erase(std::string_view name);

  bool empty() const { return entries_.empty(); }
  bool has(std::string_view name) const { return last(name).has_value(); }
  std::optional<std::string> last(std::string_view name) const;
  /// A UsageError from `take` gets the option's name.
  void for_each(std::string_view name, const OptionHandler& take) const;
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<std::pair<std::string, std::string>> entries_;
};

/// The options of one command, each with what takes its values. Whatever the handlers write to must outlive it.
class OptionTable {
 public:
  struct Row {
    Option option;
    std::string group;
    OptionHandler take;
    std::vector<std::string> given;
  };

  /// The heading for the rows that are added next.
  void group(std::string title) { group_ = std::move(title); }
  /// The result is valid until the next row is added.
  Option& add(Option option, OptionHandler take);
  /// Their values are only collected.
  void add(const OptionRows& options, OptionValues& values);
  void add(const OptionTable& other, OptionValues& values);

  Option& positional(std::string name, std::string help, OptionHandler take);
  Option& option(std::string flags, std::string value_name, std::string help, OptionHandler take);
  Option& required(std::string flags, std::string value_name, std::string help, OptionHandler take);
  Option& list(std::string flags, std::string value_name, std::string help, OptionHandler take);
  void flag(std::string flags, std::string help, std::function<void()> take);
  void flag(std::string flags, std::string help, bool& target);
  void erase(std::string_view flag);

  /// Throws UsageError for an unknown flag, or a value that doesn't suit it.
  void set(std::string_view flag, const std::string& value = "");
  /// Null if there is none.
  const Row* find(std::string_view flag) const;
  const std::vector<Row>& rows() const { return rows_; }

 private:
  std::vector<Row> rows_;
  std::string group_ = "Options";
};

template <typename Target>
OptionHandler store_in(Target& target) {
  return [&target](const std::string& value) { target = value; };
}

inline OptionHandler append_to(std::vector<std::string>& target) {
  return [&target](const std::string& value) { target.push_back(value); };
}

}  // namespace netgraft
