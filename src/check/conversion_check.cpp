#include "check/conversion_check.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "check/output_parts.hpp"
#include "check/wide_range.hpp"
#include "ir/copy_model.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "support/output_transaction.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

ConvertOptions in_full_precision(ConvertOptions options) {
  options.precision.reset();
  options.before_precision = options.after_precision = nullptr;
  return options;
}

}  // namespace

ConversionCheck::ConversionCheck(ConvertOptions& conversion, const CheckOptions& options)
    : conversion_(conversion), options_(options) {
  if (conversion.load.request.random_weights || conversion.keep_unsupported)
    throw UsageError("--check can't run a model with --random-weights or --keep-unsupported");
  conversion.load.request.on_file = [this](std::string_view role, const Path& path) {
    files_[std::string(role)] = path;
  };
  conversion.on_turned = [this](const std::string& name) { interface_.turned.push_back(name); };
}

void ConversionCheck::loaded(const Source& source) {
  format_ = source.format();
  source_contents_ = count_contents(source.model);
  const Values& inputs = source.model.graph->inputs();
  if (source.program) {
    for (const Value* input : inputs) {
      interface_.inputs.push_back(input->name);
      interface_.stated.push_back({input->dtype()});
    }
    return;
  }
  for (size_t i = 0; i < std::min(inputs.size(), source.stated_inputs.size()); ++i) {
    interface_.inputs.push_back(inputs[i]->name);
    interface_.stated.push_back(source.stated_inputs[i]);
  }
}

void ConversionCheck::converted(const Model& result) {
  for (size_t i = 0; i < result.graph->outputs().size(); ++i) {
    interface_.outputs.push_back(result.graph->output_info(i).name);
    interface_.output_types.push_back(result.graph->outputs()[i]->type);
  }
  in_onnx_ = std::make_unique<OnnxRunner>(copy_model(result), "the result");
  const Progress progress("Starting the source's framework");
  source_ =
      adapted(format_ == "onnx" ? onnx_source_runner(conversion_)
                                : framework_runner(format_, conversion_, files_, interface_, options_.data.pythons),
              conversion_, interface_);
}

void ConversionCheck::warn_if_insensitive(Comparison& comparison, const NamedTensors& inputs,
                                          const NamedTensors& outputs) {
  if (inputs.empty()) return;
  const auto is_usable = [](const auto& x) { return is_arithmetic(x.second.dtype()); };
  if (!std::ranges::all_of(inputs, is_usable)) return;
  // The same values in another order are as valid as the first, whoever made them.
  NamedTensors others = inputs;
  for (auto& [name, tensor] : others) {
    Reals values = tensor.reals();
    std::ranges::reverse(values);
    if (is_float(tensor.dtype())) std::ranges::transform(values, values.begin(), [](double x) { return x / 2; });
    tensor = Tensor::of_reals(tensor.dtype(), tensor.shape(), values);
  }
  if (others == inputs) return;
  try {
    const NamedTensors moved = source_->outputs(others);
    if (moved.size() != outputs.size()) return;
    std::map<std::string, bool> has_moved;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [name, tensor] = outputs[i];
      const double least = comparison.rounding_for(name).usual;
      has_moved[output_holding(name, comparison.roundings).value()] |=
          difference_of(tensor, moved[i].second).error() > least;
    }
    Strings unmoved = interface_.outputs;
    std::erase_if(unmoved, [&](const std::string& name) { return has_moved[name]; });
    if (unmoved.empty()) return;
    comparison.notes.push_back(
        fmt::format("Other inputs give the same {}, so the match shows little; use --val-range or --load-inputs.",
                    quoted_list(unmoved)));
    log::warning("{} doesn't depend on the inputs", quoted_list(unmoved));
  } catch (const Error& error) {
    log::verbose("The source doesn't run on other inputs: {}", error.what());
  }
}

std::unique_ptr<OnnxRunner> ConversionCheck::reconverted(const ConvertOptions& options) const {
  const log::Muted quiet;
  return std::make_unique<OnnxRunner>(convert(load_and_cut(options), options), "the translation");
}

/// Finds the shortest run of passes whose absence helps, keeps its last, and goes on with those before.
Strings ConversionCheck::passes_to_blame(const std::function<bool(const ConvertOptions&)>& matches_with) const {
  Strings candidates = pass_names();
  Strings blamed;
  const auto helps = [&](size_t count) {
    ConvertOptions options = conversion_;
    Strings& skipped = options.optimization.skipped;
    skipped.insert(skipped.end(), blamed.begin(), blamed.end());
    skipped.insert(skipped.end(), candidates.begin(), candidates.begin() + static_cast<ptrdiff_t>(count));
    return matches_with(options);
  };
  if (!helps(candidates.size())) return {};
  while (!candidates.empty() && (blamed.empty() || !helps(0))) {
    size_t too_few = 0;
    size_t enough = candidates.size();
    while (enough - too_few > 1) {
      const size_t middle = (too_few + enough) / 2;
      (helps(middle) ? enough : too_few) = middle;
    }
    blamed.push_back(candidates[enough - 1]);
    candidates.resize(enough - 1);
  }
  return blamed;
}

