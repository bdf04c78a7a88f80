// An operator that isn't listed here is never assumed to keep samples apart.
#include <algorithm>
#include <unordered_map>

#include "analysis/equation.hpp"
#include "analysis/runtime_operators.hpp"
#include "analysis/traits.hpp"
#include "surgery/shape_repair/common.hpp"

namespace netgraft::shape_repair {
namespace {

using Map = std::optional<AxisMap>;

int64_t rank_of(const Node& node, size_t index) { return node.input(index) != nullptr ? node.input(index)->rank() : 0; }

/// Every axis stays where it is, but for those that the operator works along.
Ints except(int64_t rank, const Ints& worked) {
  Ints axes = axis_range(0, rank);
  for (const int64_t axis : worked) axes[normalize_axis(axis, rank)] = kNoAxis;
  return axes;
}

Map along(const Node& node, const Ints& worked, size_t operands = 1) {
  return AxisMap{.operands = std::vector(operands, except(rank_of(node, 0), worked))};
}

Map from_axis(const Node& node, int64_t first) {
  return along(node, axis_range(normalize_axis(first, rank_of(node, 0)), rank_of(node, 0)));
}

Map broadcasting(const Node& node, int /*opset*/ = 0) {
  int64_t rank = 0;
  for (size_t i = 0; i < node.inputs().size(); ++i) rank = std::max(rank, rank_of(node, i));
  AxisMap map{.broadcasts = true};
  for (size_t i = 0; i < node.inputs().size(); ++i) map.operands.push_back(axis_range(rank - rank_of(node, i), rank));
  return map;
}

/// These operands, like the results, have the batch on axis 0.
template <size_t... operands>
Map batched(const Node& /*node*/, int /*opset*/) {
  AxisMap map;
  map.operands.resize(std::max({operands...}) + 1);
  ((map.operands[operands] = {0}), ...);
  return map;
}

template <int64_t fallback>
Map along_axis(const Node& node, int /*opset*/) {
  return along(node, {node.attributes.integer("axis", fallback)});
}

Map pointwise(const Node& node, int /*opset*/) { return along(node, {}); }

Map softmax(const Node& node, int opset) {
  return opset >= 13 ? along_axis<-1>(node, opset) : from_axis(node, node.attributes.integer("axis", 1));
}

Map layer_norm(const Node& node, int opset) {
  Map map = broadcasting(node, opset);
  const int64_t first = normalize_axis(node.attributes.integer("axis", -1), rank_of(node, 0));
  for (Ints& axes : map->operands) std::ranges::replace_if(axes, [&](int64_t axis) { return axis >= first; }, kNoAxis);
  return map;
}

Map reducing(const Node& node, const Ints& reduced) {
  Ints axes = except(rank_of(node, 0), reduced);
  int64_t next = 0;
  for (int64_t& axis : axes) {
    if (axis != kNoAxis && !node.attributes.flag("keepdims", true)) axis = next++;
  }
  return AxisMap{.operands = {axes}};
}

Map arg_reduction(const Node& node, int /*opset*/) { return reducing(node, {node.attributes.integer("axis", 0)}); }

Map quantization(const Node& node, int /*opset*/) {
  if (!node.input(1)->type.fixed_shape()) return std::nullopt;
  return product(node.input(1)->shape()) == 1 ? along(node, {})
         : rank_of(node, 1) == 1              ? along_axis<1>(node, 0)
                                              : Map();
}

template <size_t right>
Map matmul(const Node& node, int /*opset*/) {
  const int64_t left_rank = rank_of(node, 0);
  const int64_t right_rank = rank_of(node, right);
  const int64_t stacked = std::max<int64_t>(std::max(left_rank, right_rank) - 2, 0);
  AxisMap map{.operands = std::vector<Ints>(right + 1), .broadcasts = true};
  if (left_rank > 1) map.operands[0] = axis_range(stacked + 2 - left_rank, stacked + 1);
  if (right_rank > 1) {
    map.operands[right] = axis_range(stacked + 2 - right_rank, stacked);
    map.operands[right].insert(map.operands[right].end(), {kNoAxis, stacked + (left_rank > 1 ? 1 : 0)});
  }
  return map;
}

Map gemm(const Node& node, int /*opset*/) {
  return AxisMap{.operands = {node.attributes.flag("transA") ? Ints{kNoAxis, 0} : Ints{0, kNoAxis},
                              node.attributes.flag("transB") ? Ints{1, kNoAxis} : Ints{kNoAxis, 1},
                              axis_range(2 - rank_of(node, 2), 2)},
                 .broadcasts = true};
}

Map einsum(const Node& node, int /*opset*/) {
  if (!node.output()->has_rank()) return std::nullopt;
  const Equation equation(node.attributes.text("equation"));
  const std::string result = spelled_out(equation.result, hidden_axes(equation.result, node.output()->rank()));
  AxisMap map{.broadcasts = true};
  for (const std::string& subscript : equation.operands) {
    const std::string letters = spelled_out(subscript, hidden_axes(subscript, rank_of(node, map.operands.size())));
    Ints& axes = map.operands.emplace_back();
    for (const char letter : letters) {
      if (std::ranges::count(letters, letter) > 1) return std::nullopt;
      axes.push_back(result.contains(letter) ? static_cast<int64_t>(result.find(letter)) : kNoAxis);
    }
  }
  return map;
}

Map gather(const Node& node, int /*opset*/) {
  const int64_t gathered = normalize_axis(node.attributes.integer("axis", 0), rank_of(node, 0));
  Ints data = except(rank_of(node, 0), {gathered});
  for (int64_t& axis : data) axis += axis > gathered ? rank_of(node, 1) - 1 : 0;
  return AxisMap{.operands = {data, axis_range(gathered, gathered + rank_of(node, 1))}};
}

Map gather_elements(const Node& node, int opset) {
  Map map = along_axis<0>(node, opset);
  map->operands.push_back(axis_range(0, rank_of(node, 1)));
  return map;
}

Map gather_nd(const Node& node, int /*opset*/) {
  if (rank_of(node, 1) == 0 || !node.input(1)->dim(-1).is_constant()) return std::nullopt;
  const int64_t first = node.attributes.integer("batch_dims", 0);
  const int64_t last = first + node.input(1)->dim(-1).value();
  Ints data = except(rank_of(node, 0), axis_range(first, last));
  for (int64_t& axis : data) axis += axis >= last ? rank_of(node, 1) - 1 - last : 0;
  return AxisMap{.operands = {data, axis_range(0, rank_of(node, 1) - 1)}};
}

Map one_hot(const Node& node, int /*opset*/) {
  Ints axes = axis_range(0, rank_of(node, 0) + 1);
  axes.erase(axes.begin() + normalize_axis(node.attributes.integer("axis", -1), std::ssize(axes)));
  return AxisMap{.operands = {axes}};
}

Map unsqueeze(const Node& node, int /*opset*/) {
  const auto added = unit_axes(node);
  if (!added) return std::nullopt;
  Ints axes = except(rank_of(node, 0) + std::ssize(*added), *added);
  std::erase(axes, kNoAxis);
  return AxisMap{.operands = {axes}};
}

Map expand(const Node& node, int /*opset*/) {
  if (!node.output()->has_rank()) return std::nullopt;
  return AxisMap{.operands = {axis_range(node.output()->rank() - rank_of(node, 0), node.output()->rank())}};
}

Map pad(const Node& node, int /*opset*/) {
  const auto pads = pads_of(node);
  if (!pads) return std::nullopt;
  Ints padded = axis_range(0, rank_of(node, 0));
  std::erase_if(padded, [&](int64_t axis) { return (*pads)[axis] == 0 && (*pads)[rank_of(node, 0) + axis] == 0; });
  return along(node, padded);
}

/// A range that takes the whole axis doesn't work along it.
Map slice(const Node& node, int /*opset*/) {
  const auto ranges = slice_ranges(node);
  if (!ranges) return std::nullopt;
  Ints cut;
  for (const SliceRange& range : *ranges) {
    const Dim size = node.input(0)->dim(range.axis);
    if (range.step != 1 || resolve(range, size) != std::pair(Dim(0), size)) cut.push_back(range.axis);
  }
  return along(node, cut);
}

Map resize(const Node& node, int /*opset*/) {
  const Attributes& attributes = node.attributes;
  if (!node.output()->has_rank()) return std::nullopt;
  const int64_t rank = rank_of(node, 0);
  const Ints listed = normalize_axes(attributes.ints("axes", axis_range(0, rank)), rank);
  const Value* factors = node.input(node.inputs().size() == 2 ? 1 : 2);
  Reals scales = attributes.has("scales") ? attributes.reals("scales") : Reals();
  if (factors != nullptr && factors->constant) scales = factors->constant->reals();
  const bool by_sizes = node.input(3) != nullptr;
  if (!by_sizes && scales.size() != listed.size()) return std::nullopt;
  const bool plain = attributes.text("keep_aspect_ratio_policy", "stretch") == "stretch" &&
                     attributes.text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  Ints resized;
  for (size_t i = 0; i < listed.size(); ++i) {
    const bool kept = by_sizes ? node.output()->dim(listed[i]) == node.input(0)->dim(listed[i]) : scales[i] == 1;
    if (!kept || !plain) resized.push_back(listed[i]);
  }
  return along(node, resized);
}

/// The batch axis of the other results is one before that of the first, unless that is 0.
Map recurrence(const Node& node, int /*opset*/) {
  const bool batch_first = node.attributes.flag("layout");
  const Ints state = batch_first ? Ints{0} : Ints{kNoAxis, 2};
  return AxisMap{.operands = {state, {}, {}, {}, {state.back()}, state, state}};
}

Map attention(const Node& node, int opset) {
  Map map = batched<0, 1, 2, 4, 5, 6>(node, opset);
  if (rank_of(node, 3) == 4) map->operands[3] = {0};
  return map;
}

using Rule = Map (*)(const Node&, int opset);

const std::unordered_map<std::string_view, Rule>& rules() {
  static const std::unordered_map<std::string_view, Rule> table = {
      {"ArgMax", arg_reduction},
      {"ArgMin", arg_reduction},
      {"Attention", attention},
      {"AveragePool", batched<0>},
      {"BatchNormalization", [](const Node& node, int) { return node.output_count() == 1 ? along(node, {1}) : Map(); }},
      {"CastLike", pointwise},
      {"Col2Im", batched<0>},
      {"Concat",
       [](const Node& node, int) { return along(node, {node.attributes.integer("axis")}, node.inputs().size()); }},
      {"Conv", batched<0>},
      {"ConvInteger", batched<0>},
      {"ConvTranspose", batched<0>},
      {"CumSum",
       [](const Node& node, int) {
         const auto axis = constant_ints(node.input(1));
         return axis ? along(node, *axis) : Map();
       }},
      {"DFT",
       [](const Node& node, int opset) {
         const auto axis = node.input(2) != nullptr ? constant_ints(node.input(2))
                                                    : Ints{node.attributes.integer("axis", opset >= 20 ? -2 : 1)};
         return axis ? along(node, {axis->at(0), -1}) : Map();
       }},
      {"DeformConv", batched<0, 2, 4>},
      {"DepthToSpace", batched<0>},
      {"DequantizeLinear", quantization},
      {"Dropout", pointwise},
      {"Einsum", einsum},
      {"Expand", expand},
      {"GRU", recurrence},
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"Gemm", gemm},
      {"GlobalAveragePool", batched<0>},
      {"GlobalLpPool", batched<0>},
      {"GlobalMaxPool", batched<0>},
      {"GridSample", batched<0, 1>},
      {"GroupNormalization", batched<0>},
      {"Hardmax", softmax},
      {"InstanceNormalization", batched<0>},
      {"LRN", batched<0>},
      {"LSTM", recurrence},
      {"LayerNormalization", layer_norm},
      {"LogSoftmax", softmax},
      {"LpNormalization", along_axis<-1>},
      {"LpPool", batched<0>},
      {"MatMul", matmul<1>},
      {"MatMulInteger", matmul<1>},
      // Its indices count through the whole batch.
      {"MaxPool",
       [](const Node& node, int) {
         return node.output_count() > 1 && node.output(1)->is_used() ? Map() : batched<0>(node, 0);
       }},
      {"MeanVarianceNormalization",
       [](const Node& node, int) { return along(node, node.attributes.ints("axes", {0, 2, 3})); }},
      {"OneHot", one_hot},
      {"Pad", pad},
      {"QLinearConv", batched<0>},
      {"QLinearMatMul", matmul<3>},
      {"QuantizeLinear", quantization},
      {"RMSNormalization", layer_norm},
      {"RNN", recurrence},
      {"RandomNormalLike", pointwise},
      {"RandomUniformLike", pointwise},
      {"Resize", resize},
      {"ReverseSequence",
       [](const Node& node, int) {
         Map map = along(node, {node.attributes.integer("time_axis", 0)});
         map->operands.push_back({node.attributes.integer("batch_axis", 1)});
         return map;
       }},
      {"RotaryEmbedding",
       [](const Node& node, int) {
         return node.input(3) != nullptr ? batched<0, 3>(node, 0) : batched<0, 1, 2>(node, 0);
       }},
      {"STFT", batched<0>},
      {"ScatterElements", [](const Node& node, int) { return along(node, {node.attributes.integer("axis", 0)}, 3); }},
      {"Slice", slice},
      {"Softmax", softmax},
      {"SpaceToDepth", batched<0>},
      {"Split", along_axis<0>},
      {"Tile", pointwise},
      {"TopK", along_axis<-1>},
      {"Transpose",
       [](const Node& node, int) { return Map({.operands = {inverse_permutation(*permutation_of(node))}}); }},
      {"Trilu", [](const Node& node, int) { return along(node, {-2, -1}); }},
      {"Unsqueeze", unsqueeze},
      {"Upsample", resize},
  };
  return table;
}

Map runtime_operator(const Node& node, int opset) {
  if (node.op.starts_with("Skip")) return along(node, {-1}, 2);
  if (node.op == "MatMulNBits" || node.op.ends_with("Gelu")) return along(node, {-1});
  if (node.op == "RotaryEmbedding") return rank_of(node, 1) == 2 ? batched<0, 1>(node, opset) : batched<0>(node, opset);
  if (node.op == "Attention") return node.input(4) == nullptr ? batched<0, 3, 5>(node, opset) : Map();
  if (node.op == "MultiHeadAttention") return batched<0, 1, 2, 4, 5, 6, 7>(node, opset);
  if (node.op == "GroupQueryAttention") return batched<0, 1, 2, 3, 4, 5, 9, 10>(node, opset);
  if (node.attributes.integer("gather_axis", 0) != 0) return std::nullopt;
  return AxisMap{.operands = {{}, axis_range(0, rank_of(node, 1))}};
}

bool works_on_rows(const Node& node) {
  return node.domain == "ai.onnx.ml" && has_trait(node, Trait::RowWise) && rank_of(node, 0) == 2;
}

}  // namespace

