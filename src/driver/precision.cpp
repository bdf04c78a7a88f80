#include "driver/precision.hpp"

#include <algorithm>

#include "check/activations.hpp"
#include "check/peaks.hpp"
#include "passes/retype.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using Text = const std::string&;

std::pair<std::string, DType> parse_typed_name(Text text) {
  const auto [name, type] = split_name(text);
  const auto dtype = dtype_named(type);
  if (name.empty() || !dtype || !is_arithmetic(*dtype))
    throw UsageError(fmt::format("'{}' is not of the form NAME:float16", text));
  return {name, *dtype};
}

void add_calibration_options(OptionTable& table, Precision& precision) {
  const auto calibration = [&precision]() -> CalibrationOptions& {
    return precision.calibration ? *precision.calibration : precision.calibration.emplace();
  };
  table.flag("--int8", "Compute convolutions and products in 8 bits, calibrated on the input data", precision.int8);
  table.option("--int8-max-error", "X",
               "Layers stay in floats until the error on the data is at most this share of the outputs' deviation "
               "(default: 0.1)",
               [calibration](Text text) {
                 const double error = calibration().most_error.emplace(parse_real(text).value_or(0));
                 if (!(error > 0)) throw UsageError(fmt::format("'{}' is not a number above 0", text));
               });
  table.option("--calibration-method", "entropy|minmax|percentile",
               "How ranges are chosen (default: entropy, unless the target has its own)",
               [calibration](Text text) { calibration().method = text; });
  table.option(
      "--calib-base-cls,--calibration-base-class", "CLASS", "The same, by the name of a calibrator class",
      [calibration](Text text) {
        const std::string name = parse_choice(text, {"iint8entropycalibrator2", "iint8entropycalibrator",
                                                     "iint8minmaxcalibrator", "iint8legacycalibrator"});
        calibration().method = name.contains("entropy") ? "entropy" : name.contains("minmax") ? "minmax" : "percentile";
      });
  table.option("--quantile", "X", "The share of the values that percentile keeps (default: 0.9999)",
               [calibration](Text text) {
                 const double share = calibration().quantile = parse_real(text).value_or(0);
                 if (share > 0 && share <= 1) return;
                 throw UsageError(fmt::format("'{}' is not a number above 0 and up to 1", text));
               });
  table
      .option("--calibration-cache", "FILE", "A file of ranges: read if it exists, and otherwise written",
              [calibration](Text text) { calibration().cache = text; })
      .role = Option::Role::Cache;
  table.option("--calibrate-from", "data|cache|random|any",
               "data or cache, if both are given; random, for timing; or any, the first of cache, data and random",
               [calibration](Text text) {
                 using enum CalibrationOptions::Source;
                 const std::map<std::string, CalibrationOptions::Source> sources{
                     {"data", Data}, {"cache", Cache}, {"random", Random}, {"any", FirstFound}};
                 calibration().source = sources.at(text);
               });
}

void add_weight_options(OptionTable& table, Precision& precision) {
  table.option("--quantize", "dynamic-int8|weights-int8|weights-int4",
               "Store weights as integers. It needs no data, but 4 bits and dynamic-int8 gain from --load-inputs",
               [&](Text text) {
                 using enum WeightScheme;
                 const std::map<std::string, WeightScheme> schemes{
                     {"dynamic-int8", Dynamic8}, {"weights-int8", Blocks8}, {"weights-int4", Blocks4}};
                 precision.weights = schemes.at(text);
               });
  table.option("--block-size", "N",
               "How many weights share a scale: 16, 32, 64, 128 or 256 (default: 32, or 64 for 8 bits)",
               [&](Text text) { precision.block = std::stoi(parse_choice(text, {"16", "32", "64", "128", "256"})); });
  table.list("--quantize-exclude", "NAME_OR_OP",
             "Leave these nodes, or all nodes of these operators, out of --quantize and --int8",
             append_to(precision.excluded));
}

