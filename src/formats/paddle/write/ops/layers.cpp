// Products and normalisations.
#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

constexpr int64_t kDigitBase = 65536;

/// Four digits in base 65536, the lowest first.
Values digits_of(Builder& b, Value* x) {
  Value* base = b.integer(kDigitBase);
  Values digits;
  for (int i = 0; i < 4; ++i) {
    Value* digit = b.op("Mod", {x, base});
    digits.push_back(b.cast(digit, DType::Float64));
    x = b.div(b.sub(x, digit), base);
  }
  return digits;
}

/// Paddle multiplies integers in float32. In float64 every sum that fits int32 is exact, and so are those of digits.
Value* integer_product(Mapping& c) {
  const auto product = [&](Value* left, Value* right) {
    return c.cast(c.op("MatMul", {c.cast(left, DType::Float64), c.cast(right, DType::Float64)}), DType::Int64);
  };
  if (c.output()->dtype() != DType::Int64) return c.cast(product(c.input(0), c.input(1)), c.output()->dtype());
  const Values left = digits_of(c, c.input(0));
  const Values right = digits_of(c, c.input(1));
  Values terms;
  for (size_t places = left.size(); places > 0; --places) {
    if (!terms.empty()) terms = {c.mul(sum_of(c, terms), c.integer(kDigitBase))};
    for (size_t i = 0; i < places; ++i) terms.push_back(product(left[i], right[places - 1 - i]));
  }
  return sum_of(c, terms);
}

/// Takes in a transpose of an operand's last two axes.
Outputs matmul(Mapping& c) {
  if (!is_float(c.output()->dtype())) return integer_product(c);
  Values operands = c.node.inputs();
  Attributes attributes;
  for (const size_t side : {0, 1}) {
    const Node* transpose = operands[side]->produced_by("Transpose");
    Ints order = all_axes(operands[side]);
    if (transpose == nullptr || order.size() < 2 || operands[1 - side]->rank() < 2) continue;
    std::swap(order[order.size() - 1], order[order.size() - 2]);
    if (permutation_of(*transpose) != order) continue;
    operands[side] = transpose->input(0);
    attributes.set({side == 0 ? "transpose_x" : "transpose_y", true});
  }
  return c.emit("matmul", operands, attributes);
}

Outputs determinant(Mapping& c) { return c.emit("det", {c.input()}); }

Attribute epsilon_of(const Mapping& c) { return {"epsilon", c.attributes.real("epsilon", 1e-5)}; }

/// Paddle's layers take an epsilon of at most 0.001.
bool has_usual_epsilon(const Mapping& c) { return c.attributes.real("epsilon", 1e-5) <= 1e-3; }

Outputs batch_norm(Mapping& c) {
  Value* x = c.input();
  if (c.attributes.flag("training_mode") || x->rank() < 2 || x->rank() > 5 || !has_usual_epsilon(c) ||
      is_literal(c.input(3)))
    return spelled(c);
  const auto parameter = [&](size_t index) { return c.cast(c.input(index), x->dtype()); };
  return c.emit("batch_norm", {x, parameter(3), parameter(4), parameter(1), parameter(2)}, {epsilon_of(c)});
}

Outputs instance_norm(Mapping& c) {
  Value* x = c.input();
  if (x->rank() <= 5 && has_usual_epsilon(c) && x->dim(1).is_constant())
    return c.emit("instance_norm", c.node.inputs(), {epsilon_of(c)});
  return spelled(c);
}

Outputs layer_norm(Mapping& c) {
  Value* x = c.input();
  const int64_t axis = c.axis(-1);
  const auto shape = to_ints(std::span(x->shape()).subspan(axis));
  const auto fits = [&](const Value* weight) {
    return weight == nullptr ||
           (product(weight->shape()) == element_count(*shape) && weight->rank() <= std::ssize(*shape));
  };
  if (shape && axis > 0 && has_usual_epsilon(c) && fits(c.input(1)) && fits(c.node.input(2)) && !c.is_wanted(1) &&
      !c.is_wanted(2)) {
    const Values operands{x, flattened(c, c.input(1)), c.node.input(2) != nullptr ? flattened(c, c.input(2)) : nullptr};
    return c.emit("layer_norm", operands, {epsilon_of(c), {"begin_norm_axis", axis}, {"normalized_shape", *shape}});
  }
  return spelled(c);
}

}  // namespace

Mappers layer_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"MatMul", matmul},
      {"Det", determinant},
      {"BatchNormalization", batch_norm},
      {"InstanceNormalization", instance_norm},
      {"LayerNormalization", layer_norm},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
