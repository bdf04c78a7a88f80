#include "formats/tflite/write/integer_form.hpp"

#include <cmath>
#include <ranges>

#include "analysis/kernels/kernels.hpp"
#include "formats/tflite/write/float_guards.hpp"
#include "formats/tflite/write/fusions.hpp"
#include "formats/tflite/write/integer_rules.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "ir/edit.hpp"
#include "support/indexed.hpp"

namespace netgraft::tflite {
namespace {

using enum IntegerRule;

struct Coded {
  Value* codes;
  Scales scales;
};

bool holds_reals(const Value* x) { return x != nullptr && x->dtype() == DType::Float32; }
double step_of(const Scales& scales) { return scales.scales.reals().at(0); }
bool has_8_bits(const Scales& scales) { return bit_width(scales.zero_points.dtype()) == 8; }

bool has_16_bits(const Scales& scales) { return scales.zero_points.dtype() == DType::Int16; }

bool fits_in(const Scales& scales, DType codes) {
  return scales.is_uniform() && (has_8_bits(scales) || scales.zero_points.dtype() == codes);
}

bool are_equivalent(const Scales& a, const Scales& b) {
  return a == b || (has_8_bits(a) && has_8_bits(b) && recoded(a, DType::Int8) == recoded(b, DType::Int8));
}

/// Whether QUANTIZE turns the one into the other. XNNPACK, which takes only 8 bits, limits the ratio most.
bool can_requantize(const Scales& from, const Scales& to) {
  if (!fits_in(from, DType::Int16) || !fits_in(to, DType::Int16)) return false;
  const double limit = has_8_bits(from) && has_8_bits(to) ? 64 : 1 << 15;
  return step_of(from) / step_of(to) < limit && step_of(to) / step_of(from) < limit;
}

/// The operand of the operator `op` that makes `x`, if it has scales.
std::optional<Coded> source_of(const Value* x, std::string_view op = "DEQUANTIZE") {
  const Node* node = x->producer();
  const auto scales = node != nullptr && node->op == op ? noted_scales(node->attributes, input_place(0)) : std::nullopt;
  return scales ? std::optional(Coded{node->input(0), *scales}) : std::nullopt;
}

std::optional<Tensor> stored_reals(const Value* x) {
  const auto source = source_of(x);
  return source && source->codes->constant ? reals_for(*source->codes->constant, source->scales) : x->constant;
}

/// Only the old kernels for uint8 take weights with a zero point.
DType working_type(const Graph& graph) {
  for (const Node* node : graph.all_nodes()) {
    const auto weights = rule_for(*node) == Layer ? source_of(node->input(1)) : std::nullopt;
    if (weights && has_8_bits(weights->scales) && weights->scales.is_uniform() &&
        recoded(weights->scales, DType::Int8).zero_points.uniform_value() != 0)
      return DType::UInt8;
  }
  return DType::Int8;
}

/// Whether rounding its operand gives what rounding its result does.
bool commutes_with_rounding(const Node& node) {
  constexpr std::array kOperators{"RELU", "RELU6", "RELU_N1_TO_1", "RESHAPE", "SLICE", "STRIDED_SLICE", "TRANSPOSE"};
  if (node.op == "MAXIMUM" || node.op == "MINIMUM") return node.input(1)->constant.has_value();
  return std::ranges::contains(kOperators, node.op);
}

/// The scales that all readers round `y` to.
std::optional<Scales> scales_of_readers(const Value* y) {
  std::optional<Scales> wanted;
  for (const Use& use : y->uses()) {
    if (use.user->op == "SHAPE") continue;
    const auto own = use.user->op == "QUANTIZE" ? noted_scales(use.user->attributes, output_place(0)) : std::nullopt;
    if (!own || !are_equivalent(*own, wanted.value_or(*own))) return std::nullopt;
    wanted = own;
  }
  return wanted;
}

class Folder {
 public:
  Folder(DType bytes, const Calibrated* calibrated) : bytes_(bytes), calibrated_(calibrated) {}

  void fold(Node& node) {
    if (node.op == "QUANTIZE" && holds_reals(node.input(0))) return fold_quantizer(node);
    if (rule_for(node) == None || !holds_reals(node.input(data_place(node)))) return;
    codes_ = bytes_;
    if (needs_16_bits(node)) codes_ = DType::Int16;
    const IntegerRule rule = rule_for(node, codes_);
    if (rule == None) return;
    const auto result = result_scales(node, rule);
    std::map<size_t, Scales> operands;
    if (result && choose_scales(node, rule, *result, operands) && are_within_limits(node, operands, *result))
      rewrite(node, operands, *result);
  }

