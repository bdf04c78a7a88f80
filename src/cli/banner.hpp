// Polygraphy's RUNNING line, and the PASSED or FAILED that answers it.
#pragma once

namespace netgraft::cli {

void remember_command_line(int argc, char** argv);
void open_banner();
/// Does nothing unless one was opened.
void close_banner(bool passed);

}  // namespace netgraft::cli
