#include "passes/transformer/attention_operands.hpp"

#include <cfloat>
#include <cmath>

#include "analysis/operands.hpp"
#include "analysis/rounding.hpp"
#include "analysis/traits.hpp"
#include "builder/attention.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"

namespace netgraft {
namespace {

constexpr int64_t kBatch = 0;
constexpr int64_t kHeads = 1;
constexpr int64_t kTokens = 2;
constexpr int64_t kHeadSize = 3;

const Node* reshaping_of(const Value* x) {
  const Node* node = x->producer();
  return node != nullptr && is_reshaping(*node) && node->input(0)->has_rank() ? node : nullptr;
}

/// PyTorch's exporter swaps the last two of four axes by way of three. Null unless `y` is made so.
Value* swapped_by_way_of_three_axes(const Value* y) {
  const Node* outer = reshaping_of(y);
  const Node* swap = outer != nullptr ? outer->input(0)->produced_by("Transpose") : nullptr;
  const Node* inner =
      swap != nullptr && permutation_of(*swap) == Ints{0, 2, 1} ? reshaping_of(swap->input(0)) : nullptr;
  if (inner == nullptr || inner->input(0)->rank() != 4) return nullptr;
  Value* x = inner->input(0);
  const bool keeps_matrices = inner->output()->dim(1) == x->dim(2) && inner->output()->dim(2) == x->dim(3);
  return keeps_matrices && y->dim(1) == x->dim(1) && y->dim(2) == x->dim(3) && y->dim(3) == x->dim(2) ? x : nullptr;
}

/// Steps back over transpositions and, unless `scale` is null, over constant factors.
Heads before_moves(Heads heads, double* scale) {
  while (const Node* node = heads.value->producer()) {
    const size_t index = node->is("Mul") && node->input(0)->constant ? 1 : 0;
    const bool scales = scale != nullptr && (node->is("Mul") || node->is("Div"));
    const double number = scales ? constant_scalar(node->input(1 - index)).value_or(0) : 0;
    if (number > 0 && is_moderate_factor(number, DType::Float32) && node->input(index)->type == heads.value->type) {
      *scale *= node->op == "Mul" ? number : 1 / number;
      heads.value = node->input(index);
    } else if (node->is("Transpose") && node->input(0)->has_rank()) {
      heads = {node->input(0), permuted(*permutation_of(*node), heads.axes)};
    } else if (Value* x = swapped_by_way_of_three_axes(heads.value)) {
      heads = {x, permuted(Ints{0, 1, 3, 2}, heads.axes)};
    } else {
      break;
    }
  }
  return heads;
}

/// Steps back over a repetition of each head.
Heads before_repeats(const Heads& heads) {
  const int64_t axis = heads.axes[kHeads];
  const Node* merge = reshaping_of(heads.value);
  const Node* expand = merge != nullptr ? merge->input(0)->produced_by("Expand") : nullptr;
  const Node* spread = expand != nullptr ? reshaping_of(expand->input(0)) : nullptr;
  if (spread == nullptr || spread->input(0)->rank() != 4 || expand->output()->rank() != 5) return heads;
  Value* x = spread->input(0);
  const Dim repeats = expand->output()->dim(axis + 1);
  const auto with_new_axis = [&](Dim size) {
    Shape shape = x->shape();
    shape.insert(shape.begin() + axis + 1, size);
    return shape;
  };
  Shape merged = x->shape();
  merged[axis] = merged[axis] * repeats;
  const bool fits = spread->output()->type.shape == with_new_axis(1) &&
                    expand->output()->shape() == with_new_axis(repeats) && heads.value->shape() == merged;
  return fits && x->dim(axis).is_constant() ? Heads{x, heads.axes} : heads;
}

bool may_be_minus_infinity(const Value* x, int depth = 0) {
  constexpr int kDeepest = 6;
  if (x->constant) return std::ranges::contains(x->constant->reals(), -HUGE_VAL);
  const Node* node = x->producer();
  if (node == nullptr || depth == kDeepest) return true;
  const auto may_be = [&](size_t index) { return may_be_minus_infinity(node->input(index), depth + 1); };
  if (node->is("Where")) return may_be(1) || may_be(2);
  return is_reshaping(*node) || has_trait(*node, Trait::Copies) ? may_be(0) : true;
}

class OperandBuilder {
 public:
  OperandBuilder(Builder& b, const SpelledAttention& attention) : b_(b), attention_(attention) {}

