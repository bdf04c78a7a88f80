#include "formats/keras/read/ops/cells.hpp"

#include "formats/keras/read/keras.hpp"
#include "support/text.hpp"

namespace netgraft::keras {
namespace {

Cell::Kind kind_of(const std::string& type) {
  if (type == "SimpleRNN" || type == "SimpleRNNCell") return Cell::Kind::Simple;
  if (type == "GRU" || type == "GRUCell" || type == "CuDNNGRU") return Cell::Kind::Gru;
  const bool convolves = type == "ConvLSTM1D" || type == "ConvLSTM2D" || type == "ConvLSTM3D";
  require(type == "LSTM" || type == "LSTMCell" || type == "CuDNNLSTM" || convolves, "the cell {} is not supported; {}",
          type, kHowToExport);
  return Cell::Kind::Lstm;
}

}  // namespace

Cell::Cell(Context& c, const std::string& type, std::string options, Weights& weights, Dim features, DType dtype)
    : kind(kind_of(type)), prefix(std::move(options)), is_cudnn(type.starts_with("CuDNN")) {
  if (type.starts_with("Conv")) window = convolution_window(c, type[type.size() - 2] - '0', prefix);
  units = c.int_attr(prefix + (window ? "filters" : "units"));
  require(units > 0 && units <= INT32_MAX, "it has {} units", units);
  const int64_t width = units * (kind == Kind::Lstm ? 4 : kind == Kind::Gru ? 3 : 1);
  const auto next_kernel = [&](Dim inputs) {
    Shape shape = window ? to_shape(window->kernel) : Shape();
    shape.insert(shape.end(), {inputs, width});
    Value* stored = weights.next(shape, dtype);
    if (!is_cudnn) return stored;
    // Each gate's block holds the elements of its transpose.
    Value* gates = c.transpose(c.reshape(stored, {0, -1, units}), {1, 0, 2});
    return c.reshape(c.transpose(c.reshape(gates, {0, units, -1}), {2, 0, 1}), {-1, width});
  };
  kernel = next_kernel(features);
  recurrent_kernel = next_kernel(units);
  // Files from before that option existed reset before.
  resets_after = kind == Kind::Gru && (is_cudnn || c.flag(prefix + "reset_after"));
  if (!c.flag(prefix + "use_bias", true)) return;
  bias = is_cudnn ? c.reshape(weights.next({2 * width}, dtype), {2, width})
                  : weights.next(resets_after ? Shape{2, width} : Shape{width}, dtype);
  if (bias->rank() == 1) return;
  recurrent_bias = c.gather(bias, c.integer(1));
  bias = c.gather(bias, c.integer(0));
}

std::string Cell::function(Context& c, const std::string& option) const {
  if (is_cudnn) return option == "activation" ? "tanh" : "sigmoid";
  return c.text_attr(prefix + option, "linear");
}

Value* Cell::project(Builder& b, Value* x) const {
  if (window) return convolve(b, x, onnx_kernel(b, kernel), bias, *window, 1);
  Value* product = b.op("MatMul", {x, kernel});
  return bias != nullptr ? b.add(product, bias) : product;
}

Value* Cell::recur(Builder& b, Value* state) const {
  if (window) {
    Window same = plain_window(window->kernel);
    same.auto_pad = "SAME_UPPER";
    return convolve(b, state, onnx_kernel(b, recurrent_kernel), nullptr, same, 1);
  }
  Value* product = b.op("MatMul", {state, recurrent_kernel});
  return recurrent_bias != nullptr ? b.add(product, recurrent_bias) : product;
}

Value* Cell::gru_step(Context& c, Value* projected, Value* state) const {
  const Values inputs = c.split_evenly(projected, 1, 3);
  const Values kernels = resets_after ? Values() : c.split_evenly(recurrent_kernel, 1, 3);
  const Values shares = resets_after ? c.split_evenly(recur(c, state), 1, 3)
                                     : Values{c.op("MatMul", {state, kernels[0]}), c.op("MatMul", {state, kernels[1]})};
  Value* update = activated(c, c.add(inputs[0], shares[0]), prefix + "recurrent_activation");
  Value* reset = activated(c, c.add(inputs[1], shares[1]), prefix + "recurrent_activation");
  Value* share = resets_after ? c.mul(reset, shares[2]) : c.op("MatMul", {c.mul(reset, state), kernels[2]});
  Value* candidate = activated(c, c.add(inputs[2], share), prefix + "activation");
  return c.op("Add", {c.mul(update, state), c.mul(c.sub(c.scalar_like(state, 1), update), candidate)});
}

Values Cell::step(Context& c, Value* projected, const Values& states) const {
  require(!is_cudnn, "a CuDNN layer takes no mask, and no float64");
  if (kind == Kind::Gru) return {gru_step(c, projected, states[0])};
  const auto apply = [&](Value* x, const char* option) {
    require(!window || !lowercase(function(c, option)).contains("softmax"), "its {} can't be a softmax", option);
    return activated(c, x, prefix + option);
  };
  Value* sums = c.add(projected, recur(c, states[0]));
  if (kind == Kind::Simple) return {apply(sums, "activation")};
  const Values gates = c.split_evenly(sums, 1, 4);
  Value* kept = c.mul(apply(gates[1], "recurrent_activation"), states[1]);
  Value* added = c.op("Mul", {apply(gates[0], "recurrent_activation"), apply(gates[2], "activation")});
  Value* memory = c.add(kept, added);
  return {c.op("Mul", {apply(gates[3], "recurrent_activation"), apply(memory, "activation")}), memory};
}

}  // namespace netgraft::keras
