// Paddle 1's operators on sequences. Their LoD says where each starts, and ONNX has none, so all rows are one sequence.
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/slicing.hpp"
#include "builder/windows.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

std::string recurrent_activation(Context& c, const char* name, const char* fallback) {
  const std::string chosen = c.text_attr(name, fallback);
  require(chosen == "sigmoid" || chosen == "tanh" || chosen == "relu", "its {} '{}' is not supported", name, chosen);
  return chosen == "sigmoid" ? "Sigmoid" : chosen == "tanh" ? "Tanh" : "Relu";
}

/// The input has been projected on to the gates already, so ONNX's input weights only put those in its order.
struct ProjectedLayer {
  ProjectedLayer(Context& c, const Value* state_weights, int64_t gate_count) : hidden(state_weights->dim(0).value()) {
    require(c.input(0)->rank() == 2 && hidden > 0 && hidden < 1 << 13, "its input or its weights have another shape");
    Value* places = positions(c, c.integer(gate_count * hidden));
    identity = c.cast(c.op("Equal", {c.unsqueeze(places, {1}), places}), c.input(0)->dtype());
    steps = c.unsqueeze(c.input(0), {1});
    attributes = {{"hidden_size", hidden}, {"direction", std::string(c.flag("is_reverse") ? "reverse" : "forward")}};
  }

  /// With zeros for the second half, which is ONNX's bias for the state.
  static Value* as_biases(Builder& b, Value* bias) { return b.pad(bias, {0, 0, 0, bias->dim(1).value()}); }
  static Value* as_state(Builder& b, Value* state) { return state != nullptr ? b.unsqueeze(state, {0}) : nullptr; }

  int64_t hidden;
  Value* identity;
  Value* steps;
  Attributes attributes;
};

/// Its gates are candidate, input, forget and output, and the bias ends in the peepholes of the last three.
Outputs sequence_lstm(Context& c) {
  ProjectedLayer layer(c, c.input(3), 4);
  const auto ordered = [&](Value* x) {
    return c.unsqueeze(c.concat(permuted(c.split_evenly(x, 0, 4), {1, 3, 2, 0}), 0), {0});
  };
  Value* bias = flattened(c, c.input(4));
  Value* peepholes = nullptr;
  if (c.flag("use_peepholes", true))
    peepholes =
        c.unsqueeze(c.concat(permuted(c.split_evenly(c.slice(bias, 0, 4 * layer.hidden), 0, 3), {0, 2, 1}), 0), {0});
  layer.attributes.set({"activations", Strings{recurrent_activation(c, "gate_activation", "sigmoid"),
                                               recurrent_activation(c, "candidate_activation", "tanh"),
                                               recurrent_activation(c, "cell_activation", "tanh")}});
  Value* y = c.op(
      "LSTM",
      {layer.steps, ordered(layer.identity), ordered(c.transpose(c.input(3), {1, 0})),
       ProjectedLayer::as_biases(c, ordered(c.slice(bias, 0, 0, 4 * layer.hidden))), nullptr,
       ProjectedLayer::as_state(c, c.optional_input(1)), ProjectedLayer::as_state(c, c.optional_input(2)), peepholes},
      layer.attributes);
  return c.squeeze(y, {1, 2});
}

/// The weights hold a matrix for the update and reset gates, and after that one for the candidate.
Outputs sequence_gru(Context& c) {
  ProjectedLayer layer(c, c.input(2), 3);
  const int64_t hidden = layer.hidden;
  const Values matrices = c.split(flattened(c, c.input(2)), 0, {2 * hidden * hidden, hidden * hidden});
  Value* weights =
      c.concat({c.reshape(matrices[0], {hidden, 2 * hidden}), c.reshape(matrices[1], {hidden, hidden})}, 1);
  // Unless it is in the original mode, the update gate weighs the candidate, which is ONNX's gate of the negated sum.
  const bool is_original = c.flag("origin_mode");
  const auto arranged = [&](Value* x) {
    Values gates = c.split_evenly(x, 0, 3);
    if (!is_original) gates[0] = c.op("Neg", {gates[0]});
    return c.unsqueeze(c.concat(gates, 0), {0});
  };
  c.choice_attr("gate_activation", {"sigmoid"});
  layer.attributes.set({"activations", Strings{"Sigmoid", recurrent_activation(c, "activation", "tanh")}});
  Value* bias =
      c.optional_input(3) != nullptr ? ProjectedLayer::as_biases(c, arranged(flattened(c, c.input(3)))) : nullptr;
  Value* y = c.op("GRU",
                  {layer.steps, arranged(layer.identity), arranged(c.transpose(weights, {1, 0})), bias, nullptr,
                   ProjectedLayer::as_state(c, c.optional_input(1))},
                  layer.attributes);
  return c.squeeze(y, {1, 2});
}

/// Row i of the result comes from the rows from i + contextStart on, with zeros beyond the ends.
Outputs sequence_convolution(Context& c) {
  require(!c.flag("paddingTrainable") && c.int_attr("contextStride", 1) == 1,
          "only zero padding and stride 1 are supported");
  const int64_t length = c.int_attr("contextLength");
  const int64_t start = c.int_attr("contextStart", 0);
  require(length > 0 && length <= INT32_MAX && start >= INT32_MIN && start <= INT32_MAX, "its context is out of range");
  Value* kernel = c.transpose(split_axis(c, c.input(1), 0, length, -1), {2, 1, 0});
  Window window = plain_window({length});
  const int64_t end = start + length - 1;
  window.pads = {std::max<int64_t>(-start, 0), std::max<int64_t>(end, 0)};
  Value* y = convolve(c, c.unsqueeze(c.transpose(c.input(0), {1, 0}), {0}), kernel, nullptr, window, 1);
  if (start > 0 || end < 0) y = c.slice(y, 2, std::max<int64_t>(start, 0), end < 0 ? end : INT64_MAX);
  return c.transpose(c.squeeze(y, {0}), {1, 0});
}

Outputs sequence_pool(Context& c) {
  Value* x = c.input(0);
  const std::string kind = c.choice_attr("pooltype", {"AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"});
  const double filler = c.real_attr("pad_value", 0);
  if (kind == "FIRST" || kind == "LAST") return c.gather(x, c.ints({kind == "FIRST" ? 0 : -1}));
  Value* count = c.cast(size_of(c, x, 0), x->dtype());
  Value* y = c.reduce(kind == "MAX" ? "ReduceMax" : "ReduceSum", x, {0}, true);
  if (kind == "AVERAGE") y = c.div(y, count);
  if (kind == "SQRT") y = c.div(y, c.op("Sqrt", {count}));
  return choose(c, compare(c, "Greater", count, 0), y, c.scalar_like(x, filler));
}

Outputs sequence_softmax(Context& c) { return c.op("Softmax", {c.input(0)}, {{"axis", 0}}); }
Outputs sequence_reverse(Context& c) { return flipped(c, c.input(0), {0}); }

}  // namespace

Family sequence_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"", "gru", sequence_gru, "Input H0 Weight Bias", "Hidden"},
      {"", "lstm", sequence_lstm, "Input H0 C0 Weight Bias", "Hidden Cell"},
      {"", "sequence_conv", sequence_convolution, "X Filter"},
      {"", "sequence_pool", sequence_pool},
      {"", "sequence_reverse", sequence_reverse, "X", "Y"},
      {"", "sequence_softmax", sequence_softmax},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
