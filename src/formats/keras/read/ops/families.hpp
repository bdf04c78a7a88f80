// The families of Keras translators, and what they share. Each file ends in its table; operators.cpp joins them.
#pragma once

#include "builder/windows.hpp"
#include "formats/keras/read/ops/call.hpp"

namespace netgraft::keras {

using Family = std::span<const Translator>;

Family activation_layers();
Family array_operators();
Family attention_layers();
Family convolution_layers();
Family core_layers();
Family elementwise_operators();
Family image_layers();
Family indexing_operators();
Family lambda_layers();
Family merge_layers();
Family normalization_layers();
Family preprocessing_layers();
Family qkeras_layers();
Family raw_operators();
Family recurrent_layers();
Family reduction_operators();
Family reshaping_layers();

/// Applies the function or layer that the attribute `option` names.
Value* activated(Context& c, Value* x, const std::string& option = "activation");
/// Keras 2 and 3 differ in it.
double hard_sigmoid_slope(Context& c);
/// Over all of `axes` together.
Value* softmax_over(Builder& b, Value* x, const Ints& axes);
/// As the Softmax layer does it. `mask` may be null.
Value* masked_softmax(Context& c, Value* x, Value* mask, const Ints& axes);
/// Divides by the Euclidean norm, or by `least` if that is more.
Value* unit_length(Builder& b, Value* x, const Ints& axes, double least);

/// Reads kernel_size, strides, dilation_rate and padding.
Window convolution_window(Context& c, int64_t rank, const std::string& prefix = "");

/// The type in which an operator computes on these arguments, and then each in that type.
Values promoted(Context& c, const Strings& names);
/// An operator's first argument.
inline Value* first(Context& c) { return promoted(c, {given_name(c, {"0", "x"})})[0]; }
/// The names of a list's items.
Strings items_of(Context& c, const std::string& list);
/// Integers and bools become float32, as keras.ops makes them.
inline Value* as_float(Builder& b, Value* x) { return is_float(x->dtype()) ? x : b.cast(x, DType::Float32); }
/// The type that holds both, by the rules of keras.ops.
DType common_dtype(DType left, DType right);
inline bool is_tensorflow(const Context& c) { return c.source_op().starts_with("tf."); }

}  // namespace netgraft::keras
