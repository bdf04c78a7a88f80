// Stores weights in fewer bits. The activations stay floats.
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "analysis/kernels/half.hpp"
#include "analysis/kernels/integer_codes.hpp"
#include "analysis/kernels/kernels.hpp"
#include "analysis/rounding.hpp"
#include "formats/tflite/write/integer_rules.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "formats/tflite/write/precision.hpp"
#include "ir/edit.hpp"
#include "support/log.hpp"

namespace netgraft::tflite {
namespace {

constexpr int64_t kFewestWeights = 1024;

/// No weight overflows, and the small ones that underflow carry next to nothing.
bool fits_float16(const Tensor& weights) {
  constexpr double kLargestHalf = 65504;
  constexpr double kLeastPeak = 1e-3;
  double peak = 0;
  weights.stream_reals([&](std::span<const double> piece, int64_t /*first*/) {
    for (const double x : piece) peak = std::isfinite(x) ? std::max(peak, std::abs(x)) : HUGE_VAL;
  });
  return peak >= kLeastPeak && peak <= kLargestHalf;
}

class Shrinker {
 public:
  Shrinker(Node& node, size_t place)
      : node_(node), place_(place), weights_(*node.input(place)->constant), b_(Builder::before(node, kLoweringOpset)) {}

  bool halve() {
    if (!fits_float16(weights_)) return false;
    node_.set_input(place_, emit(b_, Type::of(weights_), "DEQUANTIZE", {stored(halved(weights_, DType::Float16))}));
    return true;
  }

  /// With `in_kernel`, the layer rounds its input to 8 bits as it runs.
  void to_8_bits(bool in_kernel) {
    const Scales scales = scales_for_weights(weights_, channel_axis(node_));
    Value* codes = stored(codes_for(weights_, scales));
    if (node_.op == "GATHER") return look_up(codes, scales);
    Attributes notes;
    note_scales(in_kernel ? node_.attributes : notes, input_place(in_kernel ? place_ : 0), scales);
    if (in_kernel && node_.op == "FULLY_CONNECTED") node_.attributes.set({"asymmetric_quantize_inputs", 1});
    node_.set_input(place_, in_kernel ? codes : emit(b_, Type::of(weights_), "DEQUANTIZE", {codes}, notes));
  }

  bool to_4_bits(int64_t block) {
    const CodeFormat format{.lowest = -7, .highest = 7, .block = block, .searches = true, .scale_type = DType::Float16};
    const auto found = weights_.shape()[1] % block == 0 ? choose_scales(weights_, format, {}) : std::nullopt;
    if (!found) return false;
    // XNNPACK takes no scale of 0.
    Reals steps = found->scales.reals();
    for (double& step : steps) step = std::max(step, 1e-7);
    const Tensor scales = Tensor::of_reals(DType::Float16, found->scales.shape(), steps);
    note_scales(node_.attributes, input_place(place_), {scales, Tensor::scalar(DType::Int8, 0), 1, block, true});
    node_.set_input(place_,
                    stored(packed_nibbles(integer_codes(weights_, *found, format), DType::Int4, weights_.shape())));
    return true;
  }

 private:
  Value* stored(Tensor content) { return node_.graph().add_constant(std::move(content), node_.input(place_)->name); }

  /// Only the rows that are looked up become floats.
  void look_up(Value* codes, const Scales& scales) {
    const Value* y = node_.output();
    Value* rows = emit(b_, {DType::Int8, y->type.shape}, "GATHER", {codes, node_.input(1)}, node_.attributes);
    Shape column = y->shape();
    column.back() = 1;
    Value* steps =
        emit(b_, {DType::Float32, column}, "GATHER",
             {b_.constant(scales.scales.reshaped({scales.scales.count(), 1})), node_.input(1)}, node_.attributes);
    replace_outputs(node_, {emit(b_, y->type, "MUL", {emit(b_, y->type, "CAST", {rows}), steps})});
  }

  Node& node_;
  size_t place_;
  Tensor weights_;
  Builder b_;
};

/// Those that no other layer follows.
std::unordered_set<const Node*> last_layers_of(const Graph& graph) {
  std::unordered_set<const Node*> feeding;
  std::unordered_set<const Node*> last;
  for (const Node* node : graph.all_nodes() | std::views::reverse) {
    const bool is_layer = rule_for(*node) == IntegerRule::Layer;
    if (is_layer && !feeding.contains(node)) last.insert(node);
    if (!is_layer && !feeding.contains(node)) continue;
    for (const Value* x : node->inputs()) feeding.insert(x != nullptr ? x->producer() : nullptr);
  }
  return last;
}

}  // namespace

void shrink_weights(Graph& graph, const OwnPrecision& precision) {
  constexpr int64_t kUsualBlock = 32;
  const auto last_layers = last_layers_of(graph);
  int64_t count = 0;
  for (Node* node : graph.all_nodes()) {
    const bool is_table = node->op == "GATHER" && node->attributes.integer("axis") == 0 && node->input(0)->rank() == 2;
    if (!is_table && rule_for(*node) != IntegerRule::Layer) continue;
    const Value* weights = node->input(is_table ? 0 : 1);
    if (!weights->constant || weights->dtype() != DType::Float32 || !precision.is_chosen(*node)) continue;
    if (weights->constant->count() < (precision.weights ? kFewestWeights : kFewestWeights / 8) ||
        (is_table && !looks_trained(*weights)))
      continue;
    Shrinker shrinker(*node, is_table ? 0 : 1);
    const bool is_dense = node->op == "FULLY_CONNECTED";
    if (!precision.weights) {
      if (!shrinker.halve()) continue;
    } else if (precision.weights != WeightScheme::Blocks4 || !is_dense || last_layers.contains(node) ||
               !shrinker.to_4_bits(precision.block.value_or(kUsualBlock))) {
      const bool has_kernel = is_dense || (node->op == "CONV_2D" && node->input(0)->dim(3) == weights->dim(3));
      shrinker.to_8_bits(precision.weights != WeightScheme::Blocks8 && has_kernel);
    }
    ++count;
  }
  log::info("{} tensors of weights are stored in fewer bits", count);
  erase_dead_code(graph);
}

}  // namespace netgraft::tflite
