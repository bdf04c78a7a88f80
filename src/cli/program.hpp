#pragma once

namespace netgraft::cli {

/// The whole of a main(). It ends the process.
[[noreturn]] void run_program(int argc, char** argv);

}  // namespace netgraft::cli
