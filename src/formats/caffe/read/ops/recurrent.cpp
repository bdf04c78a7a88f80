// LSTM and RNN. Their bottoms are the sequence [T, N, ...], the indicators [T, N] that are 0 where a sequence begins,
// perhaps an input that is the same at every step, and with `expose_hidden` the initial state [1, N, H].
//
// ONNX's recurrent operators can't restart in the middle, so they serve only where the indicators are a constant that
// never asks for it. Otherwise the cell is written out in a Loop.
#include <algorithm>
#include <array>

#include "formats/caffe/read/ops/families.hpp"

namespace netgraft::caffe {
namespace {

struct Recurrence {
  int64_t hidden;
  Value* sequence;  ///< [T, N, K]
  Value* indicators;
  Value* input_weights;
  Value* bias;
  Value* steady_term = nullptr;  ///< What the input that never changes adds to the gates.
  Value* hidden_weights;
  Values initial;  ///< Each [1, N, H].
};

Value* times_transposed(Builder& b, Value* x, Value* weights) {
  return b.op("MatMul", {x, b.transpose(weights, {1, 0})});
}

Recurrence recurrence_of(Layer& l, int64_t gates, size_t states) {
  l.ignore("debug_info");  // Logging only.
  Value* x = l.bottom();
  require(x->rank() >= 3 && l.bottom(1)->rank() == 2, "its bottoms should be [T, N, ...] and [T, N], not {} and {}",
          to_string(x->shape()), to_string(l.bottom(1)->shape()));
  const size_t exposed = l.flag("expose_hidden") ? states : 0;
  const size_t count = l.bottoms().size();
  require((count == 2 + exposed || count == 3 + exposed) && l.top_count() == 1 + exposed,
          "it needs {} or {} bottoms, and {} tops", 2 + exposed, 3 + exposed, 1 + exposed);
  for (const int64_t axis : {0, 1}) unify(x->dim(axis), l.bottom(1)->dim(axis));

  Recurrence r{.hidden = l.positive_param("num_output"), .indicators = l.bottom(1)};
  const int64_t width = gates * r.hidden;
  r.input_weights = l.take_blob({width, product(sizes_between(x, 2))});
  r.sequence = x->rank() == 3 ? x : l.reshape(x, Ints{0, 0, r.input_weights->dim(1).value()});
  r.bias = l.take_blob({width});
  if (count == 3 + exposed) {
    Value* steady = l.as_matrix(l.bottom(2), 1);
    r.steady_term = times_transposed(l, steady, l.take_blob({width, steady->dim(1)}));
  }
  r.hidden_weights = l.take_blob({width, r.hidden});
  Value* zeros = l.fill(l.concat({l.ints({1}), l.sizes_of(x, {1}), l.ints({r.hidden})}, 0), l.real(0));
  for (size_t i = 0; i < states; ++i) {
    r.initial.push_back(exposed > 0 ? l.bottom(count - states + i) : zeros);
    require_same_shape(r.initial.back(), zeros);
  }
  return r;
}

bool never_restarts(const Recurrence& r) {
  if (!r.indicators->constant || r.steady_term != nullptr) return false;
  const Reals values = r.indicators->constant->reals();
  const auto batch = std::min(r.indicators->dim(1).value(), std::ssize(values));
  return std::all_of(values.begin() + batch, values.end(), [](double value) { return value == 1; });
}

/// The hidden state at every step [T, N, H], and then the final states. `order` lists Caffe's gates in ONNX's order.
Values run_natively(Layer& l, std::string_view op, const Recurrence& r, const Ints& order) {
  const auto arranged = [&](Value* weights) {
    return l.unsqueeze(l.concat(permuted(l.split_evenly(weights, 0, std::ssize(order)), order), 0), {0});
  };
  Value* bias = l.pad(arranged(r.bias), {0, 0, 0, r.bias->dim(0).value()});
  Values operands{r.sequence, arranged(r.input_weights), arranged(r.hidden_weights), bias, nullptr};
  Value* continues = l.unsqueeze(l.slice(r.indicators, 0, 0, 1), {2});
  for (Value* state : r.initial) operands.push_back(l.mul(state, continues));
  Values results = l.op_n(op, operands, 1 + r.initial.size(), {{"hidden_size", r.hidden}});
  results[0] = l.squeeze(results[0], {1});
  return results;
}

/// From the summed gates and the states, which are already scaled by the indicator, to the next states.
using Cell = Values (*)(Builder&, Value* gates, const Values& states);

Values rnn_cell(Builder& b, Value* gates, const Values& /*states*/) { return {b.op("Tanh", {gates})}; }

Values lstm_cell(Builder& b, Value* gates, const Values& states) {
  enum Gate : uint8_t { kInput, kForget, kOutput, kCandidate };
  Values parts = b.split_evenly(gates, -1, 4);
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = b.op(i == kCandidate ? "Tanh" : "Sigmoid", {parts[i]});
  Value* cell = b.op("Add", {b.mul(parts[kForget], states.back()), b.mul(parts[kInput], parts[kCandidate])});
  return {b.mul(parts[kOutput], b.op("Tanh", {cell})), cell};
}

/// Returns what run_natively() does.
Values run_in_loop(Layer& l, const Recurrence& r, Cell cell) {
  Value* input_terms = l.add(times_transposed(l, r.sequence, r.input_weights), r.bias);
  if (r.steady_term != nullptr) input_terms = l.add(input_terms, r.steady_term);
  Value* indicators = l.unsqueeze(r.indicators, {2});
  Value* hidden_weights = l.transpose(r.hidden_weights, {1, 0});
  Values operands{l.squeeze(l.sizes_of(r.sequence, {0}), {0}), l.scalar(DType::Bool, 1)};
  operands.insert(operands.end(), r.initial.begin(), r.initial.end());

  Node& loop = *l.begin("Loop", operands, r.initial.size() + 1);
  Graph& body = loop.add_region("body");
  Builder b = l.inside(body);
  Value* step = body.add_input("step", {DType::Int64, Shape()});
  body.add_output(body.add_input("running", {DType::Bool, Shape()}));
  Value* continues = b.gather(indicators, step);
  Values states;
  for (const Value* state : r.initial) states.push_back(b.mul(body.add_input("state", state->type), continues));
  Value* gates = b.op("Add", {b.op("MatMul", {states[0], hidden_weights}), b.gather(input_terms, step)});
  states = cell(b, gates, states);
  for (Value* state : states) body.add_output(state);
  body.add_output(b.squeeze(states[0], {0}));

  Values results = l.finish(loop);
  std::ranges::rotate(results, results.end() - 1);
  // Inference doesn't know how often a Loop runs.
  results[0] = l.reshape(results[0], l.concat({l.sizes_of(r.sequence, {0, 1}), l.ints({r.hidden})}, 0));
  return results;
}

Outputs lstm(Layer& l) {
  const Recurrence r = recurrence_of(l, 4, 2);
  return never_restarts(r) ? run_natively(l, "LSTM", r, {0, 2, 1, 3}) : run_in_loop(l, r, lstm_cell);
}

Outputs rnn(Layer& l) {
  const Recurrence r = recurrence_of(l, 1, 1);
  Values results = never_restarts(r) ? run_natively(l, "RNN", r, {0}) : run_in_loop(l, r, rnn_cell);
  Value* projected = times_transposed(l, results[0], l.take_blob({r.hidden, r.hidden}));
  results[0] = l.op("Tanh", {l.add(projected, l.take_blob({r.hidden}))});
  return results;
}

/// Takes the cell's state, the gates and the indicators of one step.
Outputs lstm_unit(Layer& l) {
  const Values states = lstm_cell(l, l.bottom(1), {l.mul(l.bottom(0), l.aligned(l.bottom(2), l.bottom(0), 0))});
  return {states[1], states[0]};
}

}  // namespace

Family recurrent_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"LSTM", layer<lstm, 2, 5>},
      {"LSTMUnit", layer<lstm_unit, 3>},
      {"RNN", layer<rnn, 2, 4>},
  });
  return kTranslators;
}

}  // namespace netgraft::caffe