int64_t AxisMap::target(size_t operand, int64_t axis) const {
  return operand < operands.size() && axis < std::ssize(operands[operand]) ? operands[operand][axis] : kNoAxis;
}

int64_t AxisMap::source(size_t operand, int64_t result_axis) const {
  if (operand >= operands.size()) return kNoAxis;
  const auto found = std::ranges::find(operands[operand], result_axis);
  return found == operands[operand].end() ? kNoAxis : found - operands[operand].begin();
}

std::optional<AxisMap> axis_map(const Node& node, int opset) {
  const auto is_ranked = [](const Value* input) {
    return input == nullptr || (input->has_rank() && input->type.is_tensor());
  };
  if (node.input(0) == nullptr || !std::ranges::all_of(node.inputs(), is_ranked)) return std::nullopt;
  if (works_on_rows(node)) return batched<0>(node, opset);
  if (is_runtime_operator(node)) return runtime_operator(node, opset);
  if (is_elementwise(node)) return broadcasting(node);
  if (is_reduction(node)) {
    const auto axes = reduced_axes(node);
    return axes ? reducing(node, *axes) : Map();
  }
  const auto rule = rules().find(node.op);
  return node.is_standard() && rule != rules().end() ? rule->second(node, opset) : Map();
}

}  // namespace netgraft::shape_repair
