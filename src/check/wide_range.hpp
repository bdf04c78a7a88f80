// Compares two models on inputs that are large enough for activations to saturate and clips to bind.
#pragma once

#include <unordered_set>

#include "check/comparison.hpp"

namespace netgraft {

/// Such inputs may lie outside what a model is defined for, and outside where it is well conditioned. So an output
/// counts as wrong only if neither explains its error, and otherwise a narrower range is tried.
class WideRange {
 public:
  /// `ordinary` is a match on the usual inputs. `model` is either side in ONNX. All must outlive this.
  WideRange(const Comparison& ordinary, const Tolerances& tolerances, Runner& model);

  struct Mismatch {
    NamedTensors inputs;
    NamedTensors expected;
    std::vector<ComparedOutput> outputs;
  };
  /// `data` describes the usual inputs. Only those whose values the user has left open are widened.
  std::optional<Mismatch> find_mismatch(const InputOptions& data, Runner& first, Runner& second);
  /// What was tried, for the summary. Empty if there was nothing to widen.
  const std::string& note() const { return note_; }

  /// Leaves out the outputs for which these inputs show nothing.
  std::vector<ComparedOutput> judge(const NamedTensors& inputs, const NamedTensors& first, const NamedTensors& second);

 private:
  bool is_exempt(const std::string& output) const;

  const Comparison& ordinary_;
  const Tolerances& tolerances_;
  Runner& model_;
  /// On the usual inputs: each output's scale, and those that weren't finite even there, as masks aren't.
  std::unordered_map<std::string, double> scales_;
  std::unordered_set<std::string> non_finite_;
  bool was_conclusive_ = true;
  std::string note_;
};

/// Makes the wide inputs the comparison's last set.
void add_mismatch(Comparison& comparison, const WideRange::Mismatch& mismatch);

}  // namespace netgraft
