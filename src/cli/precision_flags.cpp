#include "cli/precision_flags.hpp"

#include <algorithm>

#include "check/peaks.hpp"
#include "cli/common_flags.hpp"
#include "cli/data_flags.hpp"
#include "passes/retype.hpp"
#include "support/error.hpp"

#include "support/text.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

std::pair<std::string, DType> parse_typed_name(Text text) {
  const auto [name, type] = split_name(text);
  const auto dtype = dtype_named(type);
  if (name.empty() || !dtype || !is_arithmetic(*dtype))
    throw UsageError(fmt::format("'{}' is not of the form NAME:float16", text));
  return {name, *dtype};
}

void add_calibration_flags(Command& command, PrecisionFlags& flags) {
  const auto calibration = [&flags]() -> CalibrationOptions& {
    flags.tunes_calibration = true;
    return flags.calibration;
  };
  command.flag("--int8", "Compute convolutions and products in 8 bits, calibrated on the input data", flags.int8);
  command.option("--calibration-method", "METHOD", "entropy (default), minmax or percentile", [calibration](Text text) {
    calibration().method = parse_choice(text, {"entropy", "minmax", "percentile"});
  });
  command.option(
      "--calib-base-cls,--calibration-base-class", "CLASS", "The same, by the name of TensorRT's calibrator",
      [calibration](Text text) {
        const std::string name = parse_choice(text, {"iint8entropycalibrator2", "iint8entropycalibrator",
                                                     "iint8minmaxcalibrator", "iint8legacycalibrator"});
        calibration().method = name.contains("entropy") ? "entropy" : name.contains("minmax") ? "minmax" : "percentile";
      });
  command.option("--quantile", "Q", "The share of the values that percentile keeps (default: 0.9999)",
                 [calibration](Text text) {
                   const double share = calibration().quantile = parse_real(text).value_or(0);
                   if (share > 0 && share <= 1) return;
                   throw UsageError(fmt::format("'{}' is not a number above 0 and up to 1", text));
                 });
  command.option("--calibration-cache", "FILE", "TensorRT's file of ranges: read if it exists, and otherwise written",
                 [calibration](Text text) { calibration().cache = text; });
  command.option("--calibrate-from", "SOURCE",
                 "data or cache, if both are given; random, for timing; or any, the first of cache, data and random",
                 [calibration](Text text) {
                   using enum CalibrationOptions::Source;
                   const std::map<std::string, CalibrationOptions::Source> sources{
                       {"data", Data}, {"cache", Cache}, {"random", Random}, {"any", FirstFound}};
                   calibration().source = sources.at(parse_choice(text, {"data", "cache", "random", "any"}));
                 });
}

}  // namespace

bool PrecisionFlags::quantizes() const {
  return int8 || std::ranges::contains(layers, DType::Int8, &std::pair<std::string, DType>::second);
}

void add_precision_flags(Command& command, PrecisionFlags& flags, std::optional<PrecisionOptions>& floats) {
  const auto chosen = [&floats]() -> PrecisionOptions& { return floats ? *floats : floats.emplace(DType::Undefined); };
  const auto choose = [chosen](DType dtype) {
    const DType earlier = std::exchange(chosen().dtype, dtype);
    if (earlier != DType::Undefined && earlier != dtype)
      throw UsageError("--fp16, --bf16 and --fp32 exclude one another");
  };
  command.group("Precision");
  command.flag("--fp16,--fp-to-fp16", "Compute in float16 where that is safe; inputs and outputs keep their types",
               [choose] { choose(DType::Float16); });
  command.flag("--bf16", "The same with bfloat16", [choose] { choose(DType::BFloat16); });
  command.flag("--fp32", "Widen float16 and bfloat16 to float32, in inputs and outputs too",
               [choose] { choose(DType::Float32); });
  command.list("--keep-fp32", "NAME_OR_OP", "Leave these nodes, or all nodes of these operators, in float32",
               [chosen](Text text) { chosen().kept.push_back(text); });
  add_calibration_flags(command, flags);
  command.list("--layer-precisions", "NODE:TYPE", "Compute these nodes in float32, float16, bfloat16 or int8",
               [&](Text text) {
                 const DType dtype = flags.layers.emplace_back(parse_typed_name(text)).second;
                 if (!is_float(dtype) && dtype != DType::Int8)
                   throw UsageError(fmt::format("a node can't be made to compute in {}", dtype));
               });
  command.list("--tensor-dtypes,--tensor-datatypes", "NAME:TYPE", "Give inputs and outputs other types",
               [&](Text text) { flags.interface.push_back(parse_typed_name(text)); });
}

void plan_precision(const PrecisionFlags& flags, const InputOptions& data, ConvertOptions& conversion) {
  const bool reduces = conversion.precision && bit_width(conversion.precision->dtype) == 16;
  if (conversion.precision && !reduces && !conversion.precision->kept.empty())
    throw UsageError("--keep-fp32 goes with --fp16 or --bf16");
  if (flags.tunes_calibration && !flags.quantizes()) throw UsageError("the flags for calibration go with --int8");
  if (reduces) {
    conversion.precision->keeps_structure = flags.quantizes() || !flags.layers.empty();
    if (!data.is_generated())
      conversion.precision->measure = [&data](const Model& model) { return measure_peaks(model, data); };
  }
  if (!flags.quantizes() && flags.layers.empty() && flags.interface.empty()) return;
  for (const auto& [name, dtype] : flags.layers) {
    if (dtype == DType::Float32 && reduces) conversion.precision->kept.push_back(name);
    if (dtype == DType::BFloat16) conversion.lowest_opset = std::max(conversion.lowest_opset, kOpsetForBFloat16);
  }
  if (flags.quantizes()) {
    // Scales came for each channel with opset 13, and in 16 bits with 19.
    const int needed = reduces ? 19 : 13;
    conversion.lowest_opset = std::max(conversion.lowest_opset, needed);
    if (conversion.opset.value_or(needed) < needed)
      throw UsageError(fmt::format("these precisions need --opset {} or later", needed));
    conversion.freeze_weights = true;
  }

  const Strings kept = conversion.precision ? conversion.precision->kept : Strings();
  const NodeChoice is_chosen = [&flags, kept](const Node& node) {
    const auto entry =
        std::ranges::find_if(flags.layers, [&](const auto& layer) { return is_named(node, layer.first); });
    const auto keeps = [&](Text name) { return name == node.op || is_named(node, name); };
    return entry != flags.layers.end() ? entry->second == DType::Int8 : flags.int8 && std::ranges::none_of(kept, keeps);
  };
  const auto ranges = std::make_shared<std::optional<Ranges>>();
  conversion.before_precision = [&flags, &data, is_chosen, ranges](Model& model) {
    for (const auto& [name, dtype] : flags.layers) require_node(model, name);
    if (!flags.quantizes()) return;
    const Strings tensors = tensors_to_calibrate(*model.graph, is_chosen);
    if (!*ranges) *ranges = calibrate(model, tensors, data, flags.calibration);
  };
  conversion.after_precision = [&flags, is_chosen, ranges](Model& model) {
    for (const auto& [name, dtype] : flags.layers) {
      if (is_float(dtype)) retype_nodes(model, name, dtype);
    }
    if (*ranges) quantize(model, **ranges, is_chosen);
    for (const auto& [name, dtype] : flags.interface) retype_interface(model, name, dtype);
  };
}

}  // namespace netgraft::cli
