#include "passes/transformer/blocks.hpp"

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "passes/matcher.hpp"

namespace netgraft {
namespace {

using namespace matching;

constexpr Capture kInput{0};
constexpr Capture kMeanSquare{1};
constexpr Capture kEpsilon{2};
constexpr Capture kTwo{3};
constexpr Capture kOne{4};
constexpr Capture kMinusHalf{5};
constexpr Capture kCosines{6};
constexpr Capture kSines{7};
constexpr Capture kFirstHalf{8};
constexpr Capture kSecondHalf{9};
constexpr Capture kTurned{10};

Pattern divided_by_root_mean_square() {
  const Pattern square = either({op("Pow", {kInput, constant().as(kTwo)}), op("Mul", {kInput, kInput})});
  const Pattern padded = op("Add", {op("ReduceMean", {square}).as(kMeanSquare), constant().as(kEpsilon)});
  const Pattern root = op("Sqrt", {padded});
  const Pattern inverse = either({op("Reciprocal", {root}), op("Div", {constant().as(kOne), root}),
                                  op("Pow", {padded, constant().as(kMinusHalf)})});
  return either({op("Div", {kInput, root}), op("Mul", {kInput, inverse})});
}

/// Whether `part` is what lies from `start` on along the last axis of `x`, and half as long as that.
bool is_half_of(const Value* part, const Value* x, int64_t start) {
  const Node* node = part->producer();
  if (node == nullptr || node->input(0) != x || !part->has_rank() || part->dim(-1) * 2 != x->dim(-1)) return false;
  if (node->is("Split")) return node->output_count() == 2 && (part->index() == 0) == (start == 0);
  const auto ranges = node->is("Slice") ? slice_ranges(*node) : std::nullopt;
  return ranges && ranges->size() == 1 && ranges->front().step == 1 &&
         resolve(ranges->front(), x->dim(-1)).first == start;
}

bool has_equal_halves(const Tensor& table) {
  const Bytes content = table.bytes();
  const size_t half = table.shape().back() / 2 * bit_width(table.dtype()) / 8;
  for (size_t row = 0; row < content.size(); row += 2 * half) {
    if (content.view.substr(row, half) != content.view.substr(row + half, half)) return false;
  }
  return true;
}

/// Along the last axis, whose size is even.
bool has_equal_halves(const Value* x) {
  constexpr int kMostSteps = 12;
  const Dim size = x->dim(-1);
  for (int steps = 0; steps < kMostSteps && x->has_rank() && x->rank() > 0 && x->dim(-1) == size; ++steps) {
    if (x->constant) return has_equal_halves(*x->constant);
    const Node* node = x->producer();
    if (node == nullptr) return false;
    if (node->is("Concat")) {
      return node->inputs().size() == 2 && node->input(0) == node->input(1) &&
             normalize_axis(node->attributes.integer("axis"), x->rank()) == x->rank() - 1;
    }
    const Value* source = node->input(node->is("Mul") && constant_scalar(node->input(0)) ? 1 : 0);
    if (source == nullptr || !source->has_rank() || source->rank() == 0) return false;
    const auto is_leading = [&](int64_t axis) { return normalize_axis(axis, source->rank()) < source->rank() - 1; };
    const auto ranges = node->is("Slice") ? slice_ranges(*node) : std::nullopt;
    const bool scales = node->is("Mul") && (constant_scalar(node->input(0)) || constant_scalar(node->input(1)));
    const bool picks_rows = (node->is("Gather") && is_leading(node->attributes.integer("axis", 0))) ||
                            (ranges && std::ranges::all_of(*ranges, is_leading, &SliceRange::axis));
    if (!is_unary_elementwise(*node) && !is_reshaping(*node) && !node->is("Expand") && !scales && !picks_rows)
      return false;
    x = source;
  }
  return false;
}

bool is_table_for(const Value* table, const Value* x) {
  if (!table->has_rank() || table->rank() < 2 || table->rank() > 4 || table->dim(-1) != x->dim(-1)) return false;
  return (table->rank() == 2 || table->dim(-3) == 1) && has_equal_halves(table);
}

}  // namespace

std::optional<RmsNorm> rms_norm_at(const Node& node) {
  static const Pattern pattern = divided_by_root_mean_square();
  const std::optional<Match> found = node.is("Div") || node.is("Mul") ? match(pattern, node.output()) : std::nullopt;
  if (!found) return std::nullopt;
  const Match& m = *found;
  Value* x = m[kInput];
  const auto is = [&](Capture capture, double number) {
    return m[capture] == nullptr || constant_scalar(m[capture]) == number;
  };
  if (x->dtype() != DType::Float32 || !x->has_rank() || x->rank() == 0 || node.output()->type != x->type)
    return std::nullopt;
  const Node& mean = *m[kMeanSquare]->producer();
  const auto epsilon = constant_scalar(m[kEpsilon]);
  if (!is(kTwo, 2) || !is(kOne, 1) || !is(kMinusHalf, -0.5) || !epsilon || !(x->dim(-1).constant() > 0) ||
      reduced_axes(mean) != Ints{x->rank() - 1} || !mean.attributes.flag("keepdims", true))
    return std::nullopt;

  RmsNorm norm{.x = x, .scale = nullptr, .epsilon = *epsilon, .result = node.output()};
  if (!norm.result->has_one_use()) return norm;
  const auto [user, index] = norm.result->uses()[0];
  Value* scale = user->is("Mul") && &user->graph() == &node.graph() ? user->input(1 - index) : nullptr;
  if (scale != nullptr && scale->constant && scale->shape() == Shape{x->dim(-1)})
    std::tie(norm.scale, norm.result) = std::pair(scale, user->output());
  return norm;
}

std::optional<Rotation> rotation_at(const Node& node) {
  static const Pattern turned = op("Concat", {op("Neg", {kSecondHalf}), kFirstHalf}).as(kTurned);
  static const Pattern sum = op("Add", {op("Mul", {kInput, kCosines}), op("Mul", {turned, kSines})});
  std::optional<Rotation> rotation;
  if (!node.is("Add")) return rotation;
  match(sum, node.output(), [&](const Match& m) {
    Value* x = m[kInput];
    if (x->dtype() != DType::Float32 || !x->has_rank() || x->rank() != 4 || !x->dim(1).is_constant()) return false;
    const int64_t half = x->dim(3).constant().value_or(0) / 2;
    const Node& concat = *m[kTurned]->producer();
    if (half == 0 || concat.inputs().size() != 2 || normalize_axis(concat.attributes.integer("axis"), 4) != 3)
      return false;
    if (!is_half_of(m[kFirstHalf], x, 0) || !is_half_of(m[kSecondHalf], x, half)) return false;
    if (!is_table_for(m[kCosines], x) || !is_table_for(m[kSines], x) || m[kCosines]->type != m[kSines]->type)
      return false;
    if (node.output()->type != x->type) return false;
    rotation = {.x = x, .cosines = m[kCosines], .sines = m[kSines]};
    return true;
  });
  return rotation;
}

}  // namespace netgraft
