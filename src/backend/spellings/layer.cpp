// Products and normalisations.
#include "backend/spellings.hpp"
#include "builder/statistics.hpp"

namespace netgraft::spellings {
namespace {

Outputs gemm(Mapping& c) {
  const auto operand = [&](size_t index, std::string_view flag) {
    return c.attributes.flag(flag) ? c.transpose(c.input(index), {1, 0}) : c.input(index);
  };
  Value* y = times(c, c.op("MatMul", {operand(0, "transA"), operand(1, "transB")}), c.attributes.real("alpha", 1));
  const double beta = c.attributes.real("beta", 1);
  return c.node.input(2) == nullptr || beta == 0 ? y : c.add(y, times(c, c.input(2), beta));
}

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

Outputs group_norm(Mapping& c) {
  Value* x = c.input();
  Value* y =
      normalized(c, split_axis(c, x, 1, c.attributes.integer("num_groups"), -1), axis_range(2, x->rank() + 1))[0];
  return by_channel(c, merge_axes(c, y, 1, 3));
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

Outputs batch_norm(Mapping& c) {
  Value* x = c.input();
  require(!c.attributes.flag("training_mode"), "the training mode is not supported");
  Value* centred = c.sub(x, along_channels(c, parameter(c, 3), x));
  Value* scaled =
      c.mul(centred, along_channels(c, c.op("Mul", {inverse_deviation(c, parameter(c, 4)), parameter(c, 1)}), x));
  return c.add(scaled, along_channels(c, parameter(c, 2), x));
}

Outputs instance_norm(Mapping& c) { return by_channel(c, normalized(c, c.input(), spatial_axes(c.input()))[0]); }

Outputs layer_norm(Mapping& c) {
  const Values parts = normalized(c, c.input(), axis_range(c.axis(-1), c.input()->rank()));
  Value* y = c.mul(parts[0], c.input(1));
  return {c.node.input(2) != nullptr ? c.add(y, c.input(2)) : y, c.cast(parts[1], DType::Float32),
          c.cast(parts[2], DType::Float32)};
}

}  // namespace

Mappers layer_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Gemm", gemm},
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

}  // namespace netgraft::spellings
