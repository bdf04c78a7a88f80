#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace netgraft::log {

/// Polygraphy's levels, in its order.
enum class Level : uint8_t {
  UltraVerbose,
  SuperVerbose,
  ExtraVerbose,
  Verbose,
  Info,
  Start,
  Finish,
  Warning,
  Error,
  Critical,
};

struct Settings {
  Level level = Level::Info;
  /// Levels for parts of the source tree, such as "passes". The longest matching path wins.
  std::vector<std::pair<std::string, Level>> path_levels;
  bool timestamps = false;
  bool line_info = false;
  bool colors = true;
  /// Replaces standard error, except that errors go to both.
  std::string file;
};

void configure(Settings settings);
bool enabled(Level level, const std::source_location& where = std::source_location::current());
void write(Level level, std::string_view text, const std::source_location& where = std::source_location::current());

/// A format string that knows where it stands in the source.
template <typename... Args>
struct Located {
  template <typename Text>
  consteval Located(const Text& format, std::source_location location = std::source_location::current())
      : text(format), where(location) {}
  fmt::format_string<const Args&...> text;
  std::source_location where;
};

template <Level level>
struct Channel {
  template <typename... Args>
  void operator()(const Located<std::type_identity_t<Args>...>& format, const Args&... args) const {
    if (!enabled(level, format.where)) return;
    write(level, fmt::vformat(format.text.get(), fmt::make_format_args(args...)), format.where);
  }
};

inline constexpr Channel<Level::ExtraVerbose> trace;
inline constexpr Channel<Level::Verbose> verbose;
inline constexpr Channel<Level::Info> info;
inline constexpr Channel<Level::Start> start;
inline constexpr Channel<Level::Finish> finish;
inline constexpr Channel<Level::Warning> warning;
inline constexpr Channel<Level::Critical> critical;

/// Shows `text` on a line that the next message overwrites, if standard error is a terminal. Empty text clears it.
void show_status(std::string_view text);
bool shows_status();

}  // namespace netgraft::log
