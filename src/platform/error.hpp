#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace netgraft {

/// A model that is broken or can't be converted. The message is for the user; the exit status is 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A command line that makes no sense whatever the model. The exit status is 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A library of netgraft's own that can't be loaded. Unlike an Error, no pass may work around it.
class InstallationError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> text, const Args&... args) {
  throw Error(fmt::vformat(text.get(), fmt::make_format_args(args...)));
}

template <typename... Args>
void require(bool condition, fmt::format_string<const Args&...> text, const Args&... args) {
  if (!condition) throw Error(fmt::vformat(text.get(), fmt::make_format_args(args...)));
}

/// Runs `work`, and puts `describe()` in front of the message of any Error that it throws.
template <typename Describe, typename Work>
decltype(auto) in_context(const Describe& describe, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", describe(), error.what());
  }
}

/// For netgraft's own invariants: a failure is our bug, never the model's.
inline void ensure(bool condition, const char* invariant) {
  if (!condition) throw std::logic_error(invariant);
}

}  // namespace netgraft
