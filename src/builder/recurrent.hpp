// Recurrent layers as cuDNN defines them, which PyTorch and Paddle follow.
#pragma once

#include <functional>
#include <span>

#include "builder/builder.hpp"

namespace netgraft {

/// An LSTM's gates are in the order input, forget, cell, output, and a GRU's in the order reset, update, new.
enum class Recurrence : uint8_t { Tanh, Relu, Gru, Lstm };

/// Those of one direction, with the gates along axis 0. Both biases may be null.
struct RecurrentWeights {
  Value* input;
  Value* state;
  Value* input_bias;
  Value* state_bias;
};

/// From `x` [T, N, I] and states [directions, N, H] to [T, N, directions * H] and the final states. `lengths` is an
/// int32 vector, or null. `options` are attributes of the ONNX node, and outrank those that follow from `cell`.
Values recurrent_layer(Builder& b, Recurrence cell, Value* x, std::span<const RecurrentWeights> directions,
                       const Values& states, Value* lengths, const Attributes& options = {});

/// Runs `count` layers, each on the result of the one before. States are [count * directions, N, H]. `layer` gets the
/// number of its first direction among all, and its own states, and answers as recurrent_layer() does.
Values stacked_layers(Builder& b, int64_t count, int64_t directions, Value* x, const Values& states,
                      const std::function<Values(int64_t first, Value* x, const Values& states)>& layer);

}  // namespace netgraft
