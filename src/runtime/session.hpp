#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/model.hpp"
#include "platform/file_range.hpp"

namespace netgraft {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// The runtime's own optimiser is off where it shall show what a graph means, and on where it shall show what users
/// get. KeepsRoundings is on, but doesn't merge two quantisations in a row, as no other runtime would.
enum class RuntimeOptimizer : uint8_t { Off, On, KeepsRoundings };

/// A model loaded in ONNX Runtime, on the CPU. The library is loaded by the first session. Whatever the runtime refuses
/// is thrown as an Error.
class Session {
 public:
  /// Copies the weights, so this is for small models.
  explicit Session(const Model& model, RuntimeOptimizer optimizer = RuntimeOptimizer::Off);
  explicit Session(const Path& file, RuntimeOptimizer optimizer = RuntimeOptimizer::Off);
  ~Session();

  /// The outputs in the model's order. A sequence `y` comes as `y.length`, `y[0]` and so on, a map as `y.keys` and
  /// `y.values`, and an optional without a value as an empty sequence.
  NamedTensors run(const NamedTensors& inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace netgraft
