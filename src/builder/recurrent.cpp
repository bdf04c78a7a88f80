#include "builder/recurrent.hpp"

namespace netgraft {

Values recurrent_layer(Builder& b, Recurrence cell, Value* x, std::span<const RecurrentWeights> directions,
                       const Values& states, Value* lengths, const Attributes& options) {
  const Ints gate_order = cell == Recurrence::Lstm  ? Ints{0, 3, 1, 2}
                          : cell == Recurrence::Gru ? Ints{1, 0, 2}
                                                    : Ints{0};
  const auto stacked = [&](Value* RecurrentWeights::* parameter) {
    Values parts;
    for (const RecurrentWeights& weights : directions) {
      const Values gates = b.split_evenly(weights.*parameter, 0, std::ssize(gate_order));
      parts.push_back(b.unsqueeze(b.concat(permuted(gates, gate_order), 0), {0}));
    }
    return b.concat(parts, 0);
  };
  Values operands{x, stacked(&RecurrentWeights::input), stacked(&RecurrentWeights::state), nullptr, lengths};
  if (directions[0].input_bias != nullptr) {
    operands[3] = b.concat({stacked(&RecurrentWeights::input_bias), stacked(&RecurrentWeights::state_bias)}, 1);
  }
  operands.insert(operands.end(), states.begin(), states.end());

  const int64_t hidden = directions[0].state->dim(1).value();
  Attributes attributes{{"hidden_size", hidden}};
  if (cell == Recurrence::Gru) attributes.set({"linear_before_reset", 1});
  if (cell == Recurrence::Relu) attributes.set({"activations", Strings(directions.size(), "Relu")});
  if (directions.size() == 2) attributes.set({"direction", std::string("bidirectional")});
  for (const Attribute& option : options) attributes.set(option);
  const char* op = cell == Recurrence::Lstm ? "LSTM" : cell == Recurrence::Gru ? "GRU" : "RNN";
  Values results = b.op_n(op, operands, 1 + states.size(), attributes);
  Value*& y = results[0];
  y = directions.size() == 1 ? b.squeeze(y, {1}) : b.reshape(b.transpose(y, {0, 2, 1, 3}), Ints{0, 0, 2 * hidden});
  return results;
}

Values stacked_layers(Builder& b, int64_t count, int64_t directions, Value* x, const Values& states,
                      const std::function<Values(int64_t first, Value* x, const Values& states)>& layer) {
  std::vector<Values> finals(states.size());
  for (int64_t first = 0; first < count * directions; first += directions) {
    Values own = states;
    for (Value*& state : own) state = count == 1 ? state : b.slice(state, 0, first, first + directions);
    const Values results = layer(first, x, own);
    x = results[0];
    for (size_t i = 0; i < finals.size(); ++i) finals[i].push_back(results[1 + i]);
  }
  Values results{x};
  for (const Values& parts : finals) results.push_back(b.concat(parts, 0));
  return results;
}

}  // namespace netgraft
