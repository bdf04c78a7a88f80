#pragma once

#include "formats/tflite/read/file.hpp"
#include "ir/attributes.hpp"

namespace netgraft::tflite {

/// The options that the file has for an operator, whether builtin, custom or one of TensorFlow's.
Attributes options_of(const File& file, const fb::Operator& op);

}  // namespace netgraft::tflite
