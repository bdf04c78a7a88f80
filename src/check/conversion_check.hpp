// `convert --check`.
#pragma once

#include "check/comparison.hpp"
#include "check/inputs.hpp"
#include "check/source_runner.hpp"
#include "check/trials.hpp"

namespace netgraft {

struct CheckOptions {
  InputOptions data;
  CompareOptions comparing;
};

/// Follows a conversion step by step, so that nothing is written if the source's framework is missing.
class ConversionCheck {
 public:
  /// Has `conversion` report what the check needs to know. Both must outlive this.
  ConversionCheck(ConvertOptions& conversion, const CheckOptions& options);

  void loaded(const Source& source);
  /// Starts the source's framework.
  void converted(const Model& result);
  /// `result` runs what was written. If it is null, the ONNX `file` is, and with no file the converted model.
  Comparison compare(const Path& file, std::unique_ptr<Runner> result = nullptr);
  const Strings& outputs() const { return interface_.outputs; }

 private:
  /// Whether a runner's outputs are as expected.
  using Judge = std::function<bool(Runner&)>;

  bool is_reduced() const { return conversion_.precision || conversion_.after_precision; }
  void warn_if_insensitive(Comparison& comparison, const NamedTensors& inputs, const NamedTensors& outputs);
  /// `full` is the result before its precision was lowered, if it was.
  void try_wide_range(Comparison& comparison, const InputOptions& data, Runner& result,
                      std::unique_ptr<OnnxRunner> full);
  void explain(Comparison& comparison, const NamedTensors& inputs, const Judge& matches, Runner& result);
  std::unique_ptr<OnnxRunner> reconverted(const ConvertOptions& options) const;
  std::unique_ptr<OnnxRunner> in_own_precision() const;
  Strings passes_to_blame(const std::function<bool(const ConvertOptions&)>& matches_with) const;

  ConvertOptions conversion_;
  const CheckOptions& options_;
  std::string format_;
  Files files_;
  Interface interface_;
  Contents source_contents_;
  std::unique_ptr<Runner> source_;
  std::unique_ptr<OnnxRunner> in_onnx_;
};

}  // namespace netgraft
