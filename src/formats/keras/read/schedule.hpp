#pragma once

#include <map>

#include "formats/keras/read/arguments.hpp"

namespace netgraft::keras {

/// The calls of a functional model's layers, and the order in which Keras makes them.
class Schedule {
 public:
  struct Call {
    const Layer* layer;
    /// Which of its layer's calls this is.
    size_t number;
    Json arguments;
  };

  Schedule(const Layer& model, int version);

  /// The index of the call that an argument or an input refers to.
  size_t find(const Reference& reference) const;
  /// Of the calls that the outputs need, but for those of input layers. The order matters to masks.
  std::vector<size_t> order() const;

  std::vector<Call> calls;
  std::vector<Reference> inputs;
  std::vector<Reference> outputs;

 private:
  struct Span {
    size_t first;
    size_t count;
    /// What references call the first one.
    int64_t base = 0;
  };

  std::vector<size_t> finishing_order(const std::vector<std::vector<size_t>>& sources) const;

  int version_;
  std::map<std::string, Span> spans_;
};

}  // namespace netgraft::keras
