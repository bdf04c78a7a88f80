#include "formats/tflite/read/ops/call.hpp"

#include <cmath>

#include "analysis/kernels/integer_codes.hpp"
#include "analysis/kernels/kernels.hpp"
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/lone_node.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"

namespace netgraft::tflite {
namespace {

/// The real numbers at the two ends of the codes.
std::pair<double, double> range_of(const Scales& scales) {
  const DType dtype = scales.zero_points.dtype();
  const double count = std::ldexp(1, bit_width(dtype));
  const double lowest = (is_unsigned(dtype) ? 0 : -count / 2) - scales.zero_points.reals().at(0);
  const double scale = scales.scales.reals().at(0);
  return {scale * lowest, scale * (lowest + count - 1)};
}

Value* between(Builder& b, Value* x, double lowest, double highest) {
  if (lowest == 0 && std::isinf(highest) && is_float(x->dtype())) return b.op("Relu", {x});
  const auto bound = [&](double number) { return std::isinf(number) ? nullptr : b.scalar_like(x, number); };
  return std::isinf(lowest) && std::isinf(highest) ? x : b.clip(x, bound(lowest), bound(highest));
}

/// Scales or zero points that broadcast against the codes.
Value* spread(Builder& b, const Tensor& numbers, const Scales& scales, int64_t rank) {
  Value* floats = b.constant(converted(numbers, DType::Float32));
  if (scales.is_uniform()) return floats;
  if (scales.block > 0)
    return b.gather(
        floats, b.div(positions(b, b.integer(numbers.shape()[scales.axis] * scales.block)), b.integer(scales.block)),
        scales.axis);
  return b.unsqueeze(floats, axis_range(1, rank - scales.axis));
}

}  // namespace

Value* Call::dequantized(Builder& b, Value* codes, const Scales& scales) const {
  if (is_float(codes->dtype())) return codes;
  require(codes->dtype() == scales.zero_points.dtype(), "an operand is {}, but its tensor is {}", codes->dtype(),
          scales.zero_points.dtype());
  const bool has_zero_points =
      std::ranges::any_of(scales.zero_points.bytes().view, [](char byte) { return byte != 0; });
  if (is_dequantized() || bit_width(codes->dtype()) > 32 || (codes->dtype() == DType::Int32 && has_zero_points)) {
    const int64_t rank = scales.is_uniform() ? 0 : codes->rank();
    Value* steps =
        codes->constant ? b.constant(converted(*codes->constant, DType::Float32)) : b.cast(codes, DType::Float32);
    if (has_zero_points) steps = b.sub(steps, spread(b, scales.zero_points, scales, rank));
    Value* reals = b.mul(steps, spread(b, scales.scales, scales, rank));
    if (reals->constant) reals->name = codes->name;
    return reals;
  }
  Values operands{codes, b.constant(scales.scales), b.constant(scales.zero_points)};
  Attributes attributes;
  if (!scales.is_uniform()) attributes.set({"axis", scales.axis});
  if (scales.block > 0) attributes.set({"block_size", scales.block});
  if (scales.block > 0 && !has_zero_points) operands.pop_back();
  if (scales.has_4_bits && !has_zero_points && codes->constant) {
    operands[0] = b.constant(packed_nibbles(*codes->constant, DType::Int4, codes->constant->shape()));
    operands[0]->name = codes->name;
  }
  return b.op("DequantizeLinear", operands, attributes);
}

Value* Call::quantized(Builder& b, Value* x, const Scales& scales) const {
  // Besides saving two nodes, this avoids a pair that ONNX Runtime 1.26 removes although others read it.
  const Node* made = x->produced_by("DequantizeLinear");
  if (made != nullptr && scales.is_uniform() && made->inputs().size() == 3 &&
      made->input(1)->constant == scales.scales && made->input(2)->constant == scales.zero_points)
    return made->input(0);
  const Values operands{b.cast(x, DType::Float32), b.constant(scales.scales), b.constant(scales.zero_points)};
  require(scales.block == 0, "a result can't be quantised in blocks");
  const DType dtype = scales.zero_points.dtype();
  if (bit_width(dtype) <= 16)
    return b.op("QuantizeLinear", operands, scales.is_uniform() ? Attributes() : Attributes{{"axis", scales.axis}});
  require(scales.is_uniform(), "a result of type {} can't have a scale for each channel", dtype);
  return b.add(b.cast(b.op("Round", {b.div(operands[0], operands[1])}), dtype), operands[2]);
}

Value* Call::operand(size_t index, const Ints& permutation, std::optional<Scales> scales) {
  Value* x = c.input(index);
  const Node* made = x->produced_by("DequantizeLinear");
  // Weights that an earlier DEQUANTIZE has read.
  if (!scales && made != nullptr && made->input(0)->constant && made->inputs().size() == 3 &&
      made->input(1)->rank() <= 1) {
    x = made->input(0);
    scales = Scales{*made->input(1)->constant, *made->input(2)->constant, made->attributes.integer("axis", 0)};
  }
  x = tensorflow::of_rank(c, x, std::ssize(permutation));
  if (!scales) return c.transpose(x, permutation);
  if (!x->constant) return c.transpose(dequantized(c, x, *scales), permutation);
  Value* moved = c.constant(netgraft::transposed(*x->constant, permutation));
  moved->name = x->name;
  return dequantized(c, moved, scales->transposed(permutation));
}

Value* Call::transposed(size_t index, const Ints& permutation) {
  return operand(index, permutation, input_scales(index));
}

Value* Call::real(size_t index) {
  const auto scales = input_scales(index);
  return scales ? dequantized(c, c.input(index), *scales) : c.input(index);
}

Values Call::reals() {
  Values all;
  for (size_t index = 0; index < c.inputs().size(); ++index) all.push_back(optional_real(index));
  return all;
}

Value* Call::bias(size_t index, size_t data, size_t weights) {
  const auto of_data = input_scales(data);
  const auto of_weights = input_scales(weights);
  if (!has(index) || is_float(c.input(index)->dtype()) || !of_data || !of_weights) return optional_real(index);
  require(of_data->is_uniform() && of_weights->block == 0, "its integer bias can't go with those scales");
  const Tensor products = *c.mul(c.constant(of_data->scales), c.constant(of_weights->scales))->constant;
  const Tensor zeros = broadcast_to(Tensor::scalar(c.input(index)->dtype(), 0), products.shape());
  return operand(index, {0}, Scales{products, zeros});
}

Value* Call::rows_of(size_t index, Value* rows) {
  const auto scales = input_scales(index);
  Value* table = c.input(index);
  if (!scales || is_dequantized() || is_float(table->dtype())) return c.gather(real(index), rows);
  if (scales->is_uniform() || (scales->block == 0 && scales->axis != 0)) {
    Scales moved = *scales;
    if (!moved.is_uniform()) moved.axis += rows->rank() - 1;
    return dequantized(c, c.gather(table, rows), moved);
  }
  const auto for_each_code = [&](const Tensor& numbers) {
    Value* picked = c.cast(c.gather(c.constant(numbers), rows), DType::Float32);
    if (scales->block > 0) return repeat_each(c, picked, c.ints({scales->block}), -1);
    return c.unsqueeze(picked, axis_range(picked->rank(), picked->rank() + table->rank() - 1));
  };
  Value* steps = c.cast(c.gather(table, rows), DType::Float32);
  if (scales->zero_points.uniform_value() != 0) steps = c.sub(steps, for_each_code(scales->zero_points));
  return c.mul(steps, for_each_code(scales->scales));
}

Value* Call::rounded(Builder& b, Value* x, size_t index) const {
  const auto scales = output_scales(index);
  if (!scales) return x;
  if (!is_dequantized()) return dequantized(b, quantized(b, x, *scales), *scales);
  const auto [lowest, highest] = range_of(*scales);
  return between(b, x, lowest, highest);
}

Value* Call::reinterpreted(Builder& b, Value* x, const Scales& from, const Scales& to) {
  if (from == to) return x;
  const double step = to.scales.reals().at(0);
  const double shift = from.zero_points.reals().at(0) - to.zero_points.reals().at(0);
  return b.add(times(b, x, step / from.scales.reals().at(0)), b.real(shift * step));
}

Activation Call::activation() {
  const int64_t code = c.int_attr("activation", 0);
  require(code >= 0 && code <= std::to_underlying(Activation::SignBit), "its fused activation {} is unknown", code);
  return static_cast<Activation>(code);
}

Value* Call::clamped(Value* x) {
  const Activation kind = activation();
  require(kind != Activation::Tanh && kind != Activation::SignBit,
          "its fused activation is TANH or SIGN_BIT, which some of LiteRT's kernels apply and others ignore");
  if (kind != Activation::None) lowest_ = kind == Activation::ReluN1To1 ? -1 : 0;
  if (kind == Activation::ReluN1To1 || kind == Activation::Relu6) highest_ = kind == Activation::Relu6 ? 6 : 1;
  return x;
}

Values Call::finish(Values results) {
  for (size_t index = 0; index < std::min(results.size(), c.source().output_count()); ++index) {
    Value*& y = results[index];
    if (y == nullptr) continue;
    const int64_t rank = notes().integer(output_place(index) + kRankSuffix, 0);
    if (rank > 0 && y->type.is_tensor() && !y->has_rank()) y = tensorflow::of_rank(c, y, rank);
    auto scales = is_float(y->dtype()) ? output_scales(index) : std::nullopt;
    if (scales && moved_operand && input_scales(*moved_operand) && input_scales(*moved_operand)->is_uniform())
      scales = input_scales(*moved_operand);
    if (!scales || !scales->is_uniform()) {
      y = between(c, y, lowest_, highest_);
    } else if (const auto [lowest, highest] = range_of(*scales); is_dequantized()) {
      // Converters drop an activation that the range of the integers implies.
      y = moved_operand ? between(c, y, lowest_, highest_)
                        : between(c, y, std::max(lowest, lowest_), std::min(highest, highest_));
    } else if (const double half_step = scales->scales.reals()[0] / 2;
               lowest + half_step < lowest_ || highest - half_step > highest_) {
      // Rounding first changes nothing, and lets runtimes compute the operator in integers.
      y = between(c, dequantized(c, quantized(c, y, *scales), *scales), lowest_, highest_);
    }
    if (scales && !is_dequantized()) y = quantized(c, y, *scales);
  }
  return results;
}

Values Call::tf_n(std::string_view op, const Values& inputs, Attributes attributes) {
  return tensorflow::translate_node(c, op, inputs, c.source().output_count(), std::move(attributes));
}

Value* Call::tf(std::string_view op, const Values& inputs, Attributes attributes) {
  return tensorflow::translate_node(c, op, inputs, 1, std::move(attributes))[0];
}

Attributes Call::options(std::initializer_list<std::string_view> names) {
  Attributes attributes;
  for (const std::string_view name : names) {
    c.ignore(name);
    if (c.has_attr(name)) attributes.set({name, *notes().find(name)});
  }
  return attributes;
}

}  // namespace netgraft::tflite
