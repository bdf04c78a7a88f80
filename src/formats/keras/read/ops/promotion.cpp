// The type in which an operator computes.
#include <algorithm>

#include "formats/keras/read/ops/families.hpp"

namespace netgraft::keras {

DType common_dtype(DType left, DType right) {
  if (left == right || right == DType::Bool) return left;
  if (left == DType::Bool) return right;
  if (is_float(left) != is_float(right)) return is_float(left) ? left : right;
  if (casts_losslessly(left, right)) return right;
  if (casts_losslessly(right, left)) return left;
  for (const DType wider : {DType::Int16, DType::Int32, DType::Int64}) {
    if (casts_losslessly(left, wider) && casts_losslessly(right, wider)) return wider;
  }
  fail("it mixes {} and {}", left, right);
}

/// Python's numbers adapt to the tensors beside them, and for TensorFlow's functions so do arrays.
Values promoted(Context& c, const Strings& names) {
  std::optional<DType> dtype;
  bool has_reals = false;
  const auto include = [&](DType more) { dtype = common_dtype(dtype.value_or(more), more); };
  Strings pending = names;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (const Value* given = operand(c, name)) {
      include(given->dtype());
    } else if (const auto numbers = literal(c, name)) {
      const bool is_array = std::holds_alternative<Tensor>(*c.source().attributes.find(name));
      if (is_array && (!is_tensorflow(c) || numbers->dtype() == DType::Bool)) include(numbers->dtype());
      has_reals = has_reals || is_float(numbers->dtype());
    } else if (length_of(c, name)) {
      std::ranges::move(items_of(c, name), std::back_inserter(pending));
    }
  }
  if (!dtype) dtype = has_reals ? DType::Float32 : DType::Int32;
  if (has_reals && !is_float(*dtype) && !is_tensorflow(c)) dtype = DType::Float32;
  Values values;
  for (const std::string& name : names) values.push_back(tensor(c, name, *dtype));
  return values;
}

Strings items_of(Context& c, const std::string& list) {
  const auto length = length_of(c, list);
  require(length.value_or(0) > 0, "its argument '{}' should be a list", list);
  Strings names;
  for (size_t i = 0; i < *length; ++i) names.push_back(item_name(list, i));
  return names;
}

}  // namespace netgraft::keras
