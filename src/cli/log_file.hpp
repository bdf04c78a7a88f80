// --log-file, which is written before all of the command's inputs are known.
#pragma once

#include "platform/file_range.hpp"

namespace netgraft::cli {

/// Returns where to log. That is `file` itself, unless it holds something other than a log: it might then turn out to
/// be a model's weights, so the log waits in a scratch file.
Path open_log_file(const Path& file);
/// Puts a log that has waited in place, if the command got through its work. Otherwise it goes to standard error.
void close_log_file(bool has_finished);

}  // namespace netgraft::cli
