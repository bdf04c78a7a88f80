// State that a model keeps between calls becomes an input, and an output to feed back.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft {

struct State {
  std::string input;
  std::string output;
  /// What the model starts with. Null for zeros.
  const Value* saved = nullptr;
};

inline std::string next_state_name(const std::string& input) { return input + "_next"; }

/// Tells the user what to feed, if there is any state.
void announce_state(const std::vector<State>& states);

}  // namespace netgraft
