#include "ir/type.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "platform/error.hpp"
#include "support/limits.hpp"

namespace netgraft {

Shape to_shape(std::span<const int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

Shape unknown_shape(int64_t rank) {
  require_rank(rank);
  Shape shape(rank);
  std::ranges::generate(shape, Dim::unknown);
  return shape;
}

std::optional<Ints> to_ints(std::span<const Dim> dims) {
  if (!std::ranges::all_of(dims, &Dim::is_constant)) return std::nullopt;
  Ints sizes(dims.size());
  std::ranges::transform(dims, sizes.begin(), &Dim::value);
  return sizes;
}

Dim product(std::span<const Dim> dims) { return std::ranges::fold_left(dims, Dim(1), std::multiplies()); }

Shape broadcast(const Shape& left, const Shape& right) {
  if (left.size() < right.size()) return broadcast(right, left);
  Shape result = left;
  const size_t lead = left.size() - right.size();
  in_context([&] { return fmt::format("shapes {} and {}", to_string(left), to_string(right)); },
             [&] {
               for (size_t i = 0; i < right.size(); ++i) result[lead + i] = broadcast(left[lead + i], right[i]);
             });
  return result;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

int64_t normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints normalize_axes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  return axes;
}

Ints axis_range(int64_t first, int64_t last) {
  Ints axes(std::max<int64_t>(last - first, 0));
  std::ranges::iota(axes, first);
  return axes;
}

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size(), -1);
  for (int64_t i = 0; i < std::ssize(permutation); ++i) {
    const int64_t axis = permutation[i];
    require(axis >= 0 && axis < std::ssize(inverse) && inverse[axis] < 0, "{} is not a permutation", permutation);
    inverse[axis] = i;
  }
  return inverse;
}

std::optional<Ints> Type::fixed_shape() const { return is_tensor() && shape ? to_ints(*shape) : std::nullopt; }

void Type::refine(const Type& other, uint64_t mark) {
  if (other.is_known()) {
    dtype = other.dtype;
    kind = other.kind;
  }
  if (!other.shape) return;
  if (!shape || shape->size() != other.shape->size()) {
    shape = other.shape;
    return;
  }
  for (size_t i = 0; i < shape->size(); ++i) {
    const Dim offered = (*other.shape)[i];
    Dim& current = (*shape)[i];
    if (offered.is_constant() || (!current.is_constant() && !offered.is_unknown_since(mark))) current = offered;
  }
}

std::string Type::to_string() const {
  std::string tensor = fmt::format("{}{}", dtype, shape ? netgraft::to_string(*shape) : "[...]");
  switch (kind) {
    case Kind::Tensor:
      return tensor;
    case Kind::Sequence:
      return fmt::format("sequence({})", tensor);
    case Kind::Optional:
      return fmt::format("optional({})", tensor);
    case Kind::OptionalSequence:
      return fmt::format("optional(sequence({}))", tensor);
    case Kind::Other:
      return "other";
  }
  std::unreachable();
}

Type either(const Type& left, const Type& right) {
  if (!left.is_known() || !right.is_known()) {
    const Type& known = left.is_known() ? left : right;
    return {known.dtype, std::nullopt, known.kind};
  }
  require(left.dtype == right.dtype, "one value is {} or {}, depending on the path taken", left.dtype, right.dtype);
  Type result{left.dtype, std::nullopt, left.kind};
  if (!left.shape || !right.shape || left.shape->size() != right.shape->size()) return result;
  result.shape = left.shape;
  for (size_t i = 0; i < left.shape->size(); ++i) {
    if ((*left.shape)[i] != (*right.shape)[i]) (*result.shape)[i] = Dim::unknown();
  }
  return result;
}

}  // namespace netgraft
