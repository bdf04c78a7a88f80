// What TFLite's translators share. They compute with real numbers: quantised operands are dequantised on the way in,
// and results quantised on the way out, which is the form that runtimes fuse into integer kernels.
#pragma once

#include <span>

#include "formats/tflite/scales.hpp"
#include "frontend/context.hpp"

namespace netgraft::tflite {

enum class Activation : uint8_t { None, Relu, ReluN1To1, Relu6, Tanh, SignBit };

class Call {
 public:
  explicit Call(Context& context) : c(context) {}

  Context& c;

  bool has(size_t index) const { return c.optional_input(index) != nullptr; }
  std::optional<Scales> input_scales(size_t index) const { return noted_scales(notes(), input_place(index)); }
  std::optional<Scales> output_scales(size_t index) const { return noted_scales(notes(), output_place(index)); }
  std::optional<Scales> hidden_scales() const { return noted_scales(notes(), kHiddenPlace); }
  DType output_type(size_t index = 0) const { return notes().dtype(output_place(index) + kTypeSuffix); }
  bool is_dequantized() const { return notes().flag(kIsDequantized); }

  /// An operand as real numbers. One that isn't quantised stays as it is.
  Value* real(size_t index);
  /// Null if there is none.
  Value* optional_real(size_t index) { return has(index) ? real(index) : nullptr; }
  Values reals();
  /// Weights are transposed while they are still integers.
  Value* transposed(size_t index, const Ints& permutation);
  /// Integer kernels give it the scale of the products that it is added to. Null if there is none.
  Value* bias(size_t index, size_t data, size_t weights);
  /// The rows of an operand that `rows` picks along axis 0. Only those are dequantised.
  Value* rows_of(size_t index, Value* rows);

  Value* quantized(Builder& b, Value* x, const Scales& scales) const;
  Value* dequantized(Builder& b, Value* codes, const Scales& scales) const;
  /// Rounded to the numbers that the result `index` can hold, if that is quantised.
  Value* rounded(Builder& b, Value* x, size_t index) const;
  /// The real numbers that the codes of `x` stand for when they are read with other scales.
  static Value* reinterpreted(Builder& b, Value* x, const Scales& from, const Scales& to);
  Activation activation();
  /// Applies the fused activation of an operator whose kernels only clamp.
  Value* clamped(Value* x);
  /// Makes the node's results of real ones.
  Values finish(Values results);

  /// Through TensorFlow's translator.
  Value* tf(std::string_view op, const Values& inputs, Attributes attributes = {});
  Values tf_n(std::string_view op, const Values& inputs, Attributes attributes = {});
  /// Those of the options that the node has, which TensorFlow calls the same.
  Attributes options(std::initializer_list<std::string_view> names);

  /// For an operator that only moves the elements of this operand, whatever scale its results state.
  std::optional<size_t> moved_operand;

 private:
  const Attributes& notes() const { return c.source().attributes; }
  Value* operand(size_t index, const Ints& permutation, std::optional<Scales> scales);

  /// What clamped() has left for finish().
  double lowest_ = -HUGE_VAL;
  double highest_ = HUGE_VAL;
};

/// Makes a Translator's function of one that takes a Call.
template <Outputs (*translate)(Call&)>
Outputs on_reals(Context& c) {
  Call call(c);
  return call.finish(translate(call).values);
}

/// The same for an operator that moves the elements of one operand.
template <Outputs (*translate)(Call&), size_t operand = 0>
Outputs moving(Context& c) {
  Call call(c);
  call.moved_operand = operand;
  return call.finish(translate(call).values);
}

/// For an operator that is TensorFlow's `op`, operand for operand, with these options.
template <OpName op, OpName... names>
Outputs as_tf(Call& call) {
  return call.tf_n(op.view(), call.reals(), call.options({names.view()...}));
}

using Family = std::span<const Translator>;

Family arithmetic_ops();
Family custom_ops();
Family indexing_ops();
Family layer_ops();
Family recurrent_ops();
Family shape_ops();
Family stablehlo_ops();
Family structure_ops();

}  // namespace netgraft::tflite