 private:
  bool is_chosen(const Node& node) const {
    return calibrated_ != nullptr && codes_ != DType::Int16 && calibrated_->extents.contains(node.output()->name) &&
           !calibrated_->in_floats.contains(node.output()->name);
  }

  /// A kernel takes and gives one type, so any 8 bits beside 16 are widened.
  bool needs_16_bits(const Node& node) const {
    const auto is_wide = [](const Value* x) {
      return holds_reals(x) && source_of(x) && has_16_bits(source_of(x)->scales);
    };
    if (rule_for(node) == Moves) return is_wide(node.input(data_place(node)));
    const auto wanted = scales_of_readers(rounded_tensor(node));
    return std::ranges::any_of(node.inputs(), is_wide) || (wanted && has_16_bits(*wanted));
  }

  /// Of an operand that is quantised already, or that the calibration lets `user` quantise.
  std::optional<Scales> operand_scales(const Value* x, const Node& user) const {
    if (const auto source = source_of(x); source && fits_in(source->scales, codes_))
      return recoded(source->scales, codes_);
    if (!is_chosen(user)) return std::nullopt;
    if (x->constant) {
      const auto [lowest, highest] = std::ranges::minmax(x->constant->count() > 0 ? x->constant->reals() : Reals{0});
      return std::isfinite(highest - lowest) ? std::optional(scales_covering({lowest, highest})) : std::nullopt;
    }
    const auto found = calibrated_->extents.find(x->name);
    return found != calibrated_->extents.end() ? std::optional(scales_covering(found->second)) : std::nullopt;
  }

  /// The tensor whose scales the result is made in. For a part of a concatenation, that is the whole.
  const Value* rounded_tensor(const Node& node) const {
    const Value* y = node.output();
    while (y->has_one_use()) {
      const Node& reader = *y->uses()[0].user;
      if (!commutes_with_rounding(reader) && !(reader.op == "CONCATENATION" && is_chosen(reader))) break;
      y = reader.output();
    }
    return y;
  }

  std::optional<Scales> wanted_scales(const Node& node) const {
    const Value* y = rounded_tensor(node);
    if (is_chosen(node))
      return scales_covering(
          calibrated_->extents.at(calibrated_->extents.contains(y->name) ? y->name : node.output()->name));
    const auto wanted = scales_of_readers(y);
    return wanted && fits_in(*wanted, codes_) ? std::optional(recoded(*wanted, codes_)) : std::nullopt;
  }

  std::optional<Scales> result_scales(const Node& node, IntegerRule rule) const {
    const Value* x = node.input(data_place(node));
    const bool is_table = node.op == "GATHER" && x->constant;
    auto own = source_of(x) || is_table || rule != Moves ? operand_scales(x, node) : std::nullopt;
    if (rule == Moves) return own;
    const auto is_alike = [&](const Value* other) { return source_of(other) && operand_scales(other, node) == own; };
    if (rule == Joins && node.op != "RELU6" && own && std::ranges::all_of(node.inputs(), is_alike)) return own;
    auto wanted = wanted_scales(node);
    if (!wanted || (rule != Averages && rule != Fixed)) return wanted;
    if (rule == Fixed) own = fixed_scales(node, codes_);
    // A source's finer scale is kept, by computing in floats.
    return own && (is_chosen(node) || step_of(*own) <= 2 * step_of(*wanted)) ? own : std::nullopt;
  }

  bool choose_scales(const Node& node, IntegerRule rule, const Scales& result,
                     std::map<size_t, Scales>& operands) const {
    for (const auto& [place, x] : indexed(node.inputs())) {
      if (!holds_reals(x) || (rule == Layer && std::cmp_not_equal(place, data_place(node)))) continue;
      const bool shares = rule == Moves || rule == Averages || rule == Joins;
      const auto own = shares && x->constant ? result : operand_scales(x, node);
      if (!own) return false;
      operands.emplace(place, shares ? result : *own);
    }
    if (node.op == "PADV2") {
      const auto is_blind = [](const Use& use) { return use.user->op == "MAX_POOL_2D"; };
      return node.input(2)->constant && node.input(2)->constant->reals().at(0) < 0 &&
             std::ranges::all_of(node.output()->uses(), is_blind);
    }
    return rule != Layer || choose_layer_scales(node, operands);
  }