bool is_among(const Node& node, const Strings& names) {
  return std::ranges::any_of(names, [&](Text name) { return name == node.op || is_named(node, name); });
}

Int8Plan plan_for(Model& model, const Precision& precision, const Int8Layers& layers, const InputOptions& data) {
  CalibrationOptions options = precision.calibration.value_or(CalibrationOptions());
  if (options.method.empty()) options.method = "entropy";
  // Single nodes are the user's own choice, and the old command lines know no bound.
  const bool is_bounded = precision.int8 && options.source != CalibrationOptions::Source::FirstFound;
  const Int8Budget budget{.most_error = options.most_error.value_or(is_bounded ? kUsualInt8Error : HUGE_VAL),
                          .may_smooth = options.cache.empty()};
  Int8Plan plan;
  Ranges ranges = calibrate(model, tensors_to_calibrate(*model.graph, layers), data, options, [&](Ranges& measured) {
    plan = plan_within_budget(model, layers, measured, data, budget);
    measured = plan.ranges;
  });
  plan.ranges = std::move(ranges);
  require(plan.error || !options.most_error, "--int8-max-error needs data to measure the error on; give --load-inputs");
  return plan;
}

void report_layers(const LayerCounts& counts, const Int8Plan& plan) {
  require(counts.quantized > 0, "{}",
          counts.without_range > 0
              ? "the calibration cache has none of this model's tensors; delete it to calibrate anew"
              : "it has no convolution or matrix product, outside branches and loops, to compute in 8 bits");
  log::info("{} layers compute in 8 bits", counts.quantized);
  if (!plan.smoothing.empty()) log::info("The outliers of {} tensors were moved into weights", plan.smoothing.size());
  if (counts.without_range == 0) return;
  if (plan.error) {
    log::info("{} layers stay in floats, to keep the error under its bound", counts.without_range);
  } else {
    log::warning("{} layers stay in floats, as the calibration cache lacks their inputs", counts.without_range);
  }
}

/// Scales came for each channel with opset 13, and in 16 bits with 19.
int opset_for_quantizing(const Precision& precision, IntegerForm form) {
  const int for_weights = precision.weights ? lowest_opset_for(*precision.weights, form) : 0;
  return std::max(precision.has_16_bits() ? 19 : 13, for_weights);
}

}  // namespace

bool Precision::quantizes() const {
  return int8 || std::ranges::contains(layers, DType::Int8, &std::pair<std::string, DType>::second);
}

int Precision::lowest_opset(IntegerForm form) const {
  if (std::ranges::contains(layers, DType::BFloat16, &NamedDTypes::value_type::second)) return kOpsetForBFloat16;
  return has_integer_weights() ? opset_for_quantizing(*this, form) : 0;
}

void add_options(OptionTable& table, Precision& precision) {
  const auto choose = [&precision](DType dtype) {
    if (precision.floats.value_or(dtype) != dtype) throw UsageError("--fp16, --bf16 and --fp32 exclude one another");
    precision.floats = dtype;
  };
  table.group("Precision");
  table.flag("--fp16,--fp-to-fp16", "Compute in float16 where that is safe; inputs and outputs keep their types",
             [choose] { choose(DType::Float16); });
  table.flag("--bf16", "The same with bfloat16", [choose] { choose(DType::BFloat16); });
  table.flag("--fp32", "Widen float16 and bfloat16 to float32, in inputs and outputs too",
             [choose] { choose(DType::Float32); });
  table.list("--keep-fp32", "NAME_OR_OP", "Leave these nodes, or all nodes of these operators, in float32",
             append_to(precision.kept));
  add_weight_options(table, precision);
  add_calibration_options(table, precision);
  table.list("--layer-precisions", "NODE:TYPE", "Compute these nodes in float32, float16, bfloat16 or int8",
             [&](Text text) {
               const DType dtype = precision.layers.emplace_back(parse_typed_name(text)).second;
               if (!is_float(dtype) && dtype != DType::Int8)
                 throw UsageError(fmt::format("a node can't be made to compute in {}", dtype));
             });
  table.list("--tensor-dtypes,--tensor-datatypes", "NAME:TYPE", "Give inputs and outputs other types",
             [&](Text text) { precision.interface.push_back(parse_typed_name(text)); });
}

