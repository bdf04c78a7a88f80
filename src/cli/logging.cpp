#include "cli/logging.hpp"

#include <algorithm>

#include "cli/log_file.hpp"
#include "support/option_syntax.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

bool has_started = false;
std::vector<std::string> notices;

log::Level parse_level(std::string_view text) {
  const std::vector<std::string> names = {"ultra_verbose", "super_verbose", "extra_verbose", "verbose", "info",
                                          "start",         "finish",        "warning",       "error",   "critical"};
  return static_cast<log::Level>(std::ranges::find(names, parse_choice(text, names)) - names.begin());
}

}  // namespace

void add_logging_options(OptionTable& table, Logging& logging) {
  log::Settings& settings = logging.settings;
  table.group("Logging");
  table.flag("-v,--verbose", "Log more; may be repeated", [&] { ++logging.louder; });
  table.flag("-q,--quiet", "Log less; may be repeated", [&] { --logging.louder; });
  table.list("--verbosity", "[PATH:]LEVEL", "The level by name, overall or for a folder of the source", [&](Text text) {
    const size_t colon = text.rfind(':');
    if (colon == std::string::npos) {
      settings.level = parse_level(text);
    } else {
      settings.path_levels.emplace_back(text.substr(0, colon), parse_level(text.substr(colon + 1)));
    }
  });
  table.flag("--silent", "Log nothing but failure", logging.silent);
  table.list("--log-format", "timestamp|line-info|no-colors", "Any of these", [&](Text format) {
    if (format == "timestamp") settings.timestamps = true;
    if (format == "line-info") settings.line_info = true;
    if (format == "no-colors") settings.colors = false;
  });
  table.option("--log-file", "FILE", "Log to a file instead of standard error", store_in(settings.file)).role =
      Option::Role::Output;
}

void start_logging(Logging logging) {
  const auto level = [](log::Level named) { return int{std::to_underlying(named)}; };
  if (logging.louder != 0) {
    logging.settings.level =
        static_cast<log::Level>(std::clamp(level(log::Level::Info) - logging.louder, 0, level(log::Level::Critical)));
  }
  if (logging.silent) logging.settings.level = log::Level::Critical;
  if (!logging.settings.file.empty()) logging.settings.file = open_log_file(logging.settings.file);
  log::configure(std::move(logging.settings));
  has_started = true;
  for (const std::string& notice : std::exchange(notices, {})) log::info("{}", notice);
}

void notify_later(std::string notice) {
  if (has_started) return log::info("{}", notice);
  notices.push_back(std::move(notice));
}

}  // namespace netgraft::cli
