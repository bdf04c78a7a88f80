#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace netgraft {

/// Element types, numbered as ONNX numbers them.
enum class DType : uint8_t {
  Undefined,
  Float32,
  UInt8,
  Int8,
  UInt16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Float64,
  UInt32,
  UInt64,
  Complex64,
  Complex128,
  BFloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  UInt4,
  Int4,
  Float4E2M1,
  Float8E8M0,
  UInt2,
  Int2,
};

/// Throws if ONNX has no such type.
DType dtype_from_onnx(int64_t code);
/// Takes numpy's and Polygraphy's names, in any case.
std::optional<DType> dtype_named(std::string_view name);
std::string_view name_of(DType dtype);
inline std::string_view format_as(DType dtype) { return name_of(dtype); }

/// 0 for strings.
int bit_width(DType dtype);
/// The floating types that models compute in: 16, 32 and 64 bits.
bool is_float(DType dtype);
/// Integers of 8 to 64 bits.
bool is_integer(DType dtype);
bool is_unsigned(DType dtype);
/// The types whose elements the functions below convert: floats, integers and bool.
inline bool is_arithmetic(DType dtype) { return is_float(dtype) || is_integer(dtype) || dtype == DType::Bool; }
/// Whether every value of `from` survives a cast to `to` and back.
bool casts_losslessly(DType from, DType to);

/// Convert as many elements as the span holds, the way ONNX's Cast does.
void decode(DType dtype, const char* from, std::span<double> to);
void decode(DType dtype, const char* from, std::span<int64_t> to);
void encode(std::span<const double> from, DType dtype, char* to);
void encode(std::span<const int64_t> from, DType dtype, char* to);

}  // namespace netgraft
