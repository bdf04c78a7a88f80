#include "formats/tensorrt/write/narrow_integers.hpp"

#include <cmath>
#include <unordered_map>

#include "analysis/kernels/kernels.hpp"
#include "analysis/runtime_operators.hpp"
#include "analysis/traits.hpp"
#include "formats/tensorrt/write/preflight.hpp"
#include "ir/edit.hpp"

namespace netgraft::tensorrt {
namespace {

bool is_narrow(const Value* x) {
  return x != nullptr && !x->omitted && is_integer(x->dtype()) &&
         (bit_width(x->dtype()) == 8 || bit_width(x->dtype()) == 16);
}

bool is_model_input(const Value* x) { return x->is_input() && x->graph().parent() == nullptr; }
bool is_model_output(const Use& use) { return use.user->is_return() && use.user->graph().parent() == nullptr; }

/// By IDequantizeLayer in include/NvInfer.h of 10.0.
std::string_view objection_to_parameters(const Node& node) {
  const bool quantizes = node.op == "QuantizeLinear";
  const Value* codes = quantizes ? node.output() : node.input(0);
  const Value* zero = node.input(2);
  if (!is_narrow(codes) && codes->dtype() != DType::Int32) return "";
  if (!node.input(1)->constant || (zero != nullptr && !zero->constant)) return "its scale must be constant";
  if (zero != nullptr && zero->constant->uniform_value() != 0) return "its zero point must be 0";
  if (codes->dtype() != DType::Int8) return "of the integers, only int8 and int4 can be quantised";
  if (node.attributes.integer("block_size", 0) != 0) return "int8 can't have a scale for each block";
  const Node* quantizer = quantizes ? &node : codes->produced_by("QuantizeLinear");
  const bool is_weight = (quantizer != nullptr ? quantizer->input(0) : codes)->constant.has_value();
  if (node.input(1)->constant->count() > 1 && !is_weight) return "only weights can have a scale for each channel";
  return std::ranges::min(node.input(1)->constant->reals()) > 0 ? "" : "its scale must be positive";
}

class Widener {
 public:
  explicit Widener(const MappingRules& rules) : rules_(rules) {}

  void widen(Node& node) {
    Mapping c(node, rules_);
    if (node.is("DequantizeLinear")) {
      node.set_input(0, wide(c, c.input()));
      replace_outputs(node, spelled(c).values);
    } else if (node.is("QuantizeLinear")) {
      Value* codes = spelled(c).values.at(0);
      if (const Node* cast = codes->produced_by("Cast")) floats_[codes] = cast->input(0);
      replace_outputs(node, {codes});
    } else if (node.is("Cast") || node.is("CastLike") || node.is("Identity")) {
      Value* x = wide(c, c.input());
      replace_outputs(node, {is_narrow(c.output()) ? narrowed(c, wrapped(c, x, c.output()->dtype()), c.output())
                                                   : c.cast(x, c.output()->dtype())});
    } else if (!is_among(node.op, kWithoutFloats) && node.regions().empty()) {
      compute_widely(c);
    }
  }

 private:
  static constexpr std::string_view kWithoutFloats =
      "BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Constant ConstantOfShape EyeLike Pow";
  static constexpr std::string_view kMayOverflow = "Abs Add Div Mod Mul Neg Range Sub";

  Value* wide(Builder& b, Value* x) {
    if (!is_narrow(x)) return x;
    if (x->constant) return b.constant(converted(*x->constant, DType::Float32));
    return floats_.contains(x) ? floats_.at(x) : b.cast(x, DType::Float32);
  }

  static Value* wrapped(Builder& b, Value* x, DType dtype) {
    const double count = std::ldexp(1, bit_width(dtype));
    x = b.cast(x, x->dtype() == DType::Int64 ? DType::Int64 : DType::Int32);
    Value* lowest = b.scalar_like(x, is_unsigned(dtype) ? 0 : -count / 2);
    return b.add(floor_modulo(b, b.sub(x, lowest), b.scalar_like(x, count)), lowest);
  }

  /// `x` must be within the range of `like`'s type.
  Value* narrowed(Builder& b, Value* x, const Value* like) {
    x = b.cast(x, DType::Float32);
    Value* y = b.cast(x, like->dtype());
    floats_[y] = x;
    return y;
  }

  void compute_widely(Mapping& c) {
    const bool may_overflow = is_among(c.node.op, kMayOverflow);
    Values inputs = c.node.inputs();
    for (Value*& x : inputs) {
      if (is_narrow(x)) x = c.cast(wide(c, x), may_overflow ? DType::Int32 : DType::Float32);
    }
    if (inputs == c.node.inputs()) return;
    const bool is_remainder = c.node.op == "Mod" && c.attributes.flag("fmod");
    Values results = is_remainder ? Values{truncated_modulo(c, inputs[0], inputs[1])}
                                  : c.op_n(c.node.op, inputs, c.node.output_count(), c.attributes);
    for (const Value* y : c.node.outputs()) {
      Value*& result = results[y->index()];
      if (!is_narrow(y)) continue;
      require(c.node.op != "Resize" || c.attributes.text("mode", "nearest") == "nearest",
              "integers can't be interpolated");
      result = narrowed(c, may_overflow ? wrapped(c, result, y->dtype()) : result, y);
    }
    replace_outputs(c.node, results);
  }

