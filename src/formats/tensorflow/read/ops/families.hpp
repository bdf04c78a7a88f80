// The families of TensorFlow translators. Each file ends in its table; operators.cpp joins them.
//
// The reader turns attributes into the IR's: a type is a DType, a bool an integer, a shape a list with -1 for unknown
// sizes (or absent if the rank is unknown), and a function a region. TensorFlow strips attributes that have their
// default, so a translator states each default as its fallback.
#pragma once

#include <span>

#include "frontend/context.hpp"

namespace netgraft::tensorflow {

using Family = std::span<const Translator>;

Family activation_ops();
Family block_ops();
Family cell_ops();
Family color_ops();
Family complex_ops();
Family control_ops();
Family convolution_ops();
Family crop_ops();
Family detection_ops();
Family elementwise_ops();
Family fourier_ops();
Family gather_ops();
Family list_ops();
Family lookup_ops();
Family loop_ops();
Family matrix_ops();
Family pooling_ops();
Family quantization_ops();
Family random_ops();
Family reduce_ops();
Family resize_ops();
Family segment_ops();
Family shape_ops();
Family slice_ops();
Family solver_ops();
Family sparse_ops();
Family string_ops();
Family structure_ops();

}  // namespace netgraft::tensorflow
