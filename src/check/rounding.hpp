// How much rounding lies on the way to each output of two models.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/model.hpp"

namespace netgraft {

/// The errors that rounding explains, as shares of a tensor's scale.
struct Rounding {
  std::string_view precision;
  /// Of one step.
  double step;
  /// Of any model, and of one that is shown to amplify them.
  double usual;
  double highest;
  /// Whether one side computes in a lower precision than the other.
  bool is_lowered = false;
  /// Whether its integers stand for real numbers, so that one may be a step off.
  bool holds_codes = false;
};

/// Where only one side has so few bits: 4, 8, or the 16 of float16.
Rounding lowered_rounding(int bits);

/// By the names of the outputs of `first`. What both models share counts for little: the same weights are exact, and
/// the same quantisation seldom differs. A null `second` stands for one in float32.
std::unordered_map<std::string, Rounding> roundings_between(const Model& first, const Model* second);

}  // namespace netgraft
