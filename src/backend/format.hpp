// What a folder of src/formats gives the registry, from a function NAME_format() in its format.cpp.
#pragma once

#include "backend/target.hpp"
#include "frontend/frontend.hpp"

namespace netgraft {

struct Format {
  std::optional<Frontend> frontend;
  std::vector<Target> targets;
  /// The arguments of a conversion, for --help. It may be empty.
  std::string_view example;
};

}  // namespace netgraft
