// The families of Paddle translators. Each file ends in its table; operators.cpp joins them.
//
// A node keeps the operator and attribute names of its file, and has its operands and results in the order of Paddle
// 3's operator. A list of tensors is one operand, for list_input(), but as a result it is one output for each tensor.
// Old files lack the attributes that were added later, so a translator states each default as its fallback.
#pragma once

#include <array>
#include <span>

#include "builder/tensors.hpp"
#include "formats/paddle/read/operators.hpp"
#include "formats/paddle/read/ops/arguments.hpp"

namespace netgraft::paddle {

using Family = std::span<const Operator>;

Family activation_ops();
Family anchor_ops();
Family array_ops();
Family control_ops();
Family convolution_ops();
Family creation_ops();
Family elementwise_ops();
Family fourier_ops();
Family gather_ops();
Family interpolation_ops();
Family matrix_ops();
Family normalization_ops();
Family pooling_ops();
Family quantization_ops();
Family rearrange_ops();
Family recurrent_ops();
Family reduce_ops();
Family region_ops();
Family sequence_ops();
Family shape_ops();
Family slice_ops();
Family suppression_ops();
Family viterbi_ops();

/// Takes over, or refuses, a node that has complex operands.
std::optional<Outputs> translate_if_complex(Context& c);

}  // namespace netgraft::paddle
