// The fused operator behind paddle.nn.LSTM, GRU and SimpleRNN. Each layer becomes one ONNX operator.
#include "frameworks/paddle/ops/families.hpp"
#include "lowering/arithmetic.hpp"

namespace netgraft::paddle {
namespace {

struct Cell {
  std::string_view op;
  /// Paddle's gates in ONNX's order.
  Ints gates;
  size_t states = 1;
  Attributes attributes;
};

Cell read_cell(Context& c, int64_t directions) {
  const std::string mode = c.choice_attr("mode", {"RNN_TANH", "RNN_RELU", "LSTM", "GRU"});
  Cell cell{"RNN", {0}};
  if (mode == "LSTM") cell = {"LSTM", {0, 3, 1, 2}, 2};
  if (mode == "GRU") cell = {"GRU", {1, 0, 2}, 1, {{"linear_before_reset", 1}}};
  if (mode == "RNN_RELU") cell.attributes.set({"activations", Strings(directions, "Relu")});
  if (directions == 2) cell.attributes.set({"direction", std::string("bidirectional")});
  cell.attributes.set({"hidden_size", c.int_attr("hidden_size", 100)});
  return cell;
}

/// One of a layer's parameters for all directions. `first` is that of the forward one, and the other is two further on.
Value* stacked(Builder& b, const Cell& cell, const Values& parameters, int64_t first, int64_t directions) {
  Values parts;
  for (int64_t direction = 0; direction < directions; ++direction) {
    const Values gates = b.split_evenly(parameters[first + (2 * direction)], 0, std::ssize(cell.gates));
    parts.push_back(b.unsqueeze(b.concat(permuted(gates, cell.gates), 0), {0}));
  }
  return b.concat(parts, 0);
}

/// [T, directions, N, H] to [T, N, directions * H].
Value* joined_directions(Builder& b, Value* y, int64_t directions, int64_t hidden) {
  return directions == 1 ? b.squeeze(y, {1}) : b.reshape(b.transpose(y, {0, 2, 1, 3}), Ints{0, 0, directions * hidden});
}

Outputs recurrent(Context& c) {
  for (const char* name : {"dropout_prob", "seed"}) c.ignore(name);  // Training only.
  c.ignore("input_size");                                            // The weights say it.
  const int64_t directions = c.flag("is_bidirec") ? 2 : 1;
  const int64_t layers = c.int_attr("num_layers", 1);
  const Cell cell = read_cell(c, directions);
  const Values initial = required_list(c, 1);
  // For each layer and direction the input's weights and the state's, and then all the biases in the same order.
  const Values parameters = required_list(c, 2);
  const int64_t biases = std::ssize(parameters) / 2;
  require(parameters.size() % (4 * directions) == 0 && biases / (2 * directions) == layers,
          "it has {} parameters, but needs 4 for each layer and direction", parameters.size());
  require(initial.size() == cell.states, "it has {} initial states, but needs {}", initial.size(), cell.states);
  Value* lengths = c.optional_input(3) != nullptr ? c.cast(c.input(3), DType::Int32) : nullptr;

  Value* x = c.input(0);
  std::vector<Values> finals(cell.states);
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto parameter = [&](int64_t offset) {
      return stacked(c, cell, parameters, (2 * directions * layer) + offset, directions);
    };
    Values operands{x, parameter(0), parameter(1), c.concat({parameter(biases), parameter(biases + 1)}, 1), lengths};
    for (Value* state : initial) {
      operands.push_back(layers == 1 ? state : c.slice(state, 0, layer * directions, (layer + 1) * directions));
    }
    const Values results = c.op_n(cell.op, operands, 1 + cell.states, cell.attributes);
    x = joined_directions(c, results[0], directions, cell.attributes.integer("hidden_size"));
    for (size_t i = 0; i < cell.states; ++i) finals[i].push_back(results[1 + i]);
  }

  Values results{x, nullptr};
  for (size_t i = 0; i < cell.states; ++i) {
    Value* state = c.concat(finals[i], 0);
    // After an empty sequence runtimes give zeros, and Paddle the initial state.
    if (lengths != nullptr) state = c.where(c.unsqueeze(compare(c, "Greater", lengths, 0), {1}), state, initial[i]);
    results.push_back(state);
  }
  return results;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"rnn rnn_", "rnn", recurrent, "Input PreState WeightList SequenceLength", "Out - State"},
});

}  // namespace

Family recurrent_ops() { return kOperators; }

}  // namespace netgraft::paddle
