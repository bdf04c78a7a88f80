// What the recurrent layers share.
#pragma once

#include "formats/tflite/read/ops/call.hpp"

namespace netgraft::tflite {

/// Where one direction of a layer finds its operands.
struct Direction {
  size_t weights;
  size_t state;
  /// The first of the results that is its state.
  size_t next_state;
  std::optional<size_t> second_weights;
  bool is_backward = false;
};

/// An LSTM's, from its direction's first weights. The gates are in the order input, forget, cell, output. Without an
/// input gate, that is 1 less the forget gate.
struct LstmOperands {
  static constexpr size_t kInputWeights = 0;
  static constexpr size_t kRecurrentWeights = 4;
  static constexpr size_t kPeepholes = 8;
  static constexpr size_t kBiases = 11;
  static constexpr size_t kProjection = 15;
  /// Among all operands. A bidirectional layer has none.
  static constexpr size_t kNorms = 20;
};

/// With the weights of an operand, which are [results, terms].
Value* times_weights(Call& call, Value* x, size_t index);
/// As [batch, width]. Frozen zeros fit any batch.
Value* state_of(Call& call, size_t index, Value* sequence, int64_t width);

/// The first of the state is the result of a step.
using RecurrentCell = std::function<Values(Builder&, Value* terms, const Values& state)>;

/// Runs along axis 0 of `terms`. Gives all results, and then the last state.
Values scan_steps(Builder& b, Value* terms, bool is_backward, const Values& state, const RecurrentCell& cell);

/// Whether it is an LSTM with int16 cells and without normalisation, whose scales are all known.
bool has_integer_cells(const Call& call, const Direction& direction);
/// `x` is [time, batch, width]. Gives what scan_steps() does, as codes.
Values integer_lstm(Call& call, Value* x, const Direction& direction);

}  // namespace netgraft::tflite
