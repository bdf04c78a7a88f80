// One step of a recurrent layer, spelled out for where ONNX's operators don't fit.
#pragma once

#include "formats/keras/read/ops/families.hpp"

namespace netgraft::keras {

/// Tensors are [N, features], or [N, C, ...] for a convolutional cell.
class Cell {
 public:
  enum class Kind : uint8_t { Simple, Gru, Lstm };

  /// `type` is the class of the layer or cell whose options start with `prefix`. `features` is the input's size.
  Cell(Context& c, const std::string& type, std::string prefix, Weights& weights, Dim features, DType dtype);

  size_t state_count() const { return kind == Kind::Lstm ? 2 : 1; }
  /// `option` is "activation" or "recurrent_activation".
  std::string function(Context& c, const std::string& option) const;
  /// The input's share of the gates, which doesn't depend on the state.
  Value* project(Builder& b, Value* x) const;
  /// The next states. The first is the output.
  Values step(Context& c, Value* projected, const Values& states) const;

  Kind kind;
  std::string prefix;
  int64_t units;
  /// A CuDNNLSTM or CuDNNGRU, which has no options and can't be stepped.
  bool is_cudnn;
  /// Whether a GRU resets after it has multiplied the state.
  bool resets_after = false;
  /// Only for a convolutional cell.
  std::optional<Window> window;
  /// As Keras stores them, with the gates along the last axis. The biases may be null.
  Value* kernel;
  Value* recurrent_kernel;
  Value* bias = nullptr;
  Value* recurrent_bias = nullptr;

 private:
  Value* recur(Builder& b, Value* state) const;
  Value* gru_step(Context& c, Value* projected, Value* state) const;
};

}  // namespace netgraft::keras