  const MappingRules& rules_;
  /// For the results of our own casts, the same numbers as floats.
  std::unordered_map<const Value*, Value*> floats_;
};

/// Its operands come in threes, as codes, scale and zero point. So do they in the result, without the codes.
Value* expanded(Builder& b, const Node& node) {
  const auto real = [&](size_t first, int64_t axis = 1) {
    return b.op("DequantizeLinear", {node.required_input(first), node.required_input(first + 1), node.input(first + 2)},
                {{"axis", axis}});
  };
  const auto quantized = [&](Value* y, size_t scale, const Value* like) {
    Value* zero = node.input(scale + 1) != nullptr ? node.input(scale + 1) : b.scalar_like(like, 0);
    return b.op("QuantizeLinear", {y, node.required_input(scale), zero});
  };
  Attributes attributes = node.attributes;
  require(!attributes.flag("channels_last"), "channels_last is not supported");
  for (const char* name : {"channels_last", "opset"}) attributes.erase(name);
  if (node.op == "QGemm") {
    Value* y = b.op("Gemm", {real(0), real(3, attributes.flag("transB") ? 0 : 1)}, attributes);
    if (Value* bias = node.input(6)) {
      Value* step = times(b, b.mul(node.input(1), node.input(4)), attributes.real("alpha", 1));
      y = b.add(y, b.mul(b.cast(bias, DType::Float32), step));
    }
    return node.input(7) != nullptr ? quantized(y, 7, node.input(0)) : y;
  }
  const std::string op = node.op.substr(std::string_view("QLinear").size());
  if (op == "Add" || op == "Mul") return quantized(b.op(op, {real(0), real(3)}), 6, node.input(0));
  if (op == "Concat") {
    Values parts;
    for (size_t first = 2; first < node.inputs().size(); first += 3) parts.push_back(real(first));
    return quantized(b.op(op, parts, attributes), 0, node.input(2));
  }
  if (op == "Softmax" && node.attributes.integer("opset", 13) < 13) {
    Value* rows = b.op("Flatten", {real(0)}, {{"axis", attributes.integer("axis", 1)}});
    return quantized(b.reshape(b.op(op, {rows}), b.shape_of(node.input(0))), 3, node.input(0));
  }
  return quantized(b.op(op, {real(0)}, attributes), 3, node.input(0));
}

}  // namespace

std::string_view objection_to_integers(const Node& node) {
  if (node.op == "QuantizeLinear" || node.op == "DequantizeLinear") {
    if (const std::string_view reason = objection_to_parameters(node); !reason.empty()) return reason;
  }
  if (node.op == "QuantizeLinear") {
    const auto is_fit = [](const Use& use) {
      return is_model_output(use) || (use.user->is("DequantizeLinear") && objection_to_parameters(*use.user).empty());
    };
    const bool is_paired = !is_narrow(node.output()) || std::ranges::all_of(node.output()->uses(), is_fit);
    return is_paired ? "" : "its result can only be dequantised";
  }
  if (node.op == "DequantizeLinear") {
    const Value* x = node.input(0);
    const bool is_paired =
        !is_narrow(x) || x->constant || is_model_input(x) || x->produced_by("QuantizeLinear") != nullptr;
    return is_paired ? "" : "it can only read weights, inputs and the results of QuantizeLinear";
  }
  if (node.op == "Constant") return "";
  if (std::ranges::none_of(node.inputs(), is_narrow) && std::ranges::none_of(node.outputs(), is_narrow)) return "";
  if (node.op == "Cast") {
    const Value* x = node.input(0);
    const Value* y = node.output();
    if (is_model_input(x) && is_float(y->dtype())) return "";
    if (is_float(x->dtype()) && std::ranges::all_of(y->uses(), is_model_output)) return "";
  }
  return "integers of 8 and 16 bits may only be cast to floats from an input, or from floats to an output";
}

void widen_narrow_integers(Graph& graph, const MappingRules& rules) {
  Widener widener(rules);
  for (Node* node : graph.all_nodes()) {
    if (!node->is_standard() || objection_to_integers(*node).empty()) continue;
    if (is_among(node->op, "ConvInteger DynamicQuantizeLinear MatMulInteger QLinearConv QLinearMatMul")) continue;
    in_context([&] { return node->describe(); }, [&] { widener.widen(*node); });
  }
  erase_dead_code(graph);
}

bool expand_runtime_quantization(Graph& graph) {
  constexpr std::string_view kExpanded =
      "QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul "
      "QLinearSigmoid QLinearSoftmax";
  bool has_changed = false;
  for (Node* node : graph.all_nodes()) {
    if (node->domain != kRuntimeDomain) continue;
    if (node->op == "QuantizeLinear" || node->op == "DequantizeLinear") {
      node->domain.clear();
      has_changed = true;
    } else if (is_among(node->op, kExpanded)) {
      Builder b = Builder::before(*node, kLoweringOpset);
      replace_outputs(*node, {expanded(b, *node)});
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace netgraft::tensorrt
