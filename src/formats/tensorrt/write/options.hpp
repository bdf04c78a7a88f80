// The flags of TensorRT's targets.
#pragma once

#include <optional>

#include "backend/target.hpp"
#include "formats/tensorrt/write/profiles.hpp"
#include "formats/tensorrt/write/settings.hpp"

namespace netgraft::tensorrt {

struct BuildOptions {
  /// By default, those of the TensorRT that is installed.
  std::optional<Flavor> flavor;
  std::optional<Version> version;
  bool truncates_nms = false;
  ProfileSpecs profiles;
  std::vector<Choice> choices;
  /// Whether to write the parsed network, for viewing, in place of an engine.
  bool dumps_network = false;

  bool has(std::string_view flag) const { return std::ranges::contains(choices, flag, &Choice::flag); }
  /// The one that the flags name, or else the newest.
  Release named_release() const;
  Needs needs() const;
};

/// Those that decide what is refused, and the others.
OptionRows release_options();
OptionRows builder_options();
BuildOptions build_options_of(const OptionValues& given);

}  // namespace netgraft::tensorrt