  bool choose_layer_scales(const Node& layer, std::map<size_t, Scales>& operands) const {
    const bool is_wide = codes_ == DType::Int16;
    const double largest_bias = is_wide ? 0x1p45 : 0x1p30;
    const double data_step = step_of(operands.at(data_place(layer)));
    const Value* given_bias = layer.input(bias_place(layer));
    const auto bias = given_bias != nullptr ? stored_reals(given_bias) : Tensor::list({});
    if (!bias) return false;
    Reals least = bias->reals();
    for (double& step : least) step = std::abs(step) / (data_step * largest_bias);
    std::optional<Scales> weights;
    if (const auto source = source_of(layer.input(1));
        source && source->codes->constant && has_8_bits(source->scales)) {
      weights = recoded(source->scales, is_wide ? DType::Int8 : codes_);
      const bool is_symmetric =
          weights->zero_points.uniform_value() == 0 && (weights->is_uniform() || weights->axis == channel_axis(layer));
      if (codes_ == DType::UInt8 ? !weights->is_uniform() : !is_symmetric) return false;
    } else if (layer.input(1)->constant && is_chosen(layer)) {
      const bool by_channel = layer.op != "FULLY_CONNECTED" || calibrated_->scales_dense_channels;
      weights = scales_for_weights(*layer.input(1)->constant,
                                   by_channel ? std::optional(channel_axis(layer)) : std::nullopt, least);
    } else {
      return false;
    }
    operands.emplace(1, *weights);
    Reals steps = weights->scales.reals();
    for (size_t i = 0; i < least.size(); ++i) {
      if (!(least[i] < 2 * steps[i % steps.size()])) return false;
    }
    for (double& step : steps) step *= data_step;
    const Ints& shape = weights->scales.shape();
    const Tensor zeros = broadcast_to(Tensor::scalar(is_wide ? DType::Int64 : DType::Int32, 0), shape);
    // Without a bias of 64 bits, the sums of 16-bit products would have only 32.
    if (given_bias != nullptr || is_wide)
      operands.emplace(bias_place(layer), Scales{Tensor::of_reals(DType::Float32, shape, steps), zeros});
    return true;
  }

  static Value* converted_by(Builder& b, std::string_view op, Value* x, const std::optional<Scales>& from,
                             const std::optional<Scales>& to) {
    Attributes notes;
    if (from) note_scales(notes, input_place(0), *from);
    if (to) note_scales(notes, output_place(0), *to);
    return emit(b, {to ? to->zero_points.dtype() : DType::Float32, x->type.shape}, op, {x}, notes);
  }

  /// The integers for the real numbers `x`.
  Value* codes_of(Builder& b, Value* x, const Scales& scales) {
    auto source = source_of(x);
    if (source && source->scales == scales) return source->codes;
    if (const auto reals = stored_reals(x)) {
      Value* codes = b.constant(codes_for(*reals, scales));
      codes->name = source ? source->codes->name : x->name;
      return codes;
    }
    // Nothing is lost on the way between int8 and uint8.
    for (; source; source = source_of(source->codes, "QUANTIZE")) {
      if (source->scales == scales) return source->codes;
      const Node* maker = source->codes->producer();
      if (!are_equivalent(source->scales, scales) || maker == nullptr || maker->op != "QUANTIZE") break;
      if (holds_reals(maker->input(0)) && noted_scales(maker->attributes, output_place(0)) == source->scales)
        return codes_of(b, maker->input(0), scales);
      if (noted_scales(maker->attributes, output_place(0)) != source->scales) break;
    }
    auto& made = made_[x];
    if (made.codes != nullptr && made.scales == scales && &made.codes->graph() == &b.graph()) return made.codes;
    source = source_of(x);
    Node* mover = x->producer();
    Value* codes = nullptr;
    if (source && can_requantize(source->scales, scales)) {
      codes = requantized(b, x, scales);
    } else if (mover != nullptr && x->has_one_use() && has_8_bits(scales) && rule_for(*mover) == Moves &&
               mover->output_count() == 1 && mover->op != "PADV2" && !mover->input(0)->constant) {
      codes = in_integers(b, *mover, {{0, scales}}, scales)[0];
    } else {
      codes = converted_by(b, "QUANTIZE", x, std::nullopt, scales);
    }
    made_[x] = {codes, scales};
    return codes;
  }

