// The fused operator behind paddle.nn.LSTM, GRU and SimpleRNN. Each layer becomes one ONNX operator.
#include "builder/recurrent.hpp"
#include "builder/arithmetic.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

Outputs recurrent(Context& c) {
  for (const char* name : {"dropout_prob", "seed"}) c.ignore(name);       // Training only.
  for (const char* name : {"input_size", "hidden_size"}) c.ignore(name);  // The weights say these.
  const int64_t directions = c.flag("is_bidirec") ? 2 : 1;
  const int64_t layers = c.int_attr("num_layers", 1);
  const std::string mode = c.choice_attr("mode", {"RNN_TANH", "RNN_RELU", "LSTM", "GRU"});
  const Recurrence cell = mode == "LSTM"       ? Recurrence::Lstm
                          : mode == "GRU"      ? Recurrence::Gru
                          : mode == "RNN_RELU" ? Recurrence::Relu
                                               : Recurrence::Tanh;
  const size_t states = cell == Recurrence::Lstm ? 2 : 1;
  const Values initial = required_list(c, 1);
  // For each layer and direction the input's weights and the state's, and then all the biases in the same order.
  const Values parameters = required_list(c, 2);
  const int64_t biases = std::ssize(parameters) / 2;
  require(parameters.size() % (4 * directions) == 0 && biases / (2 * directions) == layers,
          "it has {} parameters, but needs 4 for each layer and direction", parameters.size());
  require(initial.size() == states, "it has {} initial states, but needs {}", initial.size(), states);
  Value* lengths = c.optional_input(3) != nullptr ? c.cast(c.input(3), DType::Int32) : nullptr;

  const auto layer = [&](int64_t first, Value* x, const Values& starts) {
    std::vector<RecurrentWeights> weights;
    for (int64_t i = 2 * first; i < 2 * (first + directions); i += 2) {
      weights.push_back({parameters[i], parameters[i + 1], parameters[biases + i], parameters[biases + i + 1]});
    }
    return recurrent_layer(c, cell, x, weights, starts, lengths);
  };
  Values results = stacked_layers(c, layers, directions, c.input(0), initial, layer);
  // After an empty sequence runtimes give zeros, and Paddle the initial state.
  if (lengths != nullptr) {
    for (size_t i = 0; i < states; ++i) {
      results[1 + i] = c.where(c.unsqueeze(compare(c, "Greater", lengths, 0), {1}), results[1 + i], initial[i]);
    }
  }
  results.insert(results.begin() + 1, nullptr);
  return results;
}

}  // namespace

Family recurrent_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"rnn rnn_", "rnn", recurrent, "Input PreState WeightList SequenceLength", "Out - State"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
