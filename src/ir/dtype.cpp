#include "ir/dtype.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "platform/bytes.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

enum class Family : uint8_t { Float, Signed, Unsigned, Other };

struct TypeFacts {
  std::string_view name;
  int bits;
  Family family = Family::Other;
  int digits = 0;  ///< Integers below 2^digits are exact.
};

constexpr auto kTraits = std::to_array<TypeFacts>({
    {"undefined", 0},
    {"float32", 32, Family::Float, 24},
    {"uint8", 8, Family::Unsigned, 8},
    {"int8", 8, Family::Signed, 7},
    {"uint16", 16, Family::Unsigned, 16},
    {"int16", 16, Family::Signed, 15},
    {"int32", 32, Family::Signed, 31},
    {"int64", 64, Family::Signed, 63},
    {"string", 0},
    {"bool", 8},
    {"float16", 16, Family::Float, 11},
    {"float64", 64, Family::Float, 53},
    {"uint32", 32, Family::Unsigned, 32},
    {"uint64", 64, Family::Unsigned, 64},
    {"complex64", 64},
    {"complex128", 128},
    {"bfloat16", 16, Family::Float, 8},
    {"float8e4m3fn", 8},
    {"float8e4m3fnuz", 8},
    {"float8e5m2", 8},
    {"float8e5m2fnuz", 8},
    {"uint4", 4},
    {"int4", 4},
    {"float4", 4},
    {"float8e8m0", 8},
    {"uint2", 2},
    {"int2", 2},
});

const TypeFacts& traits(DType dtype) { return kTraits.at(std::to_underlying(dtype)); }

struct BFloat16 {
  uint16_t bits;
};
struct Boolean {
  uint8_t byte;
};

template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_same_v<From, BFloat16>) {
    return convert<To>(std::bit_cast<float>(uint32_t{value.bits} << 16));
  } else if constexpr (std::is_same_v<From, Boolean>) {
    return value.byte != 0 ? 1 : 0;
  } else if constexpr (std::is_same_v<From, _Float16>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    const auto single = static_cast<float>(value);
    const auto bits = std::bit_cast<uint32_t>(single);
    return {static_cast<uint16_t>(std::isnan(single) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16)};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    // Out of range is undefined in C++ and in ONNX. Runtimes wrap through a wide integer.
    if (std::is_same_v<To, uint64_t> && value >= 0x1p63 && value < 0x1p64) return static_cast<To>(value);
    return static_cast<To>(std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <typename Visitor>
void with_storage_type(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::Float32:
      return visit(float{});
    case DType::Float64:
      return visit(double{});
    case DType::Float16:
      return visit(_Float16{});
    case DType::BFloat16:
      return visit(BFloat16{});
    case DType::Bool:
      return visit(Boolean{});
    case DType::Int8:
      return visit(int8_t{});
    case DType::Int16:
      return visit(int16_t{});
    case DType::Int32:
      return visit(int32_t{});
    case DType::Int64:
      return visit(int64_t{});
    case DType::UInt8:
      return visit(uint8_t{});
    case DType::UInt16:
      return visit(uint16_t{});
    case DType::UInt32:
      return visit(uint32_t{});
    case DType::UInt64:
      return visit(uint64_t{});
    default:
      fail("a number is needed where there is a tensor of type {}", dtype);
  }
}

template <typename Wide>
void decode_as(DType dtype, const char* from, std::span<Wide> to) {
  with_storage_type(dtype, [&]<typename Stored>(Stored) {
    for (size_t i = 0; i < to.size(); ++i) to[i] = convert<Wide>(load<Stored>(from, i));
  });
}

template <typename Wide>
void encode_from(std::span<const Wide> from, DType dtype, char* to) {
  with_storage_type(dtype, [&]<typename Stored>(Stored) {
    for (size_t i = 0; i < from.size(); ++i) store(to, i, convert<Stored>(from[i]));
  });
}

}  // namespace

DType dtype_from_onnx(int64_t code) {
  require(code >= 0 && code < std::ssize(kTraits), "element type {} is unknown", code);
  return static_cast<DType>(code);
}

std::optional<DType> dtype_named(std::string_view name) {
  const std::string wanted = lowercase(name);
  for (size_t i = 1; i < kTraits.size(); ++i) {
    if (kTraits[i].name == wanted) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::string_view name_of(DType dtype) { return traits(dtype).name; }
int bit_width(DType dtype) { return traits(dtype).bits; }
bool is_float(DType dtype) { return traits(dtype).family == Family::Float; }
bool is_unsigned(DType dtype) { return traits(dtype).family == Family::Unsigned; }
bool is_integer(DType dtype) { return traits(dtype).family == Family::Signed || is_unsigned(dtype); }

bool casts_losslessly(DType from, DType to) {
  if (from == to) return true;
  if (!is_arithmetic(from) || !is_arithmetic(to)) return false;
  if (is_float(from)) return is_float(to) && bit_width(to) > bit_width(from);
  if (traits(from).family == Family::Signed && is_unsigned(to)) return false;
  return traits(to).digits >= traits(from).digits;
}

void decode(DType dtype, const char* from, std::span<double> to) { decode_as(dtype, from, to); }
void decode(DType dtype, const char* from, std::span<int64_t> to) { decode_as(dtype, from, to); }
void encode(std::span<const double> from, DType dtype, char* to) { encode_from(from, dtype, to); }
void encode(std::span<const int64_t> from, DType dtype, char* to) { encode_from(from, dtype, to); }

}  // namespace netgraft
