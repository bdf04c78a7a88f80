#include "cli/banner.hpp"

#include <fmt/ranges.h>

#include <chrono>
#include <optional>
#include <span>

#include "support/log.hpp"

namespace netgraft::cli {
namespace {

std::span<char*> arguments;
std::optional<std::chrono::steady_clock::time_point> opened;

std::string command_line() { return fmt::to_string(fmt::join(arguments, " ")); }

}  // namespace

void remember_command_line(int argc, char** argv) { arguments = {argv, argv + argc}; }

void open_banner() {
  opened = std::chrono::steady_clock::now();
  log::start("RUNNING | Command: {}", command_line());
}

void close_banner(bool passed) {
  if (!opened) return;
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - *opened;
  const log::Level level = passed ? log::Level::Finish : log::Level::Error;
  if (!log::enabled(level)) return;
  log::write(level, fmt::format("{} | Runtime: {:.3f}s | Command: {}", passed ? "PASSED" : "FAILED", elapsed.count(),
                                command_line()));
}

}  // namespace netgraft::cli