void ConversionCheck::explain(Comparison& comparison, const NamedTensors& inputs, const Judge& matches,
                              Runner& result) {
  const bool is_onnx = result.model() != nullptr;
  const auto matches_with = [&](const ConvertOptions& options) {
    try {
      return matches(*reconverted(options));
    } catch (const Error&) {
      // Without some passes a model may be beyond the opset or the runtime.
      return false;
    }
  };
  const Path& repro = options_.comparing.repro;
  if (!is_onnx && !comparison.matches() && matches(*in_onnx_)) {
    comparison.notes.emplace_back(
        "The model is right in ONNX, so the step to Paddle is to blame, or Paddle's own passes.");
    return trace_difference(comparison, inputs, *in_onnx_, result, repro);
  }
  // The translation alone still has every tensor of the source.
  ConvertOptions plain = in_full_precision(conversion_);
  plain.optimize = false;
  plain.for_target = nullptr;
  const auto translation = reconverted(plain);
  if (comparison.matches() || !matches(*translation))
    return trace_difference(comparison, inputs, comparison.matches() && is_reduced() ? *in_onnx_ : *translation,
                            *source_, repro);

  if (is_reduced() && matches_with(in_full_precision(conversion_))) {
    comparison.notes.emplace_back(
        "The lower precision is to blame; --keep-fp32 or --layer-precisions exempts nodes from it.");
  } else if (comparison.blamed_passes = passes_to_blame(matches_with); !comparison.blamed_passes.empty()) {
    comparison.notes.push_back(fmt::format("The optimisation {} is to blame; --skip-passes {} avoids it.",
                                           quoted_list(comparison.blamed_passes),
                                           fmt::join(comparison.blamed_passes, " ")));
  } else {
    comparison.notes.emplace_back("Simplifying is to blame; --no-optimize avoids it.");
  }
  trace_difference(comparison, inputs, *in_onnx_, *translation, repro);
}

std::unique_ptr<OnnxRunner> ConversionCheck::in_own_precision() const {
  ConvertOptions options = in_full_precision(conversion_);
  try {
    return reconverted(options);
  } catch (const Error& error) {
    // The opset that was asked for may lack the source's types.
    log::verbose("In its own precision it needs another opset: {}", error.what());
    options.opset.reset();
    return reconverted(options);
  }
}

void ConversionCheck::try_wide_range(Comparison& comparison, const InputOptions& data, Runner& result,
                                     std::unique_ptr<OnnxRunner> full) {
  // A lower precision is chosen for the usual range, so it is the translation that has to hold beyond that.
  OnnxRunner& model = full ? *full : *in_onnx_;
  Runner& tried = full ? *full : result;
  Comparison ordinary = comparison;
  ordinary.set_roundings(*model.model(), model.model());
  WideRange wide(ordinary, options_.comparing.tolerances, model);
  const auto mismatch = wide.find_mismatch(data, *source_, tried);
  if (!wide.note().empty())
    comparison.notes.push_back(wide.note() + (full ? " That is in the precision of the source." : ""));
  if (!mismatch) return;
  add_mismatch(comparison, *mismatch);
  if (full) {
    conversion_ = in_full_precision(conversion_);
    in_onnx_ = std::move(full);
  }
  const Judge matches = [&](Runner& runner) {
    const auto outputs = wide.judge(mismatch->inputs, mismatch->expected, runner.outputs(mismatch->inputs));
    return std::ranges::all_of(outputs, [](const ComparedOutput& y) { return y.objection.empty(); });
  };
  explain(comparison, mismatch->inputs, matches, tried);
}

Comparison ConversionCheck::compare(const Path& file, std::unique_ptr<Runner> result) {
  const Progress progress("Checking");
  const bool is_onnx = result == nullptr;
  const std::string label = file.empty() ? "the ONNX model for TensorRT" : file.string();
  if (is_onnx) result = std::make_unique<OnnxRunner>(copy_model(*in_onnx_->model()), label, preview_of(file));
  Comparison blank{.first = source_->label(),
                   .second = is_onnx ? label : fmt::format("{} in {}", file.string(), result->label()),
                   .first_contents = source_contents_,
                   .second_contents = count_contents(*in_onnx_->model())};
  // It shows which low precisions the source had already.
  std::unique_ptr<OnnxRunner> full = is_reduced() ? in_own_precision() : nullptr;
  blank.set_roundings(*in_onnx_->model(), full ? full->model() : in_onnx_->model());
  const Tolerances& tolerances = options_.comparing.tolerances;
  Trials trials;
  Comparison comparison = in_a_telling_range(options_.data, [&](const InputOptions& data) {
    Comparison attempt = blank;
    trials = run_source(*source_, *in_onnx_->model(), data);
    for (const auto& [inputs, expected] : trials.runs)
      compare_outputs(attempt, inputs, expected, result->outputs(inputs), tolerances, *in_onnx_);
    return attempt;
  });
  if (comparison.matches()) {
    warn_if_insensitive(comparison, trials.runs[0].inputs, trials.runs[0].outputs);
    trials.data.float_range = options_.data.float_range;
    try_wide_range(comparison, trials.data, *result, std::move(full));
    if (!comparison.matches() || options_.comparing.report.empty()) return comparison;
  }
  const Trials::Run& worst = trials.runs[comparison.worst().input_set];
  const Judge matches = [&](Runner& runner) {
    Comparison trial = blank;
    compare_outputs(trial, worst.inputs, worst.outputs, runner.outputs(worst.inputs), tolerances, runner);
    return trial.matches();
  };
  explain(comparison, worst.inputs, matches, *result);
  return comparison;
}

}  // namespace netgraft
