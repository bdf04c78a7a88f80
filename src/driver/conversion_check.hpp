// `convert --check`.
#pragma once

#include "check/comparison.hpp"
#include "check/trials.hpp"
#include "driver/source_runner.hpp"

namespace netgraft {

/// Follows a conversion step by step, so that nothing is written if the source's framework is missing.
class ConversionCheck {
 public:
  /// Takes a source that is cut, and not yet lowered. The last two must outlive this.
  ConversionCheck(const OpenSource& opened, Pipeline pipeline, const Target& target, const CompareOptions& options);

  /// For what the target does after start().
  void allow_for(const Rounding& rounding) { unseen_rounding_ = rounding; }
  /// Starts the source's framework.
  void start(const OpenSource& opened, const Converted& result);
  /// The model that start() had.
  const Model& model() const { return *converted_->model(); }
  /// `result` runs what was written to `output`.
  Comparison compare(const Path& output, Runner& result);

 private:
  /// Whether a runner's outputs are as expected.
  using Judge = std::function<bool(Runner&)>;

  bool is_reduced() const { return pipeline_.graph.precision.is_chosen(); }
  void warn_if_insensitive(Comparison& comparison, const NamedTensors& inputs, const NamedTensors& outputs);
  /// `full` is the result before its precision was lowered, if it was.
  void try_wide_range(Comparison& comparison, const InputOptions& data, Runner& result,
                      std::unique_ptr<ModelRunner> full);
  void explain(Comparison& comparison, const NamedTensors& inputs, const Judge& matches, Runner& result);
  std::unique_ptr<ModelRunner> in_own_precision() const;
  Strings passes_to_blame(const std::function<bool(const Pipeline&)>& matches_with) const;

  Pipeline pipeline_;
  const Target& target_;
  const CompareOptions& options_;
  /// The pipeline's, unless the source offers better than random numbers.
  InputOptions data_;
  ResultInterface interface_;
  Contents source_contents_;
  /// Of the source's framework or of the target, where the IR doesn't show it.
  std::optional<Rounding> unseen_rounding_;
  std::unique_ptr<Runner> source_;
  std::unique_ptr<ModelRunner> converted_;
  /// It shows quantisation that a legaliser has spelled out in floats. It may be null.
  std::unique_ptr<ModelRunner> before_rewriting_;
};

}  // namespace netgraft
