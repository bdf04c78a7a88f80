#include "passes/transformer/attention.hpp"

#include <cmath>

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "passes/rewrites/patterns.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

constexpr int kMostScoreSteps = 10;
constexpr double kWeakestHiding = -1e4;
/// A score that is replaced with this or less gets no weight, unless all of its row is.
constexpr double kBelowAllScores = -1e9;

bool is_batch_of_matrices(const Value* x) { return x->has_rank() && (x->rank() == 3 || x->rank() == 4); }

/// It parts the heads from the batch, or merges them.
bool regroups_matrices(const Node& node) {
  const Value* x = node.input(0);
  const Value* y = node.output();
  return is_reshaping(node) && is_batch_of_matrices(x) && is_batch_of_matrices(y) && x->rank() != y->rank() &&
         x->dim(-1) == y->dim(-1) && x->dim(-2) == y->dim(-2);
}

bool swaps_last_axes(const Node& node) {
  const auto permutation = node.is("Transpose") ? permutation_of(node) : std::nullopt;
  return permutation == Ints{0, 2, 1} || permutation == Ints{0, 1, 3, 2};
}

/// An IsNaN finds the rows in which all is hidden, and goes into the fused operator.
Node* only_reader(const Value* x) { return reader_of_elements(x, "IsNaN"); }

/// Follows the scores back to their product. On success the steps are in `found`, in the order in which they run.
bool trace_scores(const Value* scores, int depth, SpelledAttention& found) {
  Node* node = scores->producer();
  if (node == nullptr || !node->is_standard() || only_reader(scores) == nullptr) return false;
  if (depth > kMostScoreSteps || !is_batch_of_matrices(scores)) return false;
  const auto then = [&](size_t operand, ScoreStep step) {
    if (node->input(operand)->rank() != scores->rank() || !trace_scores(node->input(operand), depth + 1, found))
      return false;
    found.steps.push_back(step);
    return true;
  };
  if (!std::ranges::all_of(node->inputs(), [](const Value* x) { return x != nullptr && x->has_rank(); })) return false;

  if (node->op == "MatMul") {
    found.product = node;
    return node->input(0)->rank() == scores->rank() && node->input(1)->rank() == scores->rank();
  }
  if (swaps_last_axes(*node) && node->input(0)->produced_by("MatMul") != nullptr)
    return found.is_swapped = trace_scores(node->input(0), depth + 1, found);
  if (regroups_matrices(*node)) return trace_scores(node->input(0), depth + 1, found);
  using enum ScoreStep::Kind;
  for (const size_t index : {0, 1}) {
    if (node->op == "Add" && then(index, {Add, scores, node->input(1 - index)})) return true;
    if (node->op == "Mul" || (node->op == "Div" && index == 0)) {
      const double number = constant_scalar(node->input(1 - index)).value_or(0);
      if (number > 0 && then(index, {Scale, scores, nullptr, node->op == "Mul" ? number : 1 / number})) return true;
    }
    if (node->op == "Where") {
      const double hidden = constant_scalar(node->input(2 - index)).value_or(0);
      if (hidden <= kWeakestHiding && then(1 + index, {Hide, scores, node->input(0), hidden, index == 1})) return true;
    }
  }
  return false;
}

