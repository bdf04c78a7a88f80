// The GPU's rules follow gpu_compatibility.cc of LiteRT 2.4, and Micro's its micro_mutable_op_resolver.h. The lists
// hold only operators that netgraft writes.
#include "formats/tflite/write/backends.hpp"

#include <set>

#include "formats/tflite/write/integer_rules.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "support/text.hpp"

namespace netgraft::tflite {
namespace {

bool has_tensor(const Node& node, const std::function<bool(const Value&)>& is_such) {
  const auto is_computed_and_such = [&](const Value* x) { return x != nullptr && !x->constant && is_such(*x); };
  return std::ranges::any_of(node.inputs(), is_computed_and_such) ||
         std::ranges::any_of(node.outputs(), is_computed_and_such);
}

bool has_dynamic_dimension(const Node& node) {
  return has_tensor(node, [](const Value& x) { return !x.type.fixed_shape(); });
}

std::string why_not_on_gpu(const Node& node) {
  constexpr std::string_view kLacking =
      "ARG_MIN BITWISE_XOR BROADCAST_TO CONV_3D FILL NON_MAX_SUPPRESSION_V4 RANDOM_STANDARD_NORMAL RANDOM_UNIFORM "
      "RANGE SHAPE UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM WHERE if while";
  if (is_among(node, kLacking)) return fmt::format("the GPU has no {}", uppercase(node.op));
  if (has_dynamic_dimension(node)) return "it has a dynamic dimension; fix that with --input-shapes";
  if (has_tensor(node, [](const Value& x) { return x.rank() > kGpuRank; })) return "it has more than 4 axes";
  if (has_tensor(node, [](const Value& x) { return bit_width(x.dtype()) == 64; })) return "it has numbers of 64 bits";
  if (has_tensor(node, [](const Value& x) { return x.dtype() == DType::Int16; })) return "it has integers of 16 bits";
  if (node.op == "GATHER" && node.input(1)->rank() != 1) return "its indices are not a vector";
  if (node.op == "STRIDED_SLICE" && constant_ints(node.input(3)).transform(std::ranges::min) < 0)
    return "it steps backwards";
  return "";
}

bool micro_takes_type(const Node& node) {
  const DType dtype = node.output()->dtype();
  if (dtype == DType::Float32) return true;
  if (is_among(node, "GATHER MIRROR_PAD REDUCE_MAX REDUCE_MIN")) return dtype == DType::Int8;
  if (is_among(node, "SELECT_V2 TRANSPOSE")) return dtype == DType::Int8 || dtype == DType::Int16;
  return node.op != "EXP";
}

std::string why_not_in_micro(const Node& node) {
  constexpr std::string_view kLacking =
      "ATAN2 BITWISE_XOR CONV_3D GELU NON_MAX_SUPPRESSION_V4 POW RANDOM_STANDARD_NORMAL RANDOM_UNIFORM RANGE "
      "REDUCE_PROD RELU_N1_TO_1 SIGN TILE TOPK_V2 UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD "
      "UNSORTED_SEGMENT_SUM WHERE";
  if (is_among(node, kLacking)) return fmt::format("Micro has no {}", node.op);
  if (has_dynamic_dimension(node)) return "it has a dynamic dimension; fix that with --input-shapes";
  if (node.op == "CONCATENATION" && node.inputs().size() > kMostMicroParts)
    return fmt::format("Micro joins at most {} tensors at once", kMostMicroParts);
  if (node.op == "DEQUANTIZE" && node.input(0)->dtype() == DType::Float16) return "Micro has no float16";
  if (node.op == "DEQUANTIZE" &&
      !noted_scales(node.attributes, input_place(0)).transform(&Scales::is_uniform).value_or(true))
    return "Micro would take the first channel's scale for all, and give wrong numbers";
  if (node.op == "QUANTIZE" && is_float(node.input(0)->dtype()) && node.output()->dtype() == DType::UInt8)
    return "Micro computes in int8, and not in uint8";
  if (!micro_takes_type(node)) return fmt::format("Micro has no {} of {}", node.op, node.output()->dtype());
  if (rule_for(node) == IntegerRule::Layer && is_float(node.output()->dtype()) && !is_float(node.input(1)->dtype()))
    return "its weights alone are quantised; use --int8";
  if (rule_for(node) == IntegerRule::Layer && node.output()->dtype() == DType::UInt8)
    return "Micro computes in int8, and not in uint8";
  if (node.op != "CONCATENATION" && node.op != "RESHAPE" &&
      has_tensor(node, [](const Value& x) { return bit_width(x.dtype()) == 64; }))
    return "it has numbers of 64 bits";
  return "";
}

}  // namespace

std::vector<Caveats> caveats_of(const Graph& graph) {
  std::vector<Caveats> caveats{{"gpu", "that will leave the GPU"}, {"micro", "that TFLite Micro lacks"}};
  // One node of the source may have become many.
  std::set<std::tuple<const Caveats*, std::string, std::string>> seen;
  for (const Node* node : graph.all_nodes()) {
    for (const auto& [list, reason] :
         {std::pair(caveats.data(), why_not_on_gpu(*node)), std::pair(&caveats[1], why_not_in_micro(*node))}) {
      if (!reason.empty() && seen.emplace(list, node->describe(), reason).second)
        list->nodes.push_back({node->describe(), reason});
    }
  }
  return caveats;
}

}  // namespace netgraft::tflite
