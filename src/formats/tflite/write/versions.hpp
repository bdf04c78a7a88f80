// A runtime finds a kernel by operator and version, and refuses a file with a version that it doesn't know.
#pragma once

#include "ir/graph.hpp"

namespace netgraft::tflite {

/// Of TensorFlow Lite. LiteRT goes on with its numbers.
struct Release {
  int major = 1;
  int minor = 5;
  auto operator<=>(const Release&) const = default;
};

struct OperatorVersion {
  int version = 1;
  Release since;
};

/// The lowest that covers the node's types and options.
OperatorVersion version_of(const Node& node);

}  // namespace netgraft::tflite
