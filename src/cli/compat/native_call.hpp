// What the old command lines share.
#pragma once

#include <string>
#include <string_view>

#include "cli/commands.hpp"
#include "driver/convert.hpp"

namespace netgraft::cli {

/// A conversion in the making. Its request is filled in directly, or through the native options.
class Conversion {
 public:
  Conversion(const Path& model, const Path& output, std::string_view target);
  Conversion(const Conversion&) = delete;
  Conversion& operator=(const Conversion&) = delete;

  ConvertRequest request;

  void set(std::string_view flag, const std::string& value = "") { options_.set(flag, value); }
  void set(const OptionValues& values);
  /// Reads the model, once. Its path, its format's options and the tensors that are named must be in the request.
  const OpenSource& source();
  /// Those that must be fed.
  NamedTypes inputs();
  void run();

 private:
  OptionTable options_;
  OpenSource source_;
};

/// Runs one of the driver's commands with these options, and prints its report.
void run_job(Job job, const OptionValues& values);

/// An old command: its flags, and what they write to.
template <typename State>
struct OldCommand {
  OptionTable table;
  Logging logging;
  State state;
};

/// Tells the user that a flag has no effect.
void not_needed(std::string_view flag, std::string_view reason);
[[noreturn]] void refuse(std::string_view flag, std::string_view reason);
/// Add flags that only do one of those two. An empty `value_name` makes a switch.
void add_not_needed(OptionTable& table, const std::string& names, const std::string& value_name,
                    const std::string& reason);
void add_refused(OptionTable& table, const std::string& names, const std::string& value_name,
                 const std::string& reason);
/// For the Python package, which passes its mappers on.
void add_mappers_option(OptionTable& table, OptionValues& native);
void add_version_flag(Command& command, const std::string& tool);

}  // namespace netgraft::cli
