// Functions that TensorFlow, Keras's backend and keras.ops all have.
#include <algorithm>

#include "builder/arithmetic.hpp"
#include "builder/einsum.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/lambda/expressions.hpp"
#include "formats/keras/read/lambda/library.hpp"
#include "formats/keras/read/ops/call.hpp"

namespace netgraft::keras::python {

Object einsum_call(Call& call) {
  Keywords arguments{{"subscripts", call["equation"]}};
  for (const Object& operand : call["*operands"].items())
    arguments[call.tracer.heap.text(std::to_string(arguments.size() - 1))] = operand;
  return call.tracer.emit("ops.Einsum", arguments);
}

/// TensorFlow lists the sizes of the parts, and keras.ops the places between them.
Object split_call(Call& call) {
  const bool lists_sizes = call.function == "tf.split";
  const Object& parts = call[lists_sizes ? "num_or_size_splits" : "indices_or_sections"];
  if (parts.is_integer()) return call.forward_to_list(parts.integer());
  return call.forward_to_list(length_of_list(call.tracer.tensor(parts), "parts") + (lists_sizes ? 0 : 1));
}

Object unstack_call(Call& call) {
  if (!call["num"].is<None>()) return call.forward_to_list(call["num"].integer());
  const Dim size = call.tracer.tensor(call.first())->dim(call["axis"].integer());
  require(size.is_constant(), "it unstacks a dynamic dimension; fix that with --input-shapes");
  return call.forward_to_list(size.value());
}

Object top_k_call(Call& call) { return call.forward_to_list(2); }

/// No runtime draws the framework's numbers, so the seed is of no use.
Object random_call(Call& call) {
  Tracer& tracer = call.tracer;
  const DType dtype = dtype_in(call["dtype"]).value_or(DType::Float32);
  require(is_float(dtype), "only floats are supported");
  const bool is_normal = call.function.ends_with("normal");
  Value* noise = tf_op(tracer.c, is_normal ? "RandomStandardNormal" : "RandomUniform",
                       {tracer.tensor(call["shape"], DType::Int64)}, {{"dtype", dtype}});
  const Object offset = call[is_normal ? "mean" : "minval"];
  const Object scale = is_normal ? call["stddev"] : calculate(tracer, Arithmetic::Subtract, call["maxval"], offset);
  return calculate(tracer, Arithmetic::Add, calculate(tracer, Arithmetic::Multiply, noise, scale), offset);
}

Object static_shape_call(Call& call) { return call.tracer.shape_of(call.tensor("x")); }
Object rank_call(Call& call) { return call.tensor("x")->rank(); }

Value* tensor_dot(Tracer& tracer, Value* x, Value* y, const Ints& x_axes, const Ints& y_axes) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
  require(x_axes.size() == y_axes.size() && x->rank() + y->rank() <= std::ssize(kLetters), "its axes don't fit");
  const std::string left(kLetters.substr(0, x->rank()));
  std::string right(kLetters.substr(x->rank(), y->rank()));
  for (size_t i = 0; i < x_axes.size(); ++i)
    right[normalize_axis(y_axes[i], y->rank())] = left[normalize_axis(x_axes[i], x->rank())];
  std::string kept = left + right;
  std::erase_if(kept, [&](char letter) { return left.contains(letter) && right.contains(letter); });
  const std::string_view equation = tracer.heap.text(fmt::format("{},{}->{}", left, right, kept));
  return tracer.emit("ops.Einsum", {{"0", x}, {"1", y}, {"subscripts", equation}});
}

}  // namespace netgraft::keras::python
