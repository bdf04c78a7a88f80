#pragma once

#include "formats/tflite/read/file.hpp"
#include "frontend/attached_files.hpp"

namespace netgraft::tflite {

/// What TFLITE_METADATA says of the model and of its inputs' normalisation, and the files of the zip that follows it.
Metadata metadata_of(const File& file, const Strings& input_names);

}  // namespace netgraft::tflite
