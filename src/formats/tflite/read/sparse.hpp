#pragma once

#include "formats/tflite/read/file.hpp"

namespace netgraft::tflite {

/// `values` has the elements that are kept. The others are 0.
Tensor densified(const fb::Sparsity& sparsity, DType dtype, const Ints& shape, const FileRange& values);

}  // namespace netgraft::tflite
