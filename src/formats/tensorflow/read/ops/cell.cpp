// Fused recurrent cells. Each has one matrix for its input and its state together.
#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/recurrent.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"

namespace netgraft::tensorflow {
namespace {

Value* affine(Builder& b, Value* x, Value* state, Value* weights, Value* bias) {
  return b.add(b.op("MatMul", {b.concat({x, state}, 1), weights}), bias);
}

Outputs gru_cell(Context& c) {
  Value* x = of_rank(c, c.input(0), 2);
  Value* state = of_rank(c, c.input(1), 2);
  const Values gates = c.split_evenly(c.op("Sigmoid", {affine(c, x, state, c.input(2), c.input(4))}), 1, 2);
  Value* fresh = c.op("Tanh", {affine(c, x, c.mul(state, gates[0]), c.input(3), c.input(5))});
  return {gates[0], gates[1], fresh, c.add(c.mul(gates[1], c.sub(state, fresh)), fresh)};
}

/// The places of an LSTM's results that are also its state.
constexpr size_t kCell = 1;
constexpr size_t kHidden = 6;

struct Lstm {
  /// `first` is the place of the input x, which the other operands follow.
  Lstm(Context& c, size_t first)
      : cell(of_rank(c, c.input(first + 1), 2)),
        hidden(of_rank(c, c.input(first + 2), 2)),
        weights(c.input(first + 3)),
        bias(c.input(first + 7)) {
    const bool is_second_version = c.source_op().ends_with("V2");
    order = is_second_version ? Ints{0, 1, 2, 3} : Ints{0, 2, 1, 3};
    forget_bias = is_second_version ? 0 : c.real_attr("forget_bias", 1);
    limit = c.real_attr("cell_clip", is_second_version ? 0 : 3);
    if (c.flag("use_peephole")) peepholes = {c.input(first + 4), c.input(first + 5), c.input(first + 6)};
  }

  /// The parts of the last axis for the input gate, the forget gate, the cell and the output gate.
  Values by_gate(Builder& b, Value* x) const { return permuted(b.split_evenly(x, -1, 4), order); }
  Value* with_forget_bias(Builder& b, Value* x) const {
    return forget_bias == 0 ? x : b.add(x, b.scalar_like(x, forget_bias));
  }

  /// The seven results of one step.
  Values step(Builder& b, Value* x, Value* old_cell, Value* old_hidden) const {
    const Values sums = by_gate(b, affine(b, x, old_hidden, weights, bias));
    const auto gate = [&](Value* sum, size_t peephole, Value* seen) {
      return b.op("Sigmoid", {peepholes.empty() ? sum : b.add(sum, b.mul(seen, peepholes[peephole]))});
    };
    Value* input = gate(sums[0], 0, old_cell);
    Value* forget = gate(with_forget_bias(b, sums[1]), 1, old_cell);
    Value* fresh = b.op("Tanh", {sums[2]});
    Value* new_cell = b.op("Add", {b.mul(input, fresh), b.mul(forget, old_cell)});
    if (limit > 0) new_cell = clipped(b, new_cell, -limit, limit);
    Value* output = gate(sums[3], 2, new_cell);
    Value* squashed = b.op("Tanh", {new_cell});
    return {input, new_cell, forget, output, fresh, squashed, b.mul(output, squashed)};
  }

  Value* cell;
  Value* hidden;
  Value* weights;
  Value* bias;
  Values peepholes;
  Ints order;
  double forget_bias;
  double limit;
};

Outputs lstm_cell(Context& c) {
  const Lstm lstm(c, 0);
  return lstm.step(c, of_rank(c, c.input(0), 2), lstm.cell, lstm.hidden);
}

/// The hidden state at every step, from ONNX's LSTM.
Value* lstm_layer(Builder& b, const Lstm& lstm, Value* x) {
  const int64_t width = lstm.weights->dim(1).value() / 4;
  Value* matrix = b.transpose(b.concat(lstm.by_gate(b, lstm.weights), 1), {1, 0});
  Values biases = lstm.by_gate(b, lstm.bias);
  biases[1] = lstm.with_forget_bias(b, biases[1]);
  const RecurrentWeights weights{b.slice(matrix, 1, 0, -width), b.slice(matrix, 1, -width), b.concat(biases, 0),
                                 b.fill(b.ints({4 * width}), b.scalar_like(x, 0))};
  const Values states{b.unsqueeze(lstm.hidden, {0}), b.unsqueeze(lstm.cell, {0})};
  return recurrent_layer(b, Recurrence::Lstm, x, {&weights, 1}, states, nullptr)[0];
}

/// The `wanted` results at every step.
Values scan_steps(Builder& b, const Lstm& lstm, Value* x, const Ints& wanted) {
  Node& scan = *b.begin("Scan", {lstm.cell, lstm.hidden, x}, 2 + wanted.size(), {{"num_scan_inputs", 1}});
  Graph& body = scan.add_region("body");
  Builder inner = b.inside(body);
  Value* cell = body.add_input("cell", lstm.cell->type);
  Value* hidden = body.add_input("hidden", lstm.hidden->type);
  Value* row = body.add_input("x", {x->dtype(), Shape{x->dim(1), x->dim(2)}});
  const Values results = lstm.step(inner, row, cell, hidden);
  body.add_output(results[kCell]);
  body.add_output(results[kHidden]);
  for (Value* result : permuted(results, wanted)) body.add_output(result);
  const Values outputs = b.finish(scan);
  return {outputs.begin() + 2, outputs.end()};
}

/// Steps from seq_len_max on give zeros. TensorFlow promises that of the two states, and leaves the gates unwritten.
Outputs lstm_sequence(Context& c) {
  const Lstm lstm(c, 1);
  Value* x = of_rank(c, c.input(1), 3);
  Ints wanted = axis_range(0, kHidden + 1);
  std::erase_if(wanted, [&](int64_t index) { return !c.is_output_used(index); });
  // ONNX's LSTM gives no other result at every step, and its clip applies to the gates.
  const bool is_plain = wanted == Ints{kHidden} && lstm.limit <= 0 && lstm.peepholes.empty() &&
                        lstm.weights->type.fixed_shape().has_value();
  const Values sequences = is_plain ? Values{lstm_layer(c, lstm, x)} : scan_steps(c, lstm, x, wanted);
  Value* length = as_index(c, c.input(0));
  const bool runs_through = elements_of(length)->at(0) == x->dim(0);
  Value* is_run = c.op("Less", {positions(c, size_of(c, x, 0), 2), length});
  Values results(kHidden + 1);
  for (size_t i = 0; i < wanted.size(); ++i) {
    results[wanted[i]] = runs_through ? sequences[i] : c.where(is_run, sequences[i], c.scalar_like(x, 0));
  }
  return results;
}

}  // namespace

Family cell_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"BlockLSTM", lstm_sequence},
      {"BlockLSTMV2", lstm_sequence},
      {"GRUBlockCell", gru_cell},
      {"LSTMBlockCell", lstm_cell},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
