#include "support/log.hpp"

#include <fmt/chrono.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <mutex>

#include "platform/error.hpp"
#include "platform/system.hpp"
#include "support/muted.hpp"
#include "support/text.hpp"

namespace netgraft::log {
namespace {

struct State {
  Settings settings;
  int mutes = 0;
  std::ofstream file;
  std::mutex mutex;
  bool terminal = error_is_terminal();
  bool status_shown = false;
};

State& state() {
  static State instance;
  return instance;
}

struct Style {
  char letter;
  const char* color;
};
constexpr std::array<Style, 10> kStyles = {{
    {'U', "90"},
    {'S', "90"},
    {'X', "35"},
    {'V', "95"},
    {'I', "0"},
    {'I', "96"},
    {'I', "92"},
    {'W', "93"},
    {'E', "91"},
    {'!', "91"},
}};

std::string_view source_path(const std::source_location& where) {
  const std::string_view path = where.file_name();
  const size_t root = path.rfind("src/");
  return root == std::string_view::npos ? path : path.substr(root + 4);
}

void clear_status() {
  if (std::exchange(state().status_shown, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace

void configure(Settings settings) {
  if (!settings.file.empty() && !state().file.is_open()) {
    state().file.open(settings.file);
    require(state().file.is_open(), "cannot write the log file {}", settings.file);
  }
  state().settings = std::move(settings);
}

Muted::Muted() { ++state().mutes; }
Muted::~Muted() { --state().mutes; }

bool enabled(Level level, const std::source_location& where) {
  if (state().mutes > 0 && level < Level::Error) return false;
  Level threshold = state().settings.level;
  size_t longest = 0;
  for (const auto& [path, path_level] : state().settings.path_levels) {
    if (path.size() < longest || !source_path(where).starts_with(path)) continue;
    longest = path.size();
    threshold = path_level;
  }
  return level >= threshold;
}

void write(Level level, std::string_view text, const std::source_location& where) {
  const Settings& settings = state().settings;
  const Style& style = kStyles.at(std::to_underlying(level));
  std::string line = fmt::format("[{}] ", style.letter);
  if (settings.timestamps) {
    line +=
        fmt::format("[{:%FT%TZ}] ", std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now()));
  }
  if (settings.line_info) line += fmt::format("[{}:{}] ", source_path(where), where.line());
  line += printable(text);

  const std::scoped_lock lock(state().mutex);
  if (state().file.is_open()) {
    state().file << line << '\n' << std::flush;
    if (level < Level::Error) return;
  }
  clear_status();
  if (settings.colors && state().terminal) line = fmt::format("\033[{}m{}\033[0m", style.color, line);
  std::fputs((line + '\n').c_str(), stderr);
}

bool shows_status() { return state().terminal && state().settings.level <= Level::Info; }

void show_status(std::string_view text) {
  const std::scoped_lock lock(state().mutex);
  clear_status();
  if (text.empty() || !shows_status()) return;
  std::fputs(printable(text).c_str(), stderr);
  state().status_shown = true;
}

}  // namespace netgraft::log