  std::expected<AttentionOperands, std::string> build() {
    const Node& product = *attention_.product;
    if (!count_heads()) return std::unexpected("the number of its heads isn't fixed");
    AttentionOperands result{.queries = {with_heads(product.input(attention_.is_swapped ? 1 : 0))},
                             .keys = {with_heads(product.input(attention_.is_swapped ? 0 : 1))},
                             .values = {with_heads(attention_.mixture->input(1))}};
    (attention_.is_swapped ? result.queries : result.keys).axes = {0, 1, 3, 2};
    result.queries = before_moves(result.queries, &result.scale);
    result.keys = before_moves(result.keys, &result.scale);
    result.values = before_moves(result.values, nullptr);
    const Heads shared_keys = before_repeats(result.keys);
    const Heads shared_values = before_repeats(result.values);
    if (shared_keys.dim(kHeads) == shared_values.dim(kHeads)) {
      result.keys = before_moves(shared_keys, &result.scale);
      result.values = before_moves(shared_values, nullptr);
    }

    const int64_t groups = result.keys.dim(kHeads).constant().value_or(0);
    if (result.queries.dim(kHeads) != heads_ || groups < 1 || heads_ % groups != 0 ||
        result.values.dim(kHeads) != groups)
      return std::unexpected("its queries, keys and values don't have fixed numbers of heads that fit");
    if (!(result.queries.dim(kHeadSize).constant() > 0) || !(result.values.dim(kHeadSize).constant() > 0) ||
        result.keys.dim(kHeadSize) != result.queries.dim(kHeadSize))
      return std::unexpected("the size of its heads isn't fixed");
    if (widens_scores(result)) return std::unexpected("a mask has more rows or columns than its scores");

    add_bias(result);
    share_batch(result);
    return result;
  }

 private:
  /// Scores of three axes throughout have one head.
  bool count_heads() {
    std::vector<const Value*> stages{attention_.product->output(), attention_.softmax->output(),
                                     attention_.mixture->input(0)};
    for (const ScoreStep& step : attention_.steps) stages.push_back(step.scores);
    std::erase_if(stages, [](const Value* scores) { return scores->rank() == 3; });
    if (!stages.empty()) heads_ = stages[0]->dim(kHeads).constant().value_or(0);
    return heads_ > 0 && std::ranges::all_of(stages, [&](const Value* x) { return x->dim(kHeads) == heads_; });
  }

  /// For a tensor that has all of the batch and of the heads.
  Value* with_heads(Value* x) {
    if (x->rank() == 4) return x;
    if (heads_ == 1) return b_.unsqueeze(x, {kHeads});
    Value* heads = b_.ints({heads_});
    return reshape_to(b_, x, b_.concat({b_.div(b_.sizes_of(x, {0}), heads), heads, b_.sizes_of(x, {1, 2})}, 0));
  }

  /// For a tensor that broadcasts against `scores`.
  Value* aligned_with(Value* x, const Value* scores) {
    if (scores->rank() == 4 || x->rank() < 3 || x->dim(0) == 1) return with_rank(b_, x, 4);
    Value* queries = attention_.product->input(0);
    if (heads_ > 1 && (queries->rank() != 3 || x->dim(0) != queries->dim(0))) {
      Value* count = count_along(b_, queries, axis_range(0, queries->rank() - 2));
      x = b_.op("Expand", {x, b_.concat({as_index_list(b_, count), b_.ints({1, 1})}, 0)});
    }
    return with_heads(x);
  }

