#include "formats/tensorrt/write/preflight.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_set>

#include "analysis/equation.hpp"
#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "formats/tensorrt/write/differences.hpp"
#include "formats/tensorrt/write/narrow_integers.hpp"
#include "ir/function_index.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::tensorrt {
namespace {

constexpr std::string_view kOperators =
    "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool BatchNormalization "
    "BlackmanWindow Cast CastLike Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum "
    "DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather "
    "GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample "
    "GroupNormalization HammingWindow HannWindow HardSigmoid HardSwish Hardmax Identity If InstanceNormalization "
    "IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool "
    "MatMul Max MaxPool Mean MeanVarianceNormalization Min Mish Mod Mul Neg NonMaxSuppression Not OneHot Or PRelu Pad "
    "Pow QuantizeLinear RMSNormalization RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range "
    "Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare Relu Reshape Resize ReverseSequence RotaryEmbedding Round STFT Scan Scatter ScatterElements "
    "ScatterND Selu Shape Shrink Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt "
    "Squeeze Sub Sum Swish Tan Tanh TensorScatter ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Upsample Where "
    "Xor";
constexpr std::string_view kOperatorsOfPlugins = "DeformConv NonZero RoiAlign";

/// By the importers of onnx-tensorrt 8.5, 8.6, 10.0 and 10.1, and from there on by TensorRT's CHANGELOG.md of 11.1.
constexpr auto kLaterOperators = std::to_array<std::pair<Version, std::string_view>>({
    {{8, 6}, "IsInf LayerNormalization"},
    {{10, 0}, "CastLike Gelu Hardmax Mish"},
    {{10, 1}, "DeformConv"},
    {{10, 4}, "BlackmanWindow HammingWindow HannWindow"},
    {{10, 5}, "STFT"},
    {{10, 9}, "GroupNormalization"},
    {{10, 14}, "Attention"},
    {{10, 15}, "RMSNormalization RotaryEmbedding TensorScatter"},
    {{11, 0}, "Swish"},
});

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

bool has_unusual_equation(const Node& node) {
  const std::string equation = node.attributes.text("equation");
  if (equation.contains('.')) return true;
  std::map<char, Dim> sizes;
  for (const auto [labels, x] : std::views::zip(Equation(equation).operands, node.inputs())) {
    for (int64_t axis = 0; x->has_rank() && axis < x->rank(); ++axis) {
      const bool broadcasts = sizes.try_emplace(labels.at(axis), x->dim(axis)).first->second.differs_from(x->dim(axis));
      if (broadcasts || std::ranges::count(labels, labels[axis]) > 1) return true;
    }
  }
  return false;
}

bool resizes_outer_axis(const Node& node) {
  const Value* x = node.input(0);
  if (!x->has_rank() || !node.output()->has_rank()) return false;
  const int64_t inner = node.attributes.text("mode", "nearest") == "cubic" ? 2 : 3;
  for (int64_t axis = 0; axis < x->rank() - inner; ++axis) {
    if (x->dim(axis).differs_from(node.output()->dim(axis))) return true;
  }
  return false;
}

bool mixes_types(const Node& node) {
  return std::ranges::any_of(node.inputs(), [&](const Value* x) { return x->dtype() != node.input(0)->dtype(); });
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

bool may_stall_builder(const Node& gru) {
  const Value* x = gru.input(0);
  return !gru.attributes.flag("linear_before_reset") && x->has_rank() && !(x->dim(1) - 2).is_non_negative();
}

bool decides_shapes(const Node& branch) {
  return std::ranges::any_of(branch.outputs(), [&](const Value* y) {
    const auto is_measured = [](const Use& use) { return use.user->is("Shape"); };
    const auto shape_in = [&](const char* name) { return branch.region(name).outputs().at(y->index())->type.shape; };
    return shape_in("then_branch") != shape_in("else_branch") && std::ranges::any_of(y->uses(), is_measured);
  });
}

struct Rule {
  std::string_view ops;
  std::string_view reason;
  bool (*applies)(const Node&);
  /// The first version that takes it.
  Version until = kNoVersion;
};

constexpr std::string_view kReductions =
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare";

constexpr auto kRules = std::to_array<Rule>({
    // These were seen in TensorRT for RTX 1.7.1.
    {kReductions, "its axes must be constant", feeds<1>},
    {"Squeeze Unsqueeze CumSum", "its axes must be constant", feeds<1>},
    {"OneHot", "its depth must be constant", feeds<1>},
    {"STFT", "its step and its window's length must be constant", feeds<1, 3>},
    {"Dropout", "it must be known to be off",
     [](const Node& n) { return n.input(2) != nullptr && constant_scalar(n.input(2)) != 0; }},
    {"BatchNormalization", "it can't be in training mode",
     [](const Node& n) { return n.attributes.flag("training_mode"); }},
    {"LayerNormalization MaxPool", "only its first output is supported", has_more_results},
    {"MatMul", "a vector can't be multiplied by a batch of matrices", multiplies_vector_by_batch},
    {"QuantizeLinear DequantizeLinear", "4-bit tensors must have an even number of elements", packs_an_odd_count},
    {kReductions, "bool is not supported", [](const Node& n) { return n.input(0)->dtype() == DType::Bool; }},
    {"AveragePool LpPool MaxPool", "dilated pooling is not supported", is_dilated},
    {"LpPool GlobalLpPool", "p must be 1 or 2", [](const Node& n) { return n.attributes.integer("p", 2) > 2; }},
    {"GridSample", "it must have rank 4 or 5", [](const Node& n) { return has_rank_other_than(n, {4, 5}); }},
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
    {"ArgMax ArgMin Hardmax", "it needs at least two axes",
     [](const Node& n) { return n.input(0)->has_rank() && n.input(0)->rank() < 2; }},
    {"Scan", "it must carry a state",
     [](const Node& n) { return std::ssize(n.inputs()) == n.attributes.integer("num_scan_inputs"); }},
    {"Attention", "the builder takes it only where it has a fused kernel", [](const Node&) { return true; }},
    {"TensorScatter", "it must write an input into an input, and give an output",
     [](const Node& n) { return !n.input(0)->is_input() || n.input(1)->constant || !n.output()->is_graph_output(); }},
    {"Conv ConvTranspose", "the number of its channels must be fixed",
     [](const Node& n) { return n.input(0)->has_rank() && !n.input(0)->dim(1).is_constant(); }},
    {"Resize", "only the innermost axes can be resized", resizes_outer_axis},
    {"Einsum", "it can have at most two operands", [](const Node& n) { return n.inputs().size() > 2; }},

    // By docs/operators.md of onnx-tensorrt 8.5, 8.6 and 10.1.
    {"TopK", "k must be constant", feeds<1>, {8, 6}},
    {"InstanceNormalization", "its scale and bias must be constant", feeds<1, 2>, {8, 6}},
    {"ReverseSequence",
     "its shape must be fixed",
     [](const Node& n) { return !n.input(0)->type.fixed_shape(); },
     {8, 6}},
    {"Resize",
     "cubic interpolation is not supported",
     [](const Node& n) { return n.attributes.text("mode", "") == "cubic"; },
     {10, 0}},
    {"GridSample", "it must have rank 4", [](const Node& n) { return has_rank_other_than(n, {4}); }, {11, 4}},
    // By TensorRT's CHANGELOG.md of 11.1.
    {"Pad", "it can't wrap", [](const Node& n) { return n.attributes.text("mode", "") == "wrap"; }, {10, 0}},
    {"ScatterElements",
     "a reduction is not supported",
     [](const Node& n) { return n.attributes.text("reduction", "none") != "none"; },
     {10, 0}},
    {"Slice", "its axes must be constant", feeds<3>, {10, 3}},
    {"Pad", "it can't have axes", [](const Node& n) { return n.input(3) != nullptr; }, {10, 4}},
    {"BatchNormalization", "its operands must have one type", mixes_types, {10, 7}},
    {"Pow", "its operands must have one type", mixes_types, {10, 8}},
    {"Pow", "its base must be a float", [](const Node& n) { return !is_float(n.input(0)->dtype()); }, {10, 12}},
    {"Einsum", "ellipses, diagonals and broadcasting are not supported", has_unusual_equation, {10, 12}},
});

/// Faults of the builder and the parser in TensorRT for RTX 1.7.1.
constexpr auto kRulesOfRtx = std::to_array<Rule>({
    {"NonMaxSuppression", "TensorRT for RTX can't build it", [](const Node&) { return true; }},
    {"GRU LSTM RNN", "the builder fails on a single step",
     [](const Node& n) { return n.input(0)->has_rank() && n.input(0)->dim(0) == 1; }},
    {"GRU", kStallsBuilder, may_stall_builder},
    {"If", "its branches give different shapes, on which others depend; choose one with --set", decides_shapes},
});

/// By TensorRT's CHANGELOG.md of 11.1.
Version first_version_with(DType dtype) {
  using enum DType;
  constexpr auto kTypes = std::to_array({Undefined, Float32, Float16, Float64, Int8, UInt8, Int32, Int64, Bool});
  if (std::ranges::contains(kTypes, dtype)) return kOldestClassic;
  if (dtype == BFloat16 || dtype == Float8E4M3FN || dtype == Int4) return {10, 0};
  return dtype == Float4E2M1 ? Version{10, 8} : kNoVersion;
}

std::string objection_to(const Type& type, const Release& release) {
  constexpr size_t kHighestRank = 8;
  if (!type.is_tensor()) return "sequences and optionals are not supported";
  if (type.shape && type.shape->size() > kHighestRank) return "a tensor can have at most 8 axes";
  if (release.parser() >= first_version_with(type.dtype)) return "";
  return fmt::format("the type {} is not supported", type.dtype);
}

std::string objection_to_operator(const Node& node, const Release& release) {
  if (node.domain.starts_with("ai.onnx")) return "the operator is not supported";
  if (!node.domain.empty()) return std::string(kNeedsPlugin);
  const bool needs_plugin = is_among(node.op, kOperatorsOfPlugins) ||
                            (node.op == "ScatterElements" && node.attributes.text("reduction", "none") != "none");
  if (needs_plugin && release.is_rtx()) return "it runs in a plugin, and TensorRT for RTX has none";
  if (!needs_plugin && !is_among(node.op, kOperators)) return "the operator is not supported";
  for (const auto& [since, ops] : kLaterOperators) {
    if (release.parser() < since && is_among(node.op, ops))
      return fmt::format("the operator came with TensorRT {}.{}", since.major, since.minor);
  }
  return "";
}

}  // namespace

bool is_among(std::string_view word, std::string_view words) {
  for (size_t start = words.find(word); start != std::string_view::npos; start = words.find(word, start + 1)) {
    const size_t end = start + word.size();
    if ((start == 0 || words[start - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
  }
  return false;
}

std::string objection_to(const Node& node, const Release& release) {
  if (std::string reason = objection_to_operator(node, release); !reason.empty()) return reason;
  if (const std::string_view reason = objection_to_integers(node); !reason.empty()) return std::string(reason);
  for (const Values& values : {node.inputs(), node.outputs()}) {
    for (const Value* x : values) {
      if (x == nullptr || x->omitted) continue;
      if (std::string reason = objection_to(x->type, release); !reason.empty()) return reason;
      const bool is_packed = x->type.is_known() && bit_width(x->dtype()) == 4;
      if (!is_packed && x->dtype() != DType::Float8E4M3FN) continue;
      const bool is_quantized = has_trait(node, Trait::Quantization) || node.op == "Constant";
      if (!is_quantized || (is_packed && x->is_graph_output()))
        return fmt::format("{} is only for quantisation inside the model", x->dtype());
    }
  }
  for (const Rule& rule : kRules) {
    if (release.parser() < rule.until && is_among(node.op, rule.ops) && rule.applies(node))
      return std::string(rule.reason);
  }
  for (const Rule& rule : kRulesOfRtx) {
    if (release.is_rtx() && is_among(node.op, rule.ops) && rule.applies(node)) return std::string(rule.reason);
  }
  return "";
}

Refusals refusals_of(const Model& model, const Release& release) {
  Refusals refusals;
  std::unordered_set<std::string> places;
  const auto note = [&](const std::string& place, std::string reason) {
    if (!reason.empty() && places.insert(place).second) refusals.push_back({place, std::move(reason)});
  };
  for (const Value* input : model.graph->inputs()) {
    if (!input->default_value) note(fmt::format("input '{}'", input->name), objection_to(input->type, release));
  }
  for (const Refusal& refusal : renamed_inputs(*model.graph)) note(refusal.place, refusal.reason);
  std::vector<Node*> nodes = model.graph->all_nodes();
  for (const Function& function : model.functions)
    std::ranges::copy(function.body->all_nodes(), std::back_inserter(nodes));
  const FunctionIndex functions(model);
  for (const Node* node : nodes) {
    if (functions.callee(*node) != nullptr || node->attributes.has_references()) continue;
    if (const Difference* difference = difference_in(*node, release))
      note(node->describe(), std::string(difference->reason));
    if (std::string reason = objection_to(*node, release); !reason.empty()) note(node->describe(), std::move(reason));
  }
  return refusals;
}

}  // namespace netgraft::tensorrt