  /// For an `x` that has codes already. Between int16 and uint8, the way goes through int8.
  Value* requantized(Builder& b, Value* x, const Scales& scales) {
    Coded source = *source_of(x);
    const auto is_uint8 = [](const Scales& some) { return some.zero_points.dtype() == DType::UInt8; };
    if ((has_16_bits(scales) && is_uint8(source.scales)) || (is_uint8(scales) && has_16_bits(source.scales))) {
      source.scales = recoded(is_uint8(scales) ? scales : source.scales, DType::Int8);
      source.codes = codes_of(b, x, source.scales);
    }
    return converted_by(b, "QUANTIZE", source.codes, source.scales, scales);
  }

  Values in_integers(Builder& b, const Node& node, const std::map<size_t, Scales>& operands, const Scales& result) {
    Values inputs = node.inputs();
    Attributes attributes = node.attributes;
    for (const auto& [place, scales] : operands) {
      if (place == inputs.size()) inputs.push_back(nullptr);
      if (inputs[place] == nullptr)
        inputs[place] = b.constant(broadcast_to(Tensor::scalar(DType::Float32, 0), {node.output()->dim(-1).value()}));
      inputs[place] = codes_of(b, inputs[place], scales);
      note_scales(attributes, input_place(place), scales);
    }
    // The default allows only some powers of 2 as scales.
    if (has_16_bits(result) && (node.op == "ADD" || node.op == "SUB")) attributes.set({"pot_scale_int16", 0});
    std::vector<Type> types;
    for (const Value* y : node.outputs()) {
      types.push_back({holds_reals(y) ? result.zero_points.dtype() : y->dtype(), y->type.shape});
      if (holds_reals(y)) note_scales(attributes, output_place(y->index()), result);
    }
    return emit_in(kDomain, b, types, node.op, inputs, attributes);
  }

  void rewrite(Node& node, const std::map<size_t, Scales>& operands, const Scales& result) {
    Builder b = Builder::before(node, kLoweringOpset);
    Values results = in_integers(b, node, operands, result);
    for (const auto& [y, old] : std::views::zip(results, node.outputs())) {
      if (!holds_reals(old)) continue;
      y->name = old->name + "_quantized";
      y = converted_by(b, "DEQUANTIZE", y, result, std::nullopt);
    }
    replace_outputs(node, results);
  }

  void fold_quantizer(Node& node) {
    Builder b = Builder::before(node, kLoweringOpset);
    replace_outputs(node, {codes_of(b, node.input(0), *noted_scales(node.attributes, output_place(0)))});
  }

  DType bytes_;
  /// Of the node that is being folded.
  DType codes_ = bytes_;
  const Calibrated* calibrated_;
  std::unordered_map<const Value*, Coded> made_;
};

/// TFLite has no DEQUANTIZE for int32, and needs none after a step that only changes the sign.
void simplify_dequantizer(Node& node) {
  const auto source = source_of(node.output());
  if (!source) return;
  if (source->codes->dtype() == DType::Int32)
    return node.output()->replace_uses_with(
        node.graph().add_constant(*stored_reals(node.output()), source->codes->name));
  const auto earlier = source_of(source->codes, "QUANTIZE");
  if (!earlier || !are_equivalent(earlier->scales, source->scales) ||
      noted_scales(source->codes->producer()->attributes, output_place(0)) != source->scales)
    return;
  node.set_input(0, earlier->codes);
  note_scales(node.attributes, input_place(0), earlier->scales);
}

}  // namespace

Scales scales_covering(Extent extent) {
  constexpr double kLeastStep = 1e-9;
  const double lowest = std::min(extent.lowest, 0.0);
  const double step = std::max((std::max(extent.highest, 0.0) - lowest) / 255, kLeastStep);
  return uniform_scales(step, std::clamp<int64_t>(std::llround(-128 - (lowest / step)), -128, 127));
}

void fold_into_integers(Graph& graph, const Calibrated* calibrated) {
  Folder folder(working_type(graph), calibrated);
  for (Node* node : graph.all_nodes()) folder.fold(*node);
  for (Node* node : graph.all_nodes()) {
    if (node->op == "DEQUANTIZE") simplify_dequantizer(*node);
  }
  guard_floats_between_integers(graph);
  fuse_operators(graph);
}

}  // namespace netgraft::tflite