  bool widens_scores(const AttentionOperands& result) const {
    const Value* scores = attention_.softmax->output();
    return (result.queries.dim(kTokens) == 1 && scores->dim(-2) != 1) ||
           (result.keys.dim(kTokens) == 1 && scores->dim(-1) != 1);
  }

  void add_bias(AttentionOperands& result) {
    Value* bias = nullptr;
    for (const ScoreStep& step : attention_.steps) {
      if (step.kind == ScoreStep::Kind::Scale) {
        result.scale *= step.number;
        if (bias != nullptr) bias = b_.mul(bias, b_.real(step.number));
        continue;
      }
      Value* operand = aligned_with(step.operand, step.scores);
      if (step.kind == ScoreStep::Kind::Add) {
        bias = bias != nullptr ? b_.add(bias, operand) : operand;
        continue;
      }
      const bool is_last = &step == &attention_.steps.back();
      Value* hidden = b_.real(is_last && std::isfinite(step.number) ? -FLT_MAX : step.number);
      Value* shown = bias != nullptr ? bias : b_.real(0);
      bias = step.hides_if ? b_.where(operand, hidden, shown) : b_.where(operand, shown, hidden);
    }

    Value* zeroed = attention_.zeroed_rows;
    if (zeroed != nullptr) zeroed = aligned_with(zeroed, attention_.softmax->output());
    if (attention_.zeroes_hidden_rows && bias != nullptr && may_be_minus_infinity(bias)) {
      Value* is_hidden = hidden_rows(b_, bias);
      zeroed = zeroed != nullptr ? b_.op("Or", {zeroed, is_hidden}) : is_hidden;
    }
    if (zeroed != nullptr) {
      result.kept_rows = b_.where(zeroed, b_.real(0), b_.real(1));
      // Such a row would give NaN, which no factor turns into 0.
      if (bias != nullptr) bias = b_.where(zeroed, b_.real(0), bias);
    }
    // Columns that are dynamic are the keys', or the fused operator stops. So all layers of a decoder share one bias.
    if (bias != nullptr && bias->dim(3) == 1) bias = b_.op("Expand", {bias, size(result.keys, kTokens)});
    if (bias != nullptr && bias->dim(2) != result.queries.dim(kTokens))
      bias = b_.op("Expand", {bias, b_.concat({size(result.queries, kTokens), b_.ints({1})}, 0)});
    result.bias = bias;
  }

  /// A matrix product broadcasts a batch of 1, and the fused operators don't.
  void share_batch(AttentionOperands& result) {
    const std::array all{&result.queries, &result.keys, &result.values};
    const Dim batch = result.queries.dim(kBatch);
    const bool bias_fits = result.bias == nullptr || result.bias->dim(0) == 1 || result.bias->dim(0) == batch;
    if (bias_fits && std::ranges::all_of(all, [&](const Heads* heads) { return heads->dim(kBatch) == batch; })) return;
    Value* probe = b_.real(0);
    for (const Heads* heads : all) probe = b_.op("Expand", {probe, size(*heads, kBatch)});
    if (!bias_fits) probe = b_.op("Expand", {probe, b_.sizes_of(result.bias, {0})});
    for (Heads* heads : all) {
      Value* shape = b_.concat({b_.shape_of(probe), b_.ints(Ints(3 - heads->axes[kBatch], 1))}, 0);
      heads->value = b_.op("Expand", {heads->value, shape});
    }
  }

  Value* size(const Heads& heads, int64_t role) { return b_.sizes_of(heads.value, {heads.axes[role]}); }

  Builder& b_;
  const SpelledAttention& attention_;
  int64_t heads_ = 1;
};

}  // namespace

std::expected<AttentionOperands, std::string> attention_operands(Builder& b, const SpelledAttention& attention) {
  return OperandBuilder(b, attention).build();
}

Value* in_shape_of_mixture(Builder& b, Value* result, const SpelledAttention& attention) {
  if (attention.mixture->output()->rank() == 4) return result;
  return result->dim(kHeads) == 1 ? b.squeeze(result, {kHeads}) : merge_axes(b, result, 0, 2);
}

}  // namespace netgraft
