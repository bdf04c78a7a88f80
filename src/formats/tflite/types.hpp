// The numbers that a file has for the types of tensors.
#pragma once

#include <algorithm>
#include <array>

#include "ir/dtype.hpp"

namespace netgraft::tflite {

/// Handles and variants have no DType.
inline constexpr auto kTypes = [] {
  using enum DType;
  return std::array{Float32,   Float16, Int32,    UInt8,      Int64,  String,       Bool,      Int16,
                    Complex64, Int8,    Float64,  Complex128, UInt64, Undefined,    Undefined, UInt32,
                    UInt16,    Int4,    BFloat16, Int2,       UInt4,  Float8E4M3FN, Float8E5M2};
}();

inline int8_t type_code(DType dtype) { return static_cast<int8_t>(std::ranges::find(kTypes, dtype) - kTypes.begin()); }

}  // namespace netgraft::tflite
