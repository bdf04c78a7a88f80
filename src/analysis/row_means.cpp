#include "analysis/row_means.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "analysis/rounding.hpp"
#include "analysis/runtime_operators.hpp"
#include "analysis/traits.hpp"

namespace netgraft {
namespace {

/// A few numbers may lie close together by chance.
constexpr int64_t kShortestRow = 8;
constexpr int kMostVisits = 1024;
constexpr int64_t kLargestReadConstant = 1 << 16;

bool has_small_mean(const Tensor& constant) {
  if (constant.count() > kLargestReadConstant || constant.count() == 0) return true;
  if (!is_float(constant.dtype())) return false;
  double sum = 0;
  double squares = 0;
  for (const double number : constant.reals()) {
    sum += number;
    squares += number * number;
  }
  const double mean = sum / static_cast<double>(constant.count());
  const double variance = (squares / static_cast<double>(constant.count())) - (mean * mean);
  return std::abs(mean) <= 0.25 || mean * mean <= 256 * variance;
}

bool is_centred(const Value& x) {
  const Node* difference = x.produced_by("Sub");
  const Node* mean = difference != nullptr ? difference->required_input(1)->produced_by("ReduceMean") : nullptr;
  return mean != nullptr && mean->input(0) == difference->input(0);
}

bool is_normalized_elsewhere(const Value& x) {
  return std::ranges::any_of(x.uses(),
                             [](const Use& use) { return use.index == 0 && use.user->is("LayerNormalization"); });
}

/// Follows the rows back to the layers that made them.
class Search {
 public:
  explicit Search(int64_t row_length) : row_length_(row_length) {}

  bool is_spread(const Value* x) {
    if (x == nullptr) return true;
    if (++visits_ > kMostVisits) return false;
    if (x->constant || x->default_value) return has_small_mean(x->constant ? *x->constant : *x->default_value);
    // That keeps the search short on the residual stream of a transformer.
    if (visits_ > 1 && is_normalized_elsewhere(*x)) return true;
    const Node* node = x->producer();
    // A fused norm gives its result, and the sum that it has found fit to normalise.
    if (node != nullptr && is_runtime_operator(*node)) return has_trait(*node, Trait::Normalizes);
    if (node == nullptr || !node->is_standard()) return false;
    const auto holds = [&](const Value* operand) { return is_spread(operand); };
    if (has_trait(*node, Trait::Product)) return is_spread_by_layer(*node);
    if (has_any_trait(*node, {Trait::Normalizes, Trait::Recurrent}) || is_centred(*x)) return true;
    if (has_any_trait(*node, {Trait::KeepsSpread, Trait::Copies, Trait::Averages, Trait::Rectifier}) ||
        is_reshaping(*node))
      return holds(node->input(0));
    if (node->op == "Attention") return holds(node->input(2));
    if (node->op == "Where") return holds(node->input(1)) && holds(node->input(2));
    if (node->op == "Mul") {
      return std::ranges::any_of(node->inputs(),
                                 [&](const Value* factor) { return !factor->constant && holds(factor); });
    }
    const bool joins = node->op == "Add" || node->op == "Sub" || node->op == "Sum" || node->op == "Concat";
    return joins && std::ranges::all_of(node->inputs(), holds);
  }

 private:
  /// Whatever its input, a trained layer gives its channels different values, but not the places of one channel.
  bool is_spread_by_layer(const Node& layer) {
    const Value* weights = layer.required_input(1);
    if (!looks_trained(*weights)) return !weights->constant && is_spread(weights);
    const Value* y = layer.output();
    if (y->has_rank() && y->rank() >= 2) {
      const int64_t channels = y->dim(layer.op == "MatMul" ? -1 : 1).constant().value_or(0);
      const bool rows_span_channels =
          channels >= kShortestRow && (row_length_ % channels == 0 || channels % row_length_ == 0);
      if (!rows_span_channels && !is_spread(layer.input(0))) return false;
    }
    return (!weights->constant || has_small_mean(*weights->constant)) && is_spread(layer.input(2));
  }

  int64_t row_length_;
  int visits_ = 0;
};

}  // namespace

bool may_have_large_mean(const Value& x, int64_t axis) {
  if (is_centred(x)) return false;
  if (!x.has_rank()) return true;
  const auto row_length = product(std::span(x.shape()).subspan(normalize_axis(axis, x.rank()))).constant();
  return !(row_length >= kShortestRow) || !Search(*row_length).is_spread(&x);
}

}  // namespace netgraft
