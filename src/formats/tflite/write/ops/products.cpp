// Matrix products, and the normalisation that is one product and one sum.
#include "builder/statistics.hpp"
#include "formats/tflite/write/mapping.hpp"

namespace netgraft::tflite {
namespace {

bool is_stored(const Value* x) {
  if (x->produced_by("Transpose") != nullptr) x = x->producer()->input(0);
  return x->constant || (x->produced_by("DequantizeLinear") != nullptr && x->producer()->input(0)->constant);
}

/// TFLite has no kernel for it.
Value* integer_product(Mapping& c) {
  return c.reduce("ReduceSum", c.op("Mul", {c.unsqueeze(c.input(0), {-1}), c.unsqueeze(c.input(1), {-3})}), {-2},
                  false);
}

/// The operand, or if it is a transposition of its last two axes, what it was before, and true.
std::pair<Value*, bool> untransposed(Value* x) {
  Ints order = all_axes(x);
  std::swap(order[order.size() - 1], order[order.size() - 2]);
  const Node* transpose = x->produced_by("Transpose");
  return transpose != nullptr && permutation_of(*transpose) == order ? std::pair(transpose->input(0), true)
                                                                     : std::pair(x, false);
}

Outputs matmul(Mapping& c) {
  Value* left = c.input(0);
  Value* right = c.input(1);
  if (right->rank() == 1) return c.squeeze(c.op("MatMul", {left, c.unsqueeze(right, {1})}), {-1});
  if (left->rank() == 1) return c.squeeze(c.op("MatMul", {c.unsqueeze(left, {0}), right}), {-2});
  if (!is_float(left->dtype())) return integer_product(c);
  require(left->dim(-1) != 0, "TFLite can't multiply matrices that have no elements");
  const auto [second, is_transposed] = untransposed(right);
  if (right->rank() == 2 && is_stored(right) && !is_stored(left) && right->dim(1) != 0) {
    Value* weights = is_transposed ? second : transposed_weights(c, right, {1, 0});
    return c.emit("FULLY_CONNECTED", {left, weights, nullptr}, {{"keep_num_dims", left->rank() > 2}});
  }
  constexpr int64_t kHighestRank = 5;
  const int64_t rank = c.output()->rank();
  if (rank > kHighestRank || (rank > kGpuRank && c.output()->type.fixed_shape())) {
    Value* leading =
        c.shape_of(c.op("Add", {c.slice(c.slice(left, left->rank() - 1, 0, 1), left->rank() - 2, 0, 1),
                                c.slice(c.slice(right, right->rank() - 1, 0, 1), right->rank() - 2, 0, 1)}));
    const auto flat = [&](Value* x) {
      return c.unsqueeze(merge_axes(c, c.op("Expand", {x, leading}), 0, rank - 2), {0});
    };
    Value* y = c.op("MatMul", {flat(left), flat(right)});
    return c.reshape(y, c.concat({c.slice(leading, 0, 0, -2), c.sizes_of(y, {2, 3})}, 0));
  }
  return c.emit("BATCH_MATMUL", {left, second}, {{"adj_y", is_transposed}});
}

Outputs batch_norm(Mapping& c) {
  const auto parameters = std::span(c.node.inputs()).subspan(1);
  if (c.attributes.flag("training_mode") || !std::ranges::all_of(parameters, is_stored)) return spelled(c);
  Value* x = c.input();
  Value* factor = c.div(c.input(1), deviation(c, c.input(4), c.attributes.real("epsilon", 1e-5)));
  Value* offset = c.sub(c.input(2), c.mul(c.input(3), factor));
  return c.op("Add", {c.mul(x, along_channels(c, factor, x)), along_channels(c, offset, x)});
}

/// It takes a window that reaches equally far to both sides.
Outputs local_response_norm(Mapping& c) {
  const int64_t size = c.attributes.integer("size");
  if (c.input()->rank() != 4 || size % 2 == 0 || c.input()->dim(1).constant().value_or(0) <= size) return spelled(c);
  // The kernel that LiteRT calls its reference leaves out a channel, so this is a pooling along the channels.
  Value* x = c.channels_last(c.input());
  Value* squares = c.unsqueeze(merge_axes(c, c.mul(x, x), 1, 3), {1});
  Value* means =
      c.op("AveragePool", {c.pad(squares, {0, 0, 0, size / 2, 0, 0, 0, size / 2})}, {{"kernel_shape", Ints{1, size}}});
  Value* base = c.op("Add", {times(c, reshape_to(c, means, c.shape_of(x)), c.attributes.real("alpha", 1e-4)),
                             c.real(c.attributes.real("bias", 1))});
  return c.channels_first(c.mul(x, c.op("Pow", {base, c.real(-c.attributes.real("beta", 0.75))})));
}

}  // namespace

Mappers product_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"MatMul", matmul},
      {"BatchNormalization", batch_norm},
      {"LRN", local_response_norm},
  });
  return kMappers;
}

}  // namespace netgraft::tflite
