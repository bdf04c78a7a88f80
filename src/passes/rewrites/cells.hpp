// Recognises the step of a recurrent layer in a loop's body by what it computes, however its gates are split up.
#pragma once

#include <optional>

#include "builder/builder.hpp"

namespace netgraft {

struct Cell {
  /// LSTM, GRU or RNN.
  std::string_view op;
  Attributes attributes;
  /// What it reads at each step, [N, I].
  Value* input;
  /// The slot of an LSTM's second state.
  std::optional<size_t> memory;
  /// As ONNX has them. The last is null but for an LSTM with peepholes.
  Value* input_weights;
  Value* state_weights;
  Value* bias;
  Value* peepholes;
};

struct TimeStep {
  /// For each slot, the state before the step and after it.
  Values before;
  Values after;
  /// The values that a cell may read as its input.
  Values inputs;
};

/// The cell whose output is the state in `slot`. Its weights are made as constants through `b`.
std::optional<Cell> cell_of(Builder& b, const TimeStep& step, size_t slot);

}  // namespace netgraft
