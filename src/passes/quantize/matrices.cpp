#include "passes/quantize/matrices.hpp"

#include <cmath>
#include <unordered_set>

#include "analysis/operands.hpp"
#include "analysis/rounding.hpp"
#include "analysis/runtime_operators.hpp"
#include "analysis/traits.hpp"
#include "passes/transformer/attention.hpp"

namespace netgraft {
namespace {

bool is_matrix_transpose(const Node& node) { return node.is("Transpose") && permutation_of(node) == Ints{1, 0}; }

/// Adds the readers of `x`, which is the matrix or its transposition. Returns whether all can take integers.
bool add_readers(const Value& x, bool is_flipped, WeightMatrix& matrix, const NodeChoice& is_chosen) {
  for (const auto [user, index] : x.uses()) {
    if (!is_flipped && is_matrix_transpose(*user)) {
      if (!add_readers(*user->output(), true, matrix, is_chosen)) return false;
      continue;
    }
    const bool looks_up = user->is("Gather") && index == 0 && user->attributes.integer("axis", 0) == 0 &&
                          user->required_input(1)->has_rank();
    const bool multiplies = index == 1 && (user->is("MatMul") || user->is("Gemm")) && !user->attributes.flag("transA");
    if ((!looks_up && !multiplies) || !is_chosen(*user)) return false;
    const bool is_transposed = (looks_up || user->attributes.flag("transB")) != is_flipped;
    const bool is_first = matrix.products.empty() && matrix.lookups.empty();
    if (!is_first && is_transposed != matrix.is_transposed) return false;
    matrix.is_transposed = is_transposed;
    (looks_up ? matrix.lookups : matrix.products).push_back(user);
  }
  return true;
}

/// Null unless the node mixes the values of an attention.
const Value* attended_values(const Node& node) {
  const bool is_fused = node.is("Attention") || (is_runtime_operator(node) && node.op.ends_with("Attention"));
  if (is_fused) return node.input(2);
  if (!node.is("MatMul")) return nullptr;
  const Node* source = node.input(0)->producer();
  if (source != nullptr && source->is("Where")) source = source->input(source->input(1)->constant ? 2 : 1)->producer();
  if (source != nullptr && (is_reshaping(*source) || source->is("Cast"))) source = source->input(0)->producer();
  return source != nullptr && source->is("Softmax") ? node.input(1) : nullptr;
}

/// Steps back over moves, a bias and a cache.
const Node* projection_of(const Value* values) {
  const Node* node = values->producer();
  while (node != nullptr && !node->is("MatMul") && !node->is("Gemm")) {
    const bool moves = is_reshaping(*node) || node->is("Transpose") || node->is("Expand") || node->is("Cast");
    if (!moves && !node->is("Add") && !node->is("Concat")) return nullptr;
    const bool takes_last = node->is("Concat") || (node->is("Add") && node->input(0)->constant);
    node = (takes_last ? node->inputs().back() : node->input(0))->producer();
  }
  return node;
}

/// Whether its result only decides how much of something else passes: rotated queries or keys, or a gate.
bool only_steers(const Node& layer) {
  const Value* y = layer.output();
  if (y->has_one_use() && y->uses()[0].user->is("Add")) y = y->uses()[0].user->output();
  return std::ranges::any_of(
      y->uses(), [](const Use& use) { return use.user->op == "RotaryEmbedding" || use.user->is("Sigmoid"); });
}

/// Whether huge numbers stand among ordinary ones, as in a table of biases with a mask. Rounding would keep only those.
bool holds_a_mask(const Tensor& matrix) {
  constexpr int64_t kSample = 1 << 14;
  constexpr double kWeakestMask = 1e3;
  Reals sizes(std::min(matrix.count(), kSample));
  decode(matrix.dtype(), matrix.part(0, std::ssize(sizes)).data(), sizes);
  std::erase_if(sizes, [](double x) { return x == 0 || std::isnan(x); });
  if (sizes.empty()) return false;
  for (double& size : sizes) size = std::abs(size);
  const auto small = sizes.begin() + (std::ssize(sizes) / 10);
  std::ranges::nth_element(sizes, small);
  return std::ranges::max(sizes) >= kWeakestMask * std::max(*small, 1.0);
}

bool has_weights(const Node& node) {
  if (!has_trait(node, Trait::Product) || node.input(1) == nullptr) return false;
  const Node* transpose = node.input(1)->produced_by("Transpose");
  return (transpose != nullptr ? transpose->input(0) : node.input(1))->constant.has_value();
}

}  // namespace

std::vector<const Node*> last_layers(const Graph& graph) {
  std::vector<const Node*> last;
  std::unordered_set<const Node*> before_layer;
  const std::vector<Node*> nodes = graph.all_nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const bool is_followed = before_layer.contains(node);
    if (has_weights(*node) && !is_followed) last.push_back(node);
    if (!has_weights(*node) && !is_followed) continue;
    for (const Value* x : node->inputs()) before_layer.insert(x != nullptr ? x->producer() : nullptr);
  }
  return last;
}

std::vector<WeightMatrix> weight_matrices(Graph& graph, const NodeChoice& is_chosen) {
  constexpr int64_t kFewestWeights = 1024;
  constexpr int64_t kFewestTerms = 16;
  constexpr int64_t kFewChannels = 16;
  constexpr size_t kLayersForOneAtEachEnd = 25;
  const std::vector<const Node*> last = last_layers(graph);
  std::unordered_set<const Node*> sensitive(last.begin(), last.end());
  std::vector<const Node*> layers;
  for (const Node* node : graph.all_nodes()) {
    if (const Value* values = attended_values(*node)) sensitive.insert(projection_of(values));
    // The router of a mixture of experts.
    if (node->is("Softmax")) sensitive.insert(node->input(0)->producer());
    if (has_weights(*node)) layers.push_back(node);
  }
  // The first and the last block of a deep network do as much harm as ten in its middle.
  for (size_t i = 0; i < layers.size() / kLayersForOneAtEachEnd; ++i) {
    for (const Node* layer : {layers[i], layers[layers.size() - 1 - i]}) {
      if (!only_steers(*layer)) sensitive.insert(layer);
    }
  }

  std::vector<WeightMatrix> matrices;
  for (const Graph* inner : graph.all_graphs()) {
    Values constants = inner->constants();
    for (const Node* node : inner->nodes()) {
      if (node->is("Constant")) constants.push_back(node->output());
    }
    for (Value* weights : constants) {
      if (!weights->constant || weights->rank() != 2 || weights->constant->count() < kFewestWeights) continue;
      if (!is_float(weights->dtype()) || weights->dtype() == DType::Float64 || !looks_trained(*weights)) continue;
      WeightMatrix matrix{.weights = weights, .is_transposed = false};
      if (!weights->is_used() || !add_readers(*weights, false, matrix, is_chosen) || matrix.terms() < kFewestTerms)
        continue;
      if (!matrix.lookups.empty() && holds_a_mask(*weights->constant)) continue;
      matrix.is_sensitive = !matrix.lookups.empty() || matrix.channels() <= kFewChannels ||
                            std::ranges::any_of(matrix.products, [&](Node* node) { return sensitive.contains(node); });
      matrices.push_back(std::move(matrix));
    }
  }
  return matrices;
}

}  // namespace netgraft
