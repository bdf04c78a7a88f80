// LSTM, GRU and RNN. A direction is one of Paddle's layers where that computes the same.
#include "builder/slicing.hpp"
#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

using spellings::Direction;

bool is_paddles(const Mapping& c, const Direction& d) {
  const bool has_usual_cell =
      d.activations == spellings::usual_activations(c.node.op) || d.activations == Strings{"Relu"};
  const bool is_stored = d.input_weights->constant && d.state_weights->constant && d.biases[0]->constant;
  return has_usual_cell && is_stored && c.input()->dtype() == DType::Float32 && d.peepholes == nullptr &&
         c.node.input(4) == nullptr && !c.attributes.has("clip") &&
         (c.node.op != "GRU" || c.attributes.flag("linear_before_reset")) && !is_literal(d.biases[0]);
}

Values as_layer(Mapping& c, Value* x, const Direction& d) {
  if (!is_paddles(c, d)) return {};
  const std::string& op = c.node.op;
  const Ints gates = op == "LSTM" ? Ints{0, 2, 3, 1} : op == "GRU" ? Ints{1, 0, 2} : Ints{0};
  const auto turned = [&](Value* y) { return d.is_reversed ? flipped(c, y, {0}) : y; };
  const Dim hidden = d.state_weights->dim(1);
  Values operands{turned(x)};
  std::vector<Type> types{{DType::Float32, Shape{x->dim(0), x->dim(1), hidden}}};
  for (Value* state : d.states) {
    operands.push_back(c.unsqueeze(state, {0}));
    types.push_back({DType::Float32, Shape{1, x->dim(1), hidden}});
  }
  for (Value* weights : {d.input_weights, d.state_weights, d.biases[0], d.biases[1]}) {
    operands.push_back(
        c.constant(c.concat(permuted(c.split_evenly(weights, 0, std::ssize(gates)), gates), 0)->constant.value()));
  }
  const std::string mode = op != "RNN" ? op : d.activations[0] == "Relu" ? "RNN_RELU" : "RNN_TANH";
  Values results =
      c.emit_n(types, op == "LSTM" ? "lstm" : "rnn", operands,
               {{"mode", mode}, {"input_size", d.input_weights->dim(1).value()}, {"hidden_size", hidden.value()}});
  for (Value*& result : results) result = &result == results.data() ? turned(result) : c.squeeze(result, {0});
  return results;
}

Outputs recurrent(Mapping& c) { return spellings::recurrent(c, as_layer); }

}  // namespace

Mappers recurrent_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({{"GRU LSTM RNN", recurrent}});
  return kMappers;
}

}  // namespace netgraft::paddle
