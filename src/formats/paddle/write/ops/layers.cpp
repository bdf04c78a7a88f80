// Products and normalisations.
#include "builder/statistics.hpp"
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

Outputs gemm(Mapping& c) {
  const auto operand = [&](size_t index, std::string_view flag) {
    return c.attributes.flag(flag) ? c.transpose(c.input(index), {1, 0}) : c.input(index);
  };
  Value* y = times(c, c.op("MatMul", {operand(0, "transA"), operand(1, "transB")}), c.attributes.real("alpha", 1));
  const double beta = c.attributes.real("beta", 1);
  return c.node.input(2) == nullptr || beta == 0 ? y : c.add(y, times(c, c.input(2), beta));
}

Outputs determinant(Mapping& c) { return c.emit("det", {c.input()}); }

Outputs linear_regressor(Mapping& c) {
  require(c.attributes.text("post_transform", "NONE") == "NONE", "a post_transform is not supported");
  const int64_t targets = c.attributes.integer("targets", 1);
  const auto list = [&](std::string_view name) {
    const Reals numbers = c.attributes.reals(name);
    return c.constant(Tensor::of_reals(DType::Float32, {std::ssize(numbers)}, numbers));
  };
  const Values operands{with_rank(c, c.cast(c.input(), DType::Float32), 2),
                        c.reshape(list("coefficients"), Ints{targets, -1}),
                        c.attributes.has("intercepts") ? list("intercepts") : nullptr};
  return c.op("Gemm", operands, {{"transB", 1}});
}

Attribute epsilon_of(const Mapping& c) { return {"epsilon", c.attributes.real("epsilon", 1e-5)}; }

/// Paddle's layers take an epsilon of at most 0.001.
bool has_usual_epsilon(const Mapping& c) { return c.attributes.real("epsilon", 1e-5) <= 1e-3; }

Value* inverse_deviation(Mapping& c, Value* variance) {
  return c.op("Reciprocal",
              {c.op("Sqrt", {c.add(variance, c.scalar_like(variance, c.attributes.real("epsilon", 1e-5)))})});
}

/// The normalised tensor, the mean and the inverse of the deviation.
Values normalized(Mapping& c, Value* x, const Ints& axes) {
  const Moments moments = moments_of(c, x, axes);
  Value* factor = inverse_deviation(c, moments.variance);
  return {c.mul(moments.centred, factor), moments.mean, factor};
}

Value* parameter(Mapping& c, size_t index) { return c.cast(c.input(index), c.input()->dtype()); }

Value* by_channel(Mapping& c, Value* y) {
  Value* scaled = c.mul(y, along_channels(c, parameter(c, 1), y));
  return c.add(scaled, along_channels(c, parameter(c, 2), y));
}

Outputs batch_norm(Mapping& c) {
  Value* x = c.input();
  require(!c.attributes.flag("training_mode"), "the training mode is not supported");
  if (x->rank() >= 2 && x->rank() <= 5 && has_usual_epsilon(c) && !is_literal(c.input(3))) {
    return c.emit("batch_norm", {x, parameter(c, 3), parameter(c, 4), parameter(c, 1), parameter(c, 2)},
                  {epsilon_of(c)});
  }
  Value* centred = c.sub(x, along_channels(c, parameter(c, 3), x));
  return by_channel(c, c.mul(centred, along_channels(c, inverse_deviation(c, parameter(c, 4)), x)));
}

Outputs instance_norm(Mapping& c) {
  Value* x = c.input();
  if (x->rank() <= 5 && has_usual_epsilon(c) && x->dim(1).is_constant())
    return c.emit("instance_norm", c.node.inputs(), {epsilon_of(c)});
  return by_channel(c, normalized(c, x, spatial_axes(x))[0]);
}

Outputs group_norm(Mapping& c) {
  Value* x = c.input();
  Value* y =
      normalized(c, split_axis(c, x, 1, c.attributes.integer("num_groups"), -1), axis_range(2, x->rank() + 1))[0];
  return by_channel(c, merge_axes(c, y, 1, 3));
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
  const Values parts = normalized(c, x, axis_range(axis, x->rank()));
  Value* y = c.mul(parts[0], c.input(1));
  return {c.node.input(2) != nullptr ? c.add(y, c.input(2)) : y, c.cast(parts[1], DType::Float32),
          c.cast(parts[2], DType::Float32)};
}

Outputs unit_norm(Mapping& c) {
  Value* x = c.input();
  Value* norm = vector_norm(c, x, static_cast<double>(c.attributes.integer("p", 2)), {c.axis(-1)}, true);
  return c.div(x, c.op("Where", {compare(c, "Greater", norm, 0), norm, c.scalar_like(x, 1)}));
}

/// The mean over neighbouring channels is a pooling of the channels as rows.
Outputs local_response_norm(Mapping& c) {
  Value* x = c.input();
  const int64_t size = c.attributes.integer("size");
  Value* rows = c.unsqueeze(merge_axes(c, c.mul(x, x), 2, x->rank()), {1});
  Value* mean = c.op("AveragePool", {c.pad(rows, {0, 0, (size - 1) / 2, 0, 0, 0, size / 2, 0})},
                     {{"kernel_shape", Ints{size, 1}}});
  Value* base = c.op("Add", {times(c, reshape_to(c, mean, c.shape_of(x)), c.attributes.real("alpha", 1e-4)),
                             c.scalar_like(x, c.attributes.real("bias", 1))});
  return c.div(x, c.op("Pow", {base, c.scalar_like(x, c.attributes.real("beta", 0.75))}));
}

}  // namespace

Mappers layer_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"MatMul", matmul},
      {"Gemm", gemm},
      {"Det", determinant},
      {"ai.onnx.ml.LinearRegressor", linear_regressor, Takes::Anything},
      {"BatchNormalization", batch_norm},
      {"InstanceNormalization", instance_norm},
      {"GroupNormalization", group_norm},
      {"LayerNormalization", layer_norm},
      {"LpNormalization", unit_norm},
      {"LRN", local_response_norm},
      {"Attention", nullptr, Takes::Bools},
      {"Einsum MeanVarianceNormalization RMSNormalization RotaryEmbedding", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
