#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/dim.hpp"
#include "ir/tensor.hpp"

namespace netgraft {

using Shape = std::vector<Dim>;

Shape to_shape(std::span<const int64_t> sizes);
Shape unknown_shape(int64_t rank);
/// The numbers, if every entry is one.
std::optional<Ints> to_ints(std::span<const Dim> dims);
Dim product(std::span<const Dim> dims);
Shape broadcast(const Shape& left, const Shape& right);
std::string to_string(const Shape& shape);

/// `axis` counted from the front. Throws if it is out of range.
int64_t normalize_axis(int64_t axis, int64_t rank);
Ints normalize_axes(Ints axes, int64_t rank);
/// first, first + 1, ..., last - 1
Ints axis_range(int64_t first, int64_t last);
Ints inverse_permutation(const Ints& permutation);

/// Entry i of the result is `items[permutation[i]]`, as in Transpose.
template <typename T>
std::vector<T> permuted(const std::vector<T>& items, const Ints& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int64_t index : permutation) result.push_back(items.at(index));
  return result;
}

/// What is known about a value before it is computed.
struct Type {
  /// Other covers maps, sparse tensors and deeper nesting, which are carried along but never looked into.
  enum class Kind : uint8_t { Tensor, Sequence, Optional, OptionalSequence, Other };

  /// For a container these two describe its tensors.
  DType dtype = DType::Undefined;
  std::optional<Shape> shape;
  Kind kind = Kind::Tensor;

  static Type of(const Tensor& tensor) { return {tensor.dtype(), to_shape(tensor.shape())}; }
  bool is_tensor() const { return kind == Kind::Tensor; }
  bool is_known() const { return dtype != DType::Undefined || kind == Kind::Other; }
  /// The sizes, if this is a tensor and they are all numbers.
  std::optional<Ints> fixed_shape() const;
  /// Adds what `other`, a true description of the same value, knows. Where both know something, `other` wins, unless
  /// it has only an unknown made since `mark`.
  void refine(const Type& other, uint64_t mark = 0);
  std::string to_string() const;
  bool operator==(const Type&) const = default;
};

/// What is true of a value that may have either type. Throws if the element types differ.
Type either(const Type& left, const Type& right);

}  // namespace netgraft
