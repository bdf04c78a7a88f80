// Each command as a request in and a report out, for the command line and the library alike.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "support/options.hpp"

namespace netgraft {

/// What a command found. Each form is made only if it is asked for.
struct Report {
  /// For people. It ends in a line feed, unless it is empty.
  std::function<std::string()> text;
  std::function<std::string()> json;
  /// False if values were compared, and differ.
  bool passed = true;
  /// A result in memory. Freeing a large one takes a tenth of the run, which a program that is about to end can skip.
  std::shared_ptr<const void> result;
};
Report report_of(std::string text, std::string json, bool passed = true);

/// A request, and the options that fill it in.
struct Job {
  OptionTable options;
  std::function<Report(const OptionTable&)> work;

  /// Plans the files that the options name, and does the work. It needs an OutputTransaction.
  Report run() const;
};

/// There must be an add_options() for the request.
template <typename Request>
Job job_of(Report (*work)(const Request&)) {
  const auto request = std::make_shared<Request>();
  Job job{.work = [request, work](const OptionTable&) { return work(*request); }};
  add_options(job.options, *request);
  return job;
}

struct CommandInfo {
  std::string_view name;
  std::string_view description;
  /// Command lines, from after the command's name.
  std::vector<std::string> examples;
  Job (*make_job)();
};
/// convert, inspect, run, compare and ops.
std::vector<CommandInfo> model_commands();
/// Those of `surgeon`.
std::vector<CommandInfo> edit_commands();

}  // namespace netgraft
