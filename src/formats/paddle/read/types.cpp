// Element types and shapes as Paddle stores them.
#include <algorithm>

#include "formats/paddle/read/program.hpp"
#include "platform/error.hpp"

namespace netgraft::paddle {

namespace {

constexpr auto kCodes = std::to_array<std::pair<int64_t, DType>>({
    {0, DType::Bool},
    {1, DType::Int16},
    {2, DType::Int32},
    {3, DType::Int64},
    {4, DType::Float16},
    {5, DType::Float32},
    {6, DType::Float64},
    {20, DType::UInt8},
    {21, DType::Int8},
    {22, DType::BFloat16},
    {23, DType::Complex64},
    {24, DType::Complex128},
    {32, DType::Float8E4M3FN},
    {33, DType::Float8E5M2},
    {37, DType::UInt32},
    {38, DType::UInt64},
});

}  // namespace

DType dtype_from_code(int64_t code) {
  const auto* found = std::ranges::find(kCodes, code, &std::pair<int64_t, DType>::first);
  return found == kCodes.end() ? DType::Undefined : found->second;
}

int64_t code_of(DType dtype) {
  const auto* found = std::ranges::find(kCodes, dtype, &std::pair<int64_t, DType>::second);
  ensure(found != kCodes.end(), "a type that Paddle lacks got through");
  return found->first;
}

Shape shape_from(const Ints& sizes) {
  Shape shape;
  for (const int64_t size : sizes) shape.push_back(size < 0 ? Dim::unknown() : Dim(size));
  return shape;
}

}  // namespace netgraft::paddle
