#include "builder/conditions.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

constexpr std::string_view kMetadataKey = "netgraft.conditions";
constexpr std::string_view kNodePrefix = "the model needs ";

/// A guess at what it costs to go over a tensor once.
double cost_of(const Value* x) {
  constexpr double kTypicalSize = 100;
  if (!x->type.is_tensor() || !is_arithmetic(x->dtype())) return std::numeric_limits<double>::infinity();
  if (!x->has_rank()) return std::numeric_limits<double>::max();
  // Nothing has to run for a result without elements.
  if (std::ranges::contains(x->shape(), Dim(0))) return std::numeric_limits<double>::infinity();
  double count = 1;
  for (const Dim size : x->shape()) count *= size.is_constant() ? static_cast<double>(size.value()) : kTypicalSize;
  return count;
}

/// size == x.shape[axis]
struct SizeEquality {
  Value* size;
  Value* x;
  int64_t axis;
};

/// `size` is the side that has more readers.
std::optional<SizeEquality> size_equality(const Value* holds) {
  const Node* equal = holds->produced_by("Equal");
  if (equal == nullptr) return std::nullopt;
  const size_t shared = equal->input(0)->uses().size() >= equal->input(1)->uses().size() ? 0 : 1;
  const Node* gather = equal->input(1 - shared)->produced_by("Gather");
  const Node* shape = gather != nullptr ? gather->input(0)->produced_by("Shape") : nullptr;
  if (shape == nullptr || !shape->attributes.empty() || !gather->input(1)->constant) return std::nullopt;
  return SizeEquality{equal->input(shared), shape->input(0), gather->input(1)->constant->ints().at(0)};
}

}  // namespace

// A decoder compares the length of one cache with that of each other, for every token. As a vector that takes one node
// for each, and not four.
Value* all_hold(Builder& b, const Values& conditions) {
  constexpr size_t kFewestInVector = 4;
  const auto equalities = conditions | std::views::transform(size_equality) | std::ranges::to<std::vector>();
  std::unordered_map<const Value*, std::vector<size_t>> groups;
  for (size_t i = 0; i < equalities.size(); ++i) {
    if (equalities[i]) groups[equalities[i]->size].push_back(i);
  }

  Value* result = nullptr;
  for (size_t i = 0; i < conditions.size(); ++i) {
    Value* holds = conditions[i];
    if (equalities[i] && groups.at(equalities[i]->size).size() >= kFewestInVector) {
      const std::vector<size_t>& group = groups.at(equalities[i]->size);
      if (i != group.front()) continue;
      Values others;
      for (const size_t member : group) others.push_back(b.sizes_of(equalities[member]->x, {equalities[member]->axis}));
      holds = all_true(b, b.op("Equal", {equalities[i]->size, b.concat(others, 0)}), {0}, false);
    }
    result = result != nullptr ? b.op("And", {result, holds}) : holds;
  }
  return result;
}

// ONNX has no assertion. An impossible Reshape is an error in every runtime, while an index out of range is none on a
// GPU. It gives a factor of 1, which changes neither a value nor what is known of a shape.
Values stop_unless(Builder& b, Value* holds, const std::string& what, Values values) {
  const auto cheapest = std::ranges::min_element(values, {}, cost_of);
  require(cheapest != values.end() && std::isfinite(cost_of(*cheapest)),
          "it holds only if {}, and has no tensor among its results through which to check that; fix the dimensions "
          "with --input-shapes",
          what);
  Value* target = b.op("Where", {holds, b.ints({1, -1}), b.ints({3, -1})});
  Value* ones = b.op("Reshape", {b.constant(Tensor::of_reals(DType::Float32, {2}, Reals{1, 1})), target});
  if (Node* reshape = ones->producer()) reshape->name = fmt::format("{}{:.400}", kNodePrefix, what);
  Value* one = b.cast(b.op("ReduceMax", {ones}, {{"keepdims", 0}}), widely_supported((*cheapest)->dtype()));
  *cheapest = b.cast(b.mul(b.cast(*cheapest, one->dtype()), one), (*cheapest)->dtype());
  return values;
}

bool is_broken_condition(std::string_view error) { return error.contains(kNodePrefix); }

// Inference doesn't follow floats, so it knows no dimension of this slice, which is one line of the input.
Value* size_as_fed(Builder& b, Value* input, int64_t axis) {
  Value* sizes = b.cast(b.shape_of(input), DType::Float32);
  Value* zeros = b.cast(b.op("Min", {sizes, b.real(0)}), DType::Int64);
  Ints ends(input->rank(), 1);
  ends.at(axis) = INT32_MAX;
  return size_of(b, b.op("Slice", {input, zeros, b.ints(ends)}), axis);
}

void record_conditions(Model& model, const Strings& conditions) {
  if (!conditions.empty()) model.metadata.emplace_back(kMetadataKey, fmt::to_string(fmt::join(conditions, "\n")));
}

Strings recorded_conditions(const Model& model) {
  Strings conditions;
  for (const auto& [key, text] : model.metadata) {
    if (key != kMetadataKey) continue;
    for (const std::string_view line : split(text, '\n')) conditions.emplace_back(line);
  }
  return conditions;
}

}  // namespace netgraft
