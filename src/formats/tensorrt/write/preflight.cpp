#include "formats/tensorrt/write/preflight.hpp"

#include <algorithm>
#include <array>

#include "analysis/operands.hpp"
#include "ir/function_index.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::tensorrt {
namespace {

bool is_among(std::string_view word, std::string_view words) { return std::ranges::contains(split(words, ' '), word); }

constexpr std::string_view kOperators =
    "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool BatchNormalization "
    "BlackmanWindow "
    "Cast CastLike Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace "
    "DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements "
    "GatherND "
    "Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample GroupNormalization "
    "HammingWindow HannWindow HardSigmoid HardSwish Hardmax Identity If InstanceNormalization IsInf IsNaN LRN LSTM "
    "LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul Max MaxPool Mean "
    "MeanVarianceNormalization Min Mish Mod Mul Neg NonMaxSuppression Not OneHot Or PRelu Pad Pow QuantizeLinear "
    "RMSNormalization RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal ReduceL1 "
    "ReduceL2 "
    "ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape "
    "Resize "
    "ReverseSequence RotaryEmbedding Round STFT Scan Scatter ScatterElements ScatterND Selu Shape Shrink Sigmoid Sign "
    "Sin "
    "Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Swish Tan Tanh TensorScatter "
    "ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Upsample Where Xor";
constexpr std::string_view kOperatorsOfPlugins = "DeformConv NonZero RoiAlign";

bool is_known_now(const Value* x) { return x == nullptr || x->known_content().has_value(); }

template <size_t... indices>
bool feeds(const Node& node) {
  return (!is_known_now(node.input(indices)) || ...);
}

bool has_more_results(const Node& node) {
  return std::ranges::any_of(node.outputs(), [](const Value* y) { return y->index() > 0 && !y->omitted; });
}

bool has_rank_other_than(const Node& node, std::initializer_list<int64_t> ranks) {
  return node.input(0)->has_rank() && !std::ranges::contains(ranks, node.input(0)->rank());
}

bool is_dilated(const Node& node) {
  return std::ranges::any_of(node.attributes.ints("dilations", {}), [](int64_t step) { return step != 1; });
}

bool has_zero_point(const Node& node) {
  const Value* zero = node.input(2);
  return zero != nullptr && zero->constant && is_arithmetic(zero->dtype()) && zero->constant->uniform_value() != 0;
}

bool has_unlike_heads(const Node& node) {
  const auto head_size = [&](size_t input, const char* heads) {
    const Value* x = node.required_input(input);
    return !x->has_rank()   ? Dim::unknown()
           : x->rank() == 4 ? x->dim(3)
                            : floor_div(x->dim(-1), node.attributes.integer(heads));
  };
  return head_size(0, "q_num_heads").differs_from(head_size(2, "kv_num_heads"));
}

bool packs_an_odd_count(const Node& node) {
  const Value* packed = node.is("QuantizeLinear") ? node.input(2) : node.input(0);
  const auto shape = packed != nullptr && bit_width(packed->dtype()) == 4 ? packed->type.fixed_shape() : std::nullopt;
  return shape && element_count(*shape) % 2 != 0 &&
         ((packed->constant && packed->dtype() == DType::Int4) || node.is("DequantizeLinear"));
}

bool multiplies_vector_by_batch(const Node& node) {
  return node.input(0)->has_rank() && node.input(1)->has_rank() && node.input(0)->rank() == 1 &&
         node.input(1)->rank() > 2;
}

bool is_relu(const Node& node) {
  return node.is("Clip") && constant_scalar(node.input(1)) == 0 && node.input(2) == nullptr;
}

bool changes_rank(const Node& node) {
  return std::ranges::any_of(node.outputs(), [&](const Value* y) {
    const Value* a = node.region("then_branch").outputs().at(y->index());
    const Value* b = node.region("else_branch").outputs().at(y->index());
    return a->has_rank() && b->has_rank() && a->rank() != b->rank();
  });
}

bool changes_carried_shape(const Node& node) {
  const Graph& body = node.region("body");
  for (size_t i = 2; i < node.inputs().size(); ++i) {
    const auto& first = node.input(i)->type.shape;
    const auto& next = body.outputs().at(i - 1)->type.shape;
    const auto& assumed = body.inputs().at(i)->type.shape;
    if (first && next && (!assumed || (first != assumed && next != assumed))) return true;
  }
  return false;
}

bool has_unlike_directions(const Node& node) {
  const Strings names = node.attributes.has("activations") ? node.attributes.strings("activations") : Strings();
  return node.attributes.text("direction", "") == "bidirectional" &&
         !std::ranges::equal(std::span(names).first(names.size() / 2), std::span(names).subspan(names.size() / 2));
}

struct Rule {
  std::string_view ops;
  std::string_view reason;
  bool (*applies)(const Node&);
};

constexpr std::string_view kReductions =
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare";

constexpr auto kRules = std::to_array<Rule>({
    {kReductions, "its axes must be constant", feeds<1>},
    {"Squeeze Unsqueeze CumSum", "its axes must be constant", feeds<1>},
    {"OneHot", "its depth must be constant", feeds<1>},
    {"STFT", "its step and its window's length must be constant", feeds<1, 3>},
    {"Dropout", "it must be known to be off",
     [](const Node& n) { return n.input(2) != nullptr && constant_scalar(n.input(2)) != 0; }},
    {"BatchNormalization", "it can't be in training mode",
     [](const Node& n) { return n.attributes.flag("training_mode"); }},
    {"Attention LayerNormalization MaxPool", "only its first output is supported", has_more_results},
    {"Attention", "its values and queries must have one head size", has_unlike_heads},
    {"Attention", "it can't both be causal and have a mask",
     [](const Node& n) { return n.attributes.flag("is_causal") && n.input(3) != nullptr; }},
    {"MatMul", "a vector can't be multiplied by a batch of matrices", multiplies_vector_by_batch},
    {"QuantizeLinear DequantizeLinear", "4-bit tensors must have an even number of elements", packs_an_odd_count},
    {kReductions, "bool is not supported", [](const Node& n) { return n.input(0)->dtype() == DType::Bool; }},
    {"Attention", "softcap is not supported", [](const Node& n) { return n.attributes.real("softcap", 0) != 0; }},
    {"AveragePool LpPool MaxPool", "dilated pooling is not supported", is_dilated},
    {"LpPool GlobalLpPool", "p must be 1 or 2", [](const Node& n) { return n.attributes.integer("p", 2) > 2; }},
    {"GridSample", "it must have rank 4 or 5", [](const Node& n) { return has_rank_other_than(n, {4, 5}); }},
    {"QuantizeLinear DequantizeLinear", "its zero point must be 0", has_zero_point},
    {"Clip Mod", "8-bit integers are not supported",
     [](const Node& n) { return n.input(0)->dtype() == DType::Int8 && !is_relu(n); }},
    {"Range", "it must count in float32, int32 or int64",
     [](const Node& n) { return bit_width(n.input(0)->dtype()) < 32; }},
    {"Range", "only integers may be unknown when building",
     [](const Node& n) { return is_float(n.input(0)->dtype()) && feeds<0, 1, 2>(n); }},
    {"Resize", "its scales must be constant", feeds<2>},
    {"Upsample", "its scales must be constant", feeds<1>},
    {"Resize", "antialiasing is not supported", [](const Node& n) { return n.attributes.flag("antialias"); }},
    {"Resize", "its coordinate transformation is not supported",
     [](const Node& n) {
       return is_among(n.attributes.text("coordinate_transformation_mode", ""),
                       "half_pixel_symmetric tf_crop_and_resize");
     }},
    {"Resize", "it can only stretch",
     [](const Node& n) { return n.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch"; }},

    {"ScatterND", "a reduction is not supported",
     [](const Node& n) { return n.attributes.text("reduction", "none") != "none"; }},
    {"TensorScatter", "it must have rank 4, and not be circular",
     [](const Node& n) { return has_rank_other_than(n, {4}) || n.attributes.text("mode", "linear") != "linear"; }},
    {"TopK", "k must be at most 3840", [](const Node& n) { return constant_scalar(n.input(1)).value_or(0) > 3840; }},
    {"LSTM GRU RNN", "both directions must have the same activations", has_unlike_directions},
    {"LSTM", "input_forget is not supported", [](const Node& n) { return n.attributes.flag("input_forget"); }},
    {"If", "its branches must agree in rank", changes_rank},
    {"Loop", "what it carries must keep its shape", changes_carried_shape},
});

std::string objection_to(const Type& type) {
  if (!type.is_tensor()) return "sequences and optionals are not supported";
  using enum DType;
  constexpr auto kTypes = std::to_array({Undefined, Float32, Float16, BFloat16, Float64, Int8, UInt8, Int32, Int64,
                                         Bool, Float8E4M3FN, Int4, Float4E2M1});
  return std::ranges::contains(kTypes, type.dtype) ? "" : fmt::format("the type {} is not supported", type.dtype);
}

}  // namespace

std::string objection_to(const Node& node, Flavor flavor) {
  if (!node.domain.empty()) return "it is not a standard operator, so it needs a plugin";
  const bool needs_plugin = is_among(node.op, kOperatorsOfPlugins) ||
                            (node.op == "ScatterElements" && node.attributes.text("reduction", "none") != "none");
  if (needs_plugin && flavor == Flavor::Rtx) return "it runs in a plugin, and TensorRT for RTX has none";
  if (!needs_plugin && !is_among(node.op, kOperators)) return "the operator is not supported";
  for (const Values& values : {node.inputs(), node.outputs()}) {
    for (const Value* x : values) {
      if (x == nullptr || x->omitted) continue;
      if (std::string reason = objection_to(x->type); !reason.empty()) return reason;
      const bool takes_bytes =
          is_among(node.op, "Cast CastLike Identity QuantizeLinear") || (node.op == "Equal" && !x->constant);
      if (x->dtype() == DType::UInt8 && !takes_bytes) return "uint8 may only be cast from an input, or to an output";
    }
  }
  for (const Rule& rule : kRules) {
    if (is_among(node.op, rule.ops) && rule.applies(node)) return std::string(rule.reason);
  }
  return "";
}

std::vector<Refusal> refusals_of(const Model& model, Flavor flavor) {
  std::vector<Refusal> refusals;
  const auto note = [&](std::string place, std::string reason) {
    const auto is_same = [&](const Refusal& other) { return other.place == place; };
    if (!reason.empty() && std::ranges::none_of(refusals, is_same))
      refusals.push_back({std::move(place), std::move(reason)});
  };
  for (const Value* input : model.graph->inputs()) {
    if (!input->default_value) note(fmt::format("input '{}'", input->name), objection_to(input->type));
  }
  std::vector<Node*> nodes = model.graph->all_nodes();
  for (const Function& function : model.functions)
    std::ranges::copy(function.body->all_nodes(), std::back_inserter(nodes));
  const FunctionIndex functions(model);
  for (const Node* node : nodes) {
    if (functions.callee(*node) != nullptr || node->attributes.has_references()) continue;
    if (std::string reason = objection_to(*node, flavor); !reason.empty()) note(node->describe(), std::move(reason));
  }
  return refusals;
}

}  // namespace netgraft::tensorrt
