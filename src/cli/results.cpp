#include "cli/results.hpp"

#include <nlohmann/json.hpp>

#include "inspect/json.hpp"
#include "support/log.hpp"

namespace netgraft::cli {
namespace {

bool wants_json = false;

}  // namespace

void add_json_option(OptionTable& table) { table.flag("--json", "Print the result as JSON", wants_json); }

void print_report(const Report& report) {
  fmt::print("{}", wants_json ? report.json() + "\n" : report.text());
  // So that it keeps its place among the log's lines.
  std::fflush(stdout);
  // The process is about to end, so the result needn't be freed.
  static std::vector<std::shared_ptr<const void>> kept;
  kept.push_back(report.result);
  if (!report.passed) throw Mismatch();
}

void print_failure(std::string_view message, const std::exception& cause) {
  log::critical("{}", message);
  if (!wants_json) return;
  Json failure{{"error", message}};
  if (const auto* unsupported = dynamic_cast<const UnsupportedOperators*>(&cause))
    failure["unsupported"] = unsupported_json(unsupported->operators);
  fmt::println("{}", json_text(failure));
}

}  // namespace netgraft::cli