void require_consistent(const Precision& precision, std::optional<int> opset, IntegerForm form) {
  if (!precision.kept.empty() && !precision.has_16_bits()) throw UsageError("--keep-fp32 goes with --fp16 or --bf16");
  if (precision.calibration && !precision.quantizes()) throw UsageError("the flags for calibration go with --int8");
  if (precision.weights && precision.quantizes()) throw UsageError("--quantize and --int8 exclude each other");
  if (precision.block && precision.weights.value_or(WeightScheme::Dynamic8) == WeightScheme::Dynamic8)
    throw UsageError("--block-size goes with --quantize weights-int8 or weights-int4");
  if (!precision.excluded.empty() && !precision.has_integer_weights())
    throw UsageError("--quantize-exclude goes with --quantize or --int8");
  if (const int lowest = opset_for_quantizing(precision, form);
      precision.has_integer_weights() && opset && *opset < lowest)
    throw UsageError(fmt::format("these precisions need --opset {} or later", lowest));
}

void apply_precision(Model& model, const Precision& precision, IntegerForm form, const InputOptions& data,
                     std::optional<Int8Plan>& plan) {
  Strings kept = precision.kept;
  for (const auto& [name, dtype] : precision.layers) {
    require_node(model, name);
    if (dtype == DType::Float32 && precision.has_16_bits()) kept.push_back(name);
  }
  for (Text name : precision.excluded) {
    if (!std::ranges::contains(model.graph->all_nodes(), name, &Node::op)) require_node(model, name);
  }
  const NodeChoice is_free = [&](const Node& node) {
    return !is_among(node, kept) && !is_among(node, precision.excluded);
  };
  const bool was_quantized = precision.int8 && has_quantized_layers(*model.graph);
  if (was_quantized) log::info("The model is quantised already, and stays so; it needs no calibration");
  const NodeChoice gets_8_bits = [&](const Node& node) {
    for (const auto& [name, dtype] : precision.layers) {
      if (is_named(node, name)) return dtype == DType::Int8;
    }
    return precision.int8 && !was_quantized && is_free(node);
  };
  const Int8Layers layers{.is_chosen = gets_8_bits, .form = form};
  const bool calibrates =
      precision.quantizes() && !(was_quantized && tensors_to_calibrate(*model.graph, layers).empty());
  if (calibrates) {
    // That gives the tensors the names which the plan knows them by.
    tensors_to_calibrate(*model.graph, layers);
    if (!plan) plan = plan_for(model, precision, layers, data);
    smooth(model, plan->smoothing, gets_8_bits);
  }
  if (precision.floats) {
    PrecisionOptions options{.dtype = *precision.floats, .kept = kept};
    options.keeps_structure = precision.has_16_bits() && (precision.has_integer_weights() || !precision.layers.empty());
    if (precision.has_16_bits() && !data.is_generated())
      options.measure = [&data](const Model& wide) { return measure_peaks(wide, data); };
    reduce_precision(model, options);
  }
  for (const auto& [name, dtype] : precision.layers) {
    if (is_float(dtype)) retype_nodes(model, name, dtype);
  }
  if (calibrates) report_layers(quantize(model, plan->ranges, plan->means, layers), *plan);
  if (precision.weights) {
    WeightOptions options{.scheme = *precision.weights, .form = form, .is_chosen = is_free};
    options.block = precision.block;
    if (!data.is_generated())
      options.measure = [&](const Values& tensors) { return channel_powers(model, tensors, data); };
    quantize_weights(model, options);
  }
  for (const auto& [name, dtype] : precision.interface) retype_interface(model, name, dtype);
}

}  // namespace netgraft
