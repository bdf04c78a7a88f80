#pragma once

#include "formats/tflite/schema_generated.h"
#include "ir/graph.hpp"

namespace netgraft::tflite {

/// The table of an operator's options, with those of its fields that `attributes` has.
std::pair<fb::Options, flatbuffers::Offset<void>> add_options(flatbuffers::FlatBufferBuilder& builder,
                                                              std::string_view op, const Attributes& attributes);

}  // namespace netgraft::tflite
