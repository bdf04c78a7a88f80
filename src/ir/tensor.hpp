#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/dtype.hpp"
#include "platform/bytes.hpp"

namespace netgraft {

class FileRange;

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;
using Strings = std::vector<std::string>;

/// Throws if a size is negative or the product overflows.
int64_t element_count(std::span<const int64_t> shape);
uint64_t byte_size(DType dtype, std::span<const int64_t> shape);

/// Those who work on many tensors take larger ones one at a time, so that memory follows the largest tensor and not the
/// number of threads. stream_in_parallel() shares each of them out instead.
constexpr uint64_t kLargestParallelTensor = 16 << 20;

/// An immutable array, cheap to copy. Its content lies in a buffer or a mapped file, or is computed on demand from
/// other tensors, so that a large one is in memory only while someone holds its bytes().
class Tensor {
 public:
  /// Writes the whole content to its argument.
  using Fill = std::function<void(char*)>;
  /// Writes `count` elements, from the one at `first` on. It reads the operands that it is given, and captures none.
  using FillPart = std::function<void(char*, std::span<const Tensor> operands, int64_t first, int64_t count)>;
  /// Takes bytes, and where they lie in the content.
  using Consume = std::function<void(std::string_view piece, uint64_t offset)>;

  Tensor() = default;
  static Tensor from_bytes(DType dtype, Ints shape, Bytes bytes);
  static Tensor owning(DType dtype, Ints shape, std::string content);
  /// `verify` sees the content on the first read, and throws if it is damaged.
  static Tensor from_file(DType dtype, Ints shape, const FileRange& range,
                          std::function<void(std::string_view)> verify = {});
  /// Calls `fill` now if the result is small, and otherwise on every read, perhaps from another thread. So `fill`
  /// captures by value. `operands` are the tensors that it reads.
  static Tensor computed(DType dtype, Ints shape, std::span<const Tensor> operands, Fill fill);
  /// For work element by element. `fill` takes only a part() of each operand that has at least as many elements as
  /// the result.
  static Tensor computed_in_parts(DType dtype, Ints shape, std::span<const Tensor> operands, FillPart fill);
  /// For work that needs all of its operand for any part. Parts start and end at multiples of `row`, or at the end.
  static Tensor computed_in_rows(DType dtype, Ints shape, const Tensor& operand, int64_t row, FillPart fill);
  /// These convert to `dtype` as Cast does.
  static Tensor of_ints(DType dtype, Ints shape, std::span<const int64_t> values);
  static Tensor of_reals(DType dtype, Ints shape, std::span<const double> values);
  static Tensor of_strings(Ints shape, Strings values);
  /// An int64 vector.
  static Tensor list(const Ints& values);
  static Tensor scalar(DType dtype, double value);

  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  int64_t rank() const { return std::ssize(shape_); }
  int64_t count() const { return element_count(shape_); }
  /// For strings, their total length.
  uint64_t byte_size() const;

  /// The content in ONNX's raw layout. Not for strings.
  Bytes bytes() const;
  /// Some of the elements, which must be whole bytes.
  Bytes part(int64_t first, int64_t count) const;
  /// The content in pieces, in order. Only what can't be computed in parts is ever in memory whole.
  void stream(const Consume& consume) const;
  /// The same, but a large tensor's pieces come in any order, on several threads.
  void stream_in_parallel(const Consume& consume) const;
  /// In order, with the index of the first of each piece.
  void stream_reals(const std::function<void(std::span<const double>, int64_t first)>& consume) const;
  Ints ints() const;
  Reals reals() const;
  const Strings& strings() const;
  /// The number that every element equals, if there is at least one and all are the same.
  std::optional<double> uniform_value() const;

  Tensor reshaped(Ints shape) const;
  /// The same matrix, which remembers that it is computed by transposing `source`.
  Tensor as_transposition_of(const Tensor& source) const;
  /// That source, which costs less to read than this and much less than a second transposition.
  std::optional<Tensor> untransposed() const;
  /// An equal tensor that holds whatever every part needs, so that its parts together cost no more than the whole.
  Tensor ready_for_parts() const;
  /// Whether reading it computes something.
  bool is_deferred() const;
  /// Cheap whatever the size. Equal tensors that were made in the same way have the same fingerprint.
  size_t fingerprint() const;
  /// Compares bit patterns, so NaN equals itself and 0 differs from -0.
  bool operator==(const Tensor& other) const;

 private:
  struct Content;
  static Tensor deferred(DType dtype, Ints shape, std::span<const Tensor> operands, std::shared_ptr<Content> content);
  Tensor loaded() const;
  int64_t piece_count() const;
  /// The first element of a piece, and its length.
  std::pair<int64_t, int64_t> piece(int64_t index) const;
  uint64_t offset_of(int64_t element) const;
  Tensor(DType dtype, Ints shape, std::shared_ptr<const Content> content);

  DType dtype_ = DType::Undefined;
  Ints shape_;
  std::shared_ptr<const Content> content_;
};

}  // namespace netgraft