/// Whether a Where that sets weights to 0 does to whole rows what `found` can describe.
bool note_zeroing(const Node& where, const Value* weights, SpelledAttention& found) {
  const bool zeroes_if = where.input(2) == weights;
  Value* condition = where.input(0);
  if (constant_scalar(where.input(zeroes_if ? 1 : 2)) != 0 || !condition->has_rank()) return false;
  if (const Node* test = condition->produced_by("IsNaN"))
    return found.zeroes_hidden_rows = zeroes_if && test->input(0) == weights;
  // What the same mask has hidden has a weight only where all of the row is hidden.
  const ScoreStep* last = found.steps.empty() ? nullptr : &found.steps.back();
  if (last != nullptr && last->kind == ScoreStep::Kind::Hide && last->operand == condition &&
      last->hides_if == zeroes_if) {
    found.steps.back().number = -HUGE_VAL;
    return found.zeroes_hidden_rows = true;
  }
  const Node* equal = condition->produced_by("Equal");
  const Node* greatest = equal != nullptr ? equal->input(0)->produced_by("ReduceMax") : nullptr;
  if (greatest != nullptr && greatest->input(0) == found.softmax->input(0)) return false;
  if (!zeroes_if || found.zeroed_rows != nullptr || condition->rank() == 0 || condition->dim(-1) != 1) return false;
  found.zeroed_rows = condition;
  return weights == found.softmax->output();
}

/// A mask becomes a bias that swallows the score. A modest number doesn't, so nothing may be added to it later.
bool masks_can_be_added(const std::vector<ScoreStep>& steps) {
  constexpr double kSwallowsScores = -1e30;
  for (size_t i = 0; i + 1 < steps.size(); ++i) {
    if (steps[i].kind == ScoreStep::Kind::Hide && steps[i].number > kSwallowsScores) return false;
  }
  return true;
}

}  // namespace

bool may_be_attention(const Node& node) {
  constexpr int kMostSteps = 3;
  if (!node.is("Softmax") || !node.output()->has_rank() || node.output()->rank() < 3) return false;
  const Value* weights = node.output();
  for (int steps = 0; steps <= kMostSteps && weights->is_used(); ++steps) {
    const auto uses = weights->uses();
    if (std::ranges::any_of(uses, [](const Use& use) { return use.user->is("MatMul") || use.user->is("Einsum"); }))
      return true;
    const auto next = std::ranges::find_if(
        uses, [](const Use& use) { return use.user->output_count() > 0 && !use.user->is("Shape"); });
    if (next == uses.end()) return false;
    weights = next->user->output();
  }
  return false;
}

std::expected<SpelledAttention, std::string> attention_around(Node& softmax, int opset) {
  const Value* scores = softmax.required_input(0);
  if (!is_batch_of_matrices(scores)) return std::unexpected("its scores don't have three or four axes");
  if (scores->dtype() != DType::Float32) return std::unexpected("it doesn't compute in float32; --fp32 widens it");
  if (normalize_axis(softmax.attributes.integer("axis", opset >= 13 ? -1 : 1), scores->rank()) != scores->rank() - 1)
    return std::unexpected("its Softmax is not over the last axis");
  SpelledAttention found{.softmax = &softmax};
  if (!trace_scores(scores, 0, found))
    return std::unexpected(
        "its scores are more than a matrix product with scales, biases and masks, or are read twice");
  const auto hides_weakly = [](const ScoreStep& step) {
    return step.kind == ScoreStep::Kind::Hide && step.number > kBelowAllScores;
  };
  if (std::ranges::any_of(found.steps, hides_weakly))
    return std::unexpected("its mask replaces scores with a number that others could fall below");
  if (!masks_can_be_added(found.steps)) return std::unexpected("its scores change after a mask has replaced some");

  for (const Value* weights = softmax.output(); found.mixture == nullptr;) {
    Node* reader = only_reader(weights);
    if (reader == nullptr || reader->is_return()) return std::unexpected("something else reads its weights too");
    if (reader->is("MatMul") && reader->input(0) == weights) {
      found.mixture = reader;
    } else if (!regroups_matrices(*reader) && !(reader->is("Where") && note_zeroing(*reader, weights, found))) {
      return std::unexpected(fmt::format("its weights pass through {}", reader->describe()));
    }
    weights = reader->output();
  }
  const Value* values = found.mixture->input(1);
  if (!values->has_rank() || !found.mixture->input(0)->has_rank() || values->rank() != found.mixture->input(0)->rank())
    return std::unexpected("its weights and values differ in rank");
  return found;
}

}  // namespace netgraft
