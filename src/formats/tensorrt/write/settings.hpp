// The flags that go to TensorRT's parser and builder. One table declares them, applies them and spells them for
// trtexec.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "formats/tensorrt/write/release.hpp"
#include "ir/tensor.hpp"
#include "support/options.hpp"

namespace netgraft::tensorrt {

struct Setting {
  /// The first is the one for messages.
  std::string_view flags;
  Option::Takes takes;
  std::string_view value_name;
  /// A method of Settings in python/netgraft/workers/build_engine.py, and its first argument.
  std::string_view action;
  std::string_view target;
  /// {} stands for the values, with commas between them. Empty if trtexec has no such flag.
  std::string_view trtexec;
  std::string_view help;
  /// The versions whose trtexec has the flag.
  Version since = kOldestClassic;
  Version until = kNoVersion;
};

std::span<const Setting> settings();

struct Choice {
  const Setting* setting;
  Strings values;

  std::string_view flag() const { return setting->flags.substr(0, setting->flags.find(',')); }
};

}  // namespace netgraft::tensorrt
