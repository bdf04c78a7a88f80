#include "analysis/kernels/kernels.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace netgraft {
namespace {

TEST(Kernels, TransposingMatchesIndexArithmetic) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same cases in every run.
  const Ints sizes = {1, 2, 3, 5, 16, 17, 35, 70};
  for (int round = 0; round < 200; ++round) {
    Ints shape(1 + (random() % 4));
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = sizes[random() % (axis < 2 ? sizes.size() : 5)];
    std::ranges::shuffle(shape, random);
    Ints permutation = axis_range(0, std::ssize(shape));
    std::ranges::shuffle(permutation, random);
    const DType dtype = std::array{DType::Float32, DType::Int64, DType::UInt16, DType::UInt8}[round % 4];
    const Tensor source = Tensor::of_ints(dtype, shape, axis_range(0, element_count(shape)));

    const Tensor result = transposed(source, permutation);
    ASSERT_EQ(result.shape(), permuted(shape, permutation));
    const Ints before = source.ints();
    const Ints strides = permuted(row_major_strides(shape), permutation);
    Ints expected;
    for (int64_t index = 0; index < source.count(); ++index) {
      int64_t offset = 0;
      for (int64_t axis = source.rank() - 1, rest = index; axis >= 0; rest /= result.shape()[axis--]) {
        offset += rest % result.shape()[axis] * strides[axis];
      }
      expected.push_back(before[offset]);
    }
    ASSERT_EQ(result.ints(), expected);
  }
}

TEST(Kernels, LargeResultsAreComputedOnlyWhenRead) {
  int reads = 0;
  const Tensor source = Tensor::computed(DType::Float32, {512, 512}, {}, [&reads](char* out) {
    ++reads;
    std::fill_n(out, 512 * 512 * 4, 0);
  });
  const Tensor result = converted(transposed(source, {1, 0}), DType::Float16);
  EXPECT_EQ(reads, 0);
  EXPECT_EQ(result.uniform_value(), 0);
  EXPECT_EQ(reads, 1);
}

}  // namespace
}  // namespace netgraft
