// Keras keeps a mask with its tensor, so it survives a cast that returns that very tensor. Only translation knows the
// types that decide this. The reader passes such a mask through an Identity that also reads both tensors.
#pragma once

#include "formats/keras/read/ops/call.hpp"

namespace netgraft::keras {

inline constexpr const char* kMaskedTensor = "masked";
inline constexpr const char* kMaskedResult = "result";

/// The mask that such an Identity gives. One that was lost hides nothing.
Value* kept_or_lost_mask(Context& c);
/// As mask_operand(), but null for a mask that was lost.
Value* kept_mask(Context& c, std::string_view name = "mask");

}  // namespace netgraft::keras
