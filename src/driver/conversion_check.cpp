#include "driver/conversion_check.hpp"

#include <fmt/ranges.h>
#include <algorithm>
#include <map>

#include "check/wide_range.hpp"
#include "driver/registry.hpp"
#include "ir/copy_model.hpp"
#include "passes/optimize.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "workers/output_parts.hpp"

namespace netgraft {
namespace {

Pipeline in_full_precision(Pipeline pipeline) {
  // Quantising has frozen the weights, and the interface must stay the same.
  pipeline.needs.frozen_weights = pipeline.needs.frozen_weights || pipeline.graph.precision.has_integer_weights();
  pipeline.graph.precision = {};
  return pipeline;
}

std::unique_ptr<ModelRunner> reconverted(const Pipeline& pipeline) {
  const log::Muted quiet;
  return std::make_unique<ModelRunner>(pipeline.run().model, "the translation");
}

}  // namespace

ConversionCheck::ConversionCheck(const OpenSource& opened, Pipeline pipeline, const Target& target,
                                 const CompareOptions& options)
    : pipeline_(std::move(pipeline)),
      target_(target),
      options_(options),
      data_(pipeline_.data),
      source_contents_(count_contents(opened->interface())),
      unseen_rounding_(opened->request().findings->rounds_activations ? std::optional(lowered_rounding(8))
                                                                      : std::nullopt) {
  interface_.inputs = names_of(opened->interface().graph->inputs());
  interface_.stated = opened->stated_inputs();
  const auto& sample = opened->request().findings->sample_inputs;
  constexpr size_t kSampleSets = 3;
  for (size_t set = 0; sample && !pipeline_.data.is_chosen() && set < kSampleSets; ++set) {
    NamedTensors& inputs = data_.sets.emplace_back();
    for (Tensor& tensor : sample(*opened->interface().graph, set))
      inputs.emplace_back(interface_.inputs[inputs.size()], std::move(tensor));
  }
}

void ConversionCheck::start(const OpenSource& opened, const Converted& result) {
  const Graph& graph = *result.model.graph;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    interface_.outputs.push_back(graph.output_info(i).name);
    interface_.output_types.push_back(graph.outputs()[i]->type);
  }
  interface_.transposed = result.transposed;
  interface_.layout = pipeline_.graph.layout.value_or(ImageLayout::ChannelsFirst);
  converted_ = std::make_unique<ModelRunner>(copy_model(result.model), "the result");
  if (std::ranges::contains(result.refusals, true, &Refusal::is_rewritten)) {
    Pipeline plain = in_full_precision(pipeline_);
    plain.legalizer = nullptr;
    before_rewriting_ = reconverted(plain);
  }
  const Progress progress("Starting the source's framework");
  source_ = source_runner(opened, pipeline_, interface_);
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

/// Finds the shortest run of passes whose absence helps, keeps its last, and goes on with those before.
Strings ConversionCheck::passes_to_blame(const std::function<bool(const Pipeline&)>& matches_with) const {
  Strings candidates = pass_names();
  Strings blamed;
  const auto helps = [&](size_t count) {
    Pipeline pipeline = pipeline_;
    Strings& skipped = pipeline.graph.skipped_passes;
    skipped.insert(skipped.end(), blamed.begin(), blamed.end());
    skipped.insert(skipped.end(), candidates.begin(), candidates.begin() + static_cast<ptrdiff_t>(count));
    return matches_with(pipeline);
  };
  if (!helps(candidates.size())) return {};
  while (!candidates.empty() && (blamed.empty() || !helps(0))) {
    size_t too_few = 0;
    size_t enough = candidates.size();
    while (enough - too_few > 1) {
      const size_t middle = (too_few + enough) / 2;
      if (helps(middle)) {
        enough = middle;
      } else {
        too_few = middle;
      }
    }
    blamed.push_back(candidates[enough - 1]);
    candidates.resize(enough - 1);
  }
  return blamed;
}

void ConversionCheck::explain(Comparison& comparison, const NamedTensors& inputs, const Judge& matches,
                              Runner& result) {
  const auto matches_with = [&](const Pipeline& pipeline) {
    try {
      return matches(*reconverted(pipeline));
    } catch (const Error&) {
      // Without some passes a model may be beyond the opset or the runtime.
      return false;
    }
  };
  const Path& repro = options_.repro;
  if (target_.name != native_target().name && !comparison.matches() && matches(*converted_)) {
    comparison.notes.push_back(
        fmt::format("The model is right in ONNX, so the step to {0} is to blame, or {0}'s own passes.", target_.title));
    return trace_difference(comparison, inputs, *converted_, result, repro);
  }
  // The translation alone still has every tensor of the source.
  Pipeline plain = in_full_precision(pipeline_);
  plain.graph.optimize = false;
  plain.legalizer = nullptr;
  const auto translation = reconverted(plain);
  if (comparison.matches() || !matches(*translation))
    return trace_difference(comparison, inputs, comparison.matches() && is_reduced() ? *converted_ : *translation,
                            *source_, repro);

  if (is_reduced() && matches_with(in_full_precision(pipeline_))) {
    comparison.notes.emplace_back(
        "The lower precision is to blame; --keep-fp32 or --layer-precisions exempts nodes from it.");
  } else if (before_rewriting_ && matches(*before_rewriting_)) {
    comparison.notes.push_back(fmt::format("The rewriting of nodes for {} is to blame.", target_.title));
  } else if (comparison.blamed_passes = passes_to_blame(matches_with); !comparison.blamed_passes.empty()) {
    comparison.notes.push_back(fmt::format("The optimisation {} is to blame; --skip-passes {} avoids it.",
                                           quoted_list(comparison.blamed_passes),
                                           fmt::join(comparison.blamed_passes, " ")));
  } else {
    comparison.notes.emplace_back("Simplifying is to blame; --no-optimize avoids it.");
  }
  trace_difference(comparison, inputs, *converted_, *translation, repro);
}

std::unique_ptr<ModelRunner> ConversionCheck::in_own_precision() const {
  Pipeline pipeline = in_full_precision(pipeline_);
  try {
    return reconverted(pipeline);
  } catch (const Error& error) {
    // The opset that was asked for may lack the source's types.
    log::verbose("In its own precision it needs another opset: {}", error.what());
    pipeline.graph.opset.reset();
    return reconverted(pipeline);
  }
}

void ConversionCheck::try_wide_range(Comparison& comparison, const InputOptions& data, Runner& result,
                                     std::unique_ptr<ModelRunner> full) {
  // A lower precision is chosen for the usual range, so it is the translation that has to hold beyond that.
  ModelRunner& model = full ? *full : *converted_;
  Runner& tried = full ? *full : result;
  Comparison ordinary = comparison;
  ordinary.set_roundings(*model.model(), before_rewriting_ ? before_rewriting_->model() : model.model());
  WideRange wide(ordinary, options_.tolerances, model);
  const auto mismatch = wide.find_mismatch(data, *source_, tried);
  if (!wide.note().empty())
    comparison.notes.push_back(wide.note() + (full ? " That is in the precision of the source." : ""));
  if (!mismatch) return;
  add_mismatch(comparison, *mismatch);
  if (full) {
    pipeline_ = in_full_precision(pipeline_);
    converted_ = std::move(full);
  }
  const Judge matches = [&](Runner& runner) {
    const auto outputs = wide.judge(mismatch->inputs, mismatch->expected, runner.outputs(mismatch->inputs));
    return std::ranges::all_of(outputs, [](const ComparedOutput& y) { return y.objection.empty(); });
  };
  explain(comparison, mismatch->inputs, matches, tried);
}

Comparison ConversionCheck::compare(const Path& output, Runner& result) {
  const Progress progress("Checking");
  Comparison blank{
      .first = source_->label(),
      .second = result.model() != nullptr ? result.label() : fmt::format("{} in {}", output.string(), result.label()),
      .first_contents = source_contents_,
      .second_contents = count_contents(*converted_->model())};
  // It shows which low precisions the source had already.
  std::unique_ptr<ModelRunner> full = is_reduced() ? in_own_precision() : nullptr;
  blank.set_roundings(*converted_->model(), full ? full->model() : converted_->model());
  if (before_rewriting_) blank.set_roundings(*converted_->model(), before_rewriting_->model());
  if (pipeline_.source.options.has("--dequantize")) {
    // The source computes with the integers that the result no longer has.
    Pipeline quantized = in_full_precision(pipeline_);
    quantized.source.options.erase("--dequantize");
    blank.set_roundings(*converted_->model(), reconverted(quantized)->model());
  }
  if (unseen_rounding_) blank.allow_for(*unseen_rounding_);
  const Tolerances& tolerances = options_.tolerances;
  Trials trials;
  Comparison comparison = in_a_telling_range(data_, [&](const InputOptions& data) {
    Comparison attempt = blank;
    trials = run_source(*source_, *converted_->model(), data);
    for (const auto& [inputs, expected] : trials.runs)
      compare_outputs(attempt, inputs, expected, result.outputs(inputs), tolerances, *converted_);
    return attempt;
  });
  if (comparison.matches()) {
    warn_if_insensitive(comparison, trials.runs[0].inputs, trials.runs[0].outputs);
    trials.data.float_range = pipeline_.data.float_range;
    // Its integers end at the usual range.
    if (!pipeline_.source.options.has("--dequantize") && !unseen_rounding_)
      try_wide_range(comparison, trials.data, result, std::move(full));
    if (!comparison.matches() || options_.report.empty()) return comparison;
  }
  const Trials::Run& worst = trials.runs[comparison.worst().input_set];
  const Judge matches = [&](Runner& runner) {
    Comparison trial = blank;
    compare_outputs(trial, worst.inputs, worst.outputs, runner.outputs(worst.inputs), tolerances, runner);
    return trial.matches();
  };
  explain(comparison, worst.inputs, matches, result);
  return comparison;
}

}  // namespace netgraft
