// Polygraphy's flags for logging.
#pragma once

#include "support/log.hpp"
#include "support/options.hpp"

namespace netgraft::cli {

struct Logging {
  log::Settings settings;
  int louder = 0;
  bool silent = false;
};

void add_logging_options(OptionTable& table, Logging& logging);
void start_logging(Logging logging);
/// Logs it once logging is set up.
void notify_later(std::string notice);

}  // namespace netgraft::cli
