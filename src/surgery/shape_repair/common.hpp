// Shared by the files of this folder alone.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "builder/builder.hpp"
#include "ir/model.hpp"

namespace netgraft::shape_repair {

struct AxisChange {
  Value* input;
  int64_t axis;
  Dim size;
};

/// Takes an inferred model and leaves it to be inferred again. A batch has one old size and one new one. Throws unless
/// each sample is proved to get the results that the old model gave it.
void change_batch(Model& model, const std::vector<AxisChange>& changes);

bool is_pooling(const Node& node);
/// Whether the node draws random numbers, one for each element of its result.
bool draws_noise(const Node& node);
/// Equal but for the rounding to a type of 16 bits.
bool is_about(double number, double target);
/// The content of a value that depends on constants alone.
std::optional<Tensor> evaluate_constant(const Value& value, int opset);

inline constexpr int64_t kNoAxis = -1;

/// Along which axes an operator works on each position separately.
struct AxisMap {
  /// For each axis of each leading operand, the axis of the first result that it becomes, or kNoAxis.
  std::vector<Ints> operands;
  /// Whether an operand's size of 1 stands for any.
  bool broadcasts = false;

  int64_t target(size_t operand, int64_t axis) const;
  /// The axis of `operand` that becomes `result_axis`, or kNoAxis.
  int64_t source(size_t operand, int64_t result_axis) const;
};
/// Nothing for reshapes, for unknown operators, and where a rank or an axis isn't known.
std::optional<AxisMap> axis_map(const Node& node, int opset);

std::optional<Dim> exact_quotient(Dim dividend, Dim divisor);

/// A factor of an axis of `shape`, and the product of that axis's factors in front of it.
struct Place {
  int64_t axis;
  Dim outer = 1;
  bool operator==(const Place&) const = default;
};
/// Where a factor of `size` lies in `shape` if the factors in front of it multiply to `before`. A 1 may have several
/// places, and a factor that is split between axes has none.
std::vector<Place> places_of(const Shape& shape, Dim before, Dim size);

Builder builder_before(Node& user, int opset);
/// Replaces entries of an integer list that is input `index`, with int64 vectors of one element. Other users of the
/// list keep it as it is.
void replace_entries(Builder& b, Node& node, size_t index, const std::map<int64_t, Value*>& entries);
/// Makes range `index` of a Slice run to the end of its axis, and start at 0 if `from_start`.
void open_slice(Builder& b, Node& slice, int64_t index, bool from_start);
/// Whether `value` is provably the same at each of the `size` positions of a factor.
bool is_uniform(const Value& value, const Place& place, int64_t size, int opset);
/// The first position along `axis`, repeated `size` times.
Value* stretched(Builder& b, Value* value, int64_t axis, Value* size);

}  // namespace netgraft::shape_repair
