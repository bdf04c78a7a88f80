#include "analysis/kernels/kernels.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <numeric>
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

/// The pieces of a chain, however they are asked for, against each element worked out on its own.
TEST(Kernels, PartsOfLargeResultsAgreeWithTheWhole) {
  for (const auto& [rows, columns] : {std::pair<int64_t, int64_t>{701, 1003}, {70'001, 9}, {3, 200'003}}) {
    Ints numbers(rows * columns);
    std::ranges::iota(numbers, 0);
    const Tensor result =
        converted(transposed(Tensor::of_ints(DType::Int32, {rows, columns}, numbers), {1, 0}), DType::Int64);
    for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = (i % rows * columns) + (i / rows);
    const Bytes expected = Tensor::list(numbers).bytes();
    EXPECT_TRUE(result.bytes().view == expected.view);
    EXPECT_TRUE(result.part(12'345, 300'000).view == expected.view.substr(size_t{12'345} * 8, size_t{300'000} * 8));
    std::string streamed(expected.size(), '\0');
    result.stream([&](std::string_view piece, uint64_t offset) { piece.copy(&streamed[offset], piece.size()); });
    EXPECT_TRUE(streamed == expected.view);
  }
}

TEST(Kernels, AStreamComputesItsOperandOnce) {
  constexpr int64_t kSize = 2100;
  int reads = 0;
  const Tensor source = Tensor::computed(DType::Int32, {kSize, kSize}, {}, [&reads](char* out) {
    ++reads;
    for (int32_t i = 0; i < kSize * kSize; ++i) store(out, i, i);
  });
  std::atomic<int64_t> right = 0;
  transposed(source, {1, 0}).stream_in_parallel([&](std::string_view piece, uint64_t offset) {
    const auto index = static_cast<int64_t>(offset / 4);
    if (load<int32_t>(piece.data(), 1) == (index / kSize) + kSize) right += std::ssize(piece);
  });
  EXPECT_EQ(right, kSize * kSize * 4);
  EXPECT_EQ(reads, 1);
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
