#include "driver/own_precision.hpp"

#include <unordered_set>
#include "check/activations.hpp"
#include "check/error_meter.hpp"
#include "driver/pipeline.hpp"
#include "passes/retype.hpp"
#include "platform/error.hpp"
#include "platform/input_files.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "support/text.hpp"
#include "surgery/interface.hpp"

namespace netgraft {
namespace {

bool holds_codes(const Precision& precision, const NamedDTypes::value_type& entry) {
  return precision.int8 && (entry.second == DType::Int8 || entry.second == DType::UInt8);
}

/// Runs a file as netgraft reads it.
class FileCalibrator final : public Calibrator {
 public:
  FileCalibrator(const CalibrationOptions& options, const InputOptions& data) : options_(options), data_(data) {}

  Extents measure(const Path& in_floats, const Strings& tensors) override {
    const bool is_random = options_.source == CalibrationOptions::Source::Random;
    require(is_random || !data_.is_generated(),
            "computing in 8 bits needs real inputs to calibrate on: give them with --load-inputs or "
            "--data-loader-script. For timing alone, use --calibrate-from random");
    if (data_.is_generated()) log::warning("Calibrating on random data, so the result is good for timing only");
    const Model model = read_back(in_floats, false);
    const std::unordered_set<std::string> wanted(tensors.begin(), tensors.end());
    Values found = inner_tensors(*model.graph);
    for (const Values* ends : {&model.graph->inputs(), &model.graph->outputs()})
      found.insert(found.end(), ends->begin(), ends->end());
    std::erase_if(found, [&](const Value* x) { return !wanted.contains(x->name); });
    Extents extents;
    watch_tensors(model, found, data_, [&](size_t index, const Tensor& content) {
      Extent& extent = extents[found[index]->name];
      content.stream_reals([&](std::span<const double> piece, int64_t /*first*/) {
        for (const double x : piece)
          extent = {std::min(extent.lowest, x), std::isnan(x) ? HUGE_VAL : std::max(extent.highest, x)};
      });
    });
    if (!options_.method.empty() && options_.method != "minmax") {
      for (const auto& [name, limit] : calibrate(model, names_of(found), data_, options_, [](Ranges&) {}))
        extents[name] = {std::max(extents[name].lowest, -limit), std::min(extents[name].highest, limit)};
    }
    if (!data_.is_generated()) meter_.emplace(model, data_);
    return extents;
  }

  std::optional<double> error_of(const Path& trial, size_t most_sets) override {
    return meter_ ? std::optional(meter_->error_of(read_back(trial, true), most_sets)) : std::nullopt;
  }

 private:
  static Model read_back(const Path& file, bool simplifies) {
    const log::Muted quiet;
    const Peeking peeking;
    Pipeline reading{.source = {.path = file}, .graph = {.optimize = simplifies}};
    const OpenSource opened = open_source(reading.source);
    Model model = reading.convert(opened).model;
    if (simplifies) opened->choose_storage(model);
    return model;
  }

  const CalibrationOptions& options_;
  const InputOptions& data_;
  std::optional<ErrorMeter> meter_;
};

}  // namespace

void require_fit_for_own(const Precision& precision, const Target& target) {
  const auto refuse_if = [&](bool is_given, std::string_view option) {
    if (is_given) throw UsageError(fmt::format("{} doesn't apply to {}", option, target.title));
  };
  refuse_if(precision.floats == DType::BFloat16, "--bf16");
  refuse_if(!precision.layers.empty(), "--layer-precisions");
  refuse_if(precision.calibration && !precision.calibration->cache.empty(),
            "--calibration-cache, whose ranges have no sign,");
  refuse_if(precision.has_16_bits() && precision.has_integer_weights(), "--fp16 with --int8 or --quantize");
}

Precision left_to_passes(const Precision& precision) {
  Precision left{.interface = precision.interface};
  if (precision.floats == DType::Float32) left.floats = DType::Float32;
  std::erase_if(left.interface, [&](const auto& entry) { return holds_codes(precision, entry); });
  return left;
}

std::optional<double> lower_in_target(TargetWriter& writer, Model& model, const Precision& precision,
                                      const InputOptions& data) {
  const CalibrationOptions options = precision.calibration.value_or(CalibrationOptions());
  FileCalibrator calibrator(options, data);
  OwnPrecision own{.halves_weights = precision.has_16_bits(),
                   .weights = precision.weights,
                   .block = precision.block,
                   .calibrator = precision.int8 ? &calibrator : nullptr,
                   .most_error = options.most_error.value_or(kUsualInt8Error)};
  const Graph& graph = *model.graph;
  for (const auto& entry : precision.interface) {
    if (!holds_codes(precision, entry)) continue;
    const auto is_meant = [&](const std::string& name, const Value* x) {
      return goes_by(name, entry.first) && x->dtype() == DType::Float32;
    };
    bool is_found = std::ranges::any_of(graph.inputs(), [&](const Value* x) { return is_meant(x->name, x); });
    for (size_t i = 0; i < graph.outputs().size(); ++i)
      is_found = is_found || is_meant(graph.output_info(i).name, graph.outputs()[i]);
    require(is_found, "--tensor-dtypes names '{}', which is no float input or output", entry.first);
    own.interface.push_back(entry);
  }
  Strings spared = precision.excluded;
  spared.insert(spared.end(), precision.kept.begin(), precision.kept.end());
  const auto is_called = [](const Node& node, const std::string& name) {
    return node.op == name || is_named(node, name) || (node.origin && node.origin->op == name);
  };
  for (const std::string& name : spared)
    require(std::ranges::any_of(graph.all_nodes(), [&](const Node* node) { return is_called(*node, name); }),
            "there is no node or operator '{}'", name);
  own.is_chosen = [&](const Node& node) {
    return std::ranges::none_of(spared, [&](const std::string& name) { return is_called(node, name); });
  };
  return writer.lower_precision(model, own);
}

std::optional<Rounding> rounding_in_target(const Precision& precision) {
  if (precision.weights == WeightScheme::Blocks4) return lowered_rounding(4);
  if (precision.has_integer_weights()) return lowered_rounding(8);
  return precision.has_16_bits() ? std::optional(lowered_rounding(16)) : std::nullopt;
}

}  // namespace netgraft
