#include "driver/precision.hpp"

#include <algorithm>

#include "check/peaks.hpp"
#include "passes/retype.hpp"
#include "platform/error.hpp"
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
  table.option("--calibration-method", "entropy|minmax|percentile", "How ranges are chosen (default: entropy)",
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

/// Scales came for each channel with opset 13, and in 16 bits with 19.
int opset_for_quantizing(const Precision& precision) { return precision.has_16_bits() ? 19 : 13; }

}  // namespace

bool Precision::quantizes() const {
  return int8 || std::ranges::contains(layers, DType::Int8, &std::pair<std::string, DType>::second);
}

int Precision::lowest_opset() const {
  if (std::ranges::contains(layers, DType::BFloat16, &NamedDTypes::value_type::second)) return kOpsetForBFloat16;
  return quantizes() ? opset_for_quantizing(*this) : 0;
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

void require_consistent(const Precision& precision, std::optional<int> opset) {
  if (!precision.kept.empty() && !precision.has_16_bits()) throw UsageError("--keep-fp32 goes with --fp16 or --bf16");
  if (precision.calibration && !precision.quantizes()) throw UsageError("the flags for calibration go with --int8");
  if (precision.quantizes() && opset && *opset < opset_for_quantizing(precision))
    throw UsageError(fmt::format("these precisions need --opset {} or later", opset_for_quantizing(precision)));
}

void apply_precision(Model& model, const Precision& precision, const InputOptions& data,
                     std::optional<Ranges>& ranges) {
  Strings kept = precision.kept;
  for (const auto& [name, dtype] : precision.layers) {
    require_node(model, name);
    if (dtype == DType::Float32 && precision.has_16_bits()) kept.push_back(name);
  }
  const NodeChoice is_quantized = [&](const Node& node) {
    for (const auto& [name, dtype] : precision.layers) {
      if (is_named(node, name)) return dtype == DType::Int8;
    }
    return precision.int8 &&
           std::ranges::none_of(kept, [&](Text name) { return name == node.op || is_named(node, name); });
  };
  if (precision.quantizes()) {
    const Strings tensors = tensors_to_calibrate(*model.graph, is_quantized);
    if (!ranges) ranges = calibrate(model, tensors, data, precision.calibration.value_or(CalibrationOptions()));
  }
  if (precision.floats) {
    PrecisionOptions options{.dtype = *precision.floats, .kept = kept};
    options.keeps_structure = precision.has_16_bits() && (precision.quantizes() || !precision.layers.empty());
    if (precision.has_16_bits() && !data.is_generated())
      options.measure = [&data](const Model& wide) { return measure_peaks(wide, data); };
    reduce_precision(model, options);
  }
  for (const auto& [name, dtype] : precision.layers) {
    if (is_float(dtype)) retype_nodes(model, name, dtype);
  }
  if (precision.quantizes()) quantize(model, *ranges, is_quantized);
  for (const auto& [name, dtype] : precision.interface) retype_interface(model, name, dtype);
}

}  // namespace netgraft
