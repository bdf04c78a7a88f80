#include "surgery/shape_repair/common.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/fold.hpp"
#include "analysis/infer.hpp"
#include "analysis/kernels/kernels.hpp"
#include "analysis/traits.hpp"
#include "ir/edit.hpp"
#include "platform/error.hpp"

namespace netgraft::shape_repair {
namespace {

constexpr int kDeepest = 32;

/// Works out values that depend on constants alone, without changing their graph.
class Evaluator {
 public:
  explicit Evaluator(int opset) : opset_(opset) {}

  std::optional<Tensor> content_of(const Value& value, int depth = 0) {
    if (auto content = value.known_content()) return content;
    const Node* node = value.producer();
    if (node == nullptr || depth == kDeepest || !node->regions().empty()) return std::nullopt;
    if (!results_.contains(node)) results_[node] = run(*node, depth);
    const Tensors& results = results_[node];
    return value.index() < results.size() ? std::optional(results[value.index()]) : std::nullopt;
  }

 private:
  Tensors run(const Node& node, int depth) {
    Graph scratch;
    ValueMap map;
    for (const Value* input : node.inputs()) {
      if (input == nullptr) continue;
      const auto content = content_of(*input, depth + 1);
      if (!content) return {};
      map[input] = scratch.add_constant(*content);
    }
    Node& copy = *clone_node(node, scratch, nullptr, map);
    infer_node(copy, opset_);
    return fold(copy, opset_, {.most_growth = 32 << 20});
  }

  int opset_;
  std::unordered_map<const Node*, Tensors> results_;
};

/// Whether the value was broadcast along the whole axis, going by the operators that made it.
bool was_spread(const Value* value, int64_t from_end, int& budget) {
  if (value == nullptr) return true;
  if (!value->has_rank() || --budget < 0) return false;
  if (from_end > value->rank() || value->dim(-from_end) == 1) return true;
  const Node* node = value->producer();
  if (node == nullptr) return false;
  if (node->is("ConstantOfShape")) return true;
  if (node->is("Expand") || node->is("Tile")) return was_spread(node->input(0), from_end, budget);
  return is_elementwise(*node) &&
         std::ranges::all_of(node->inputs(), [&](const Value* input) { return was_spread(input, from_end, budget); });
}

}  // namespace

bool is_pooling(const Node& node) { return node.is("AveragePool") || node.is("LpPool") || node.is("MaxPool"); }

bool draws_noise(const Node& node) {
  return node.is("Bernoulli") || (node.is_standard() && node.op.starts_with("Random"));
}

bool is_about(double number, double target) {
  constexpr double kRounding = 1.0 / 2048;
  return std::abs(number - target) <= kRounding * std::abs(target) && std::isfinite(target);
}

std::optional<Tensor> evaluate_constant(const Value& value, int opset) { return Evaluator(opset).content_of(value); }

std::optional<Dim> exact_quotient(Dim dividend, Dim divisor) {
  const Dim quotient = floor_div(dividend, divisor);
  return divisor != 0 && quotient * divisor == dividend ? std::optional(quotient) : std::nullopt;
}

std::vector<Place> places_of(const Shape& shape, Dim before, Dim size) {
  std::vector<Place> places;
  Dim passed = 1;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const auto outer = exact_quotient(before, passed);
    if (outer && exact_quotient(shape[axis], *outer * size)) places.emplace_back(axis, *outer);
    passed = passed * shape[axis];
  }
  return places;
}

Builder builder_before(Node& user, int opset) {
  Builder builder(user.graph(), opset, user.is_return() ? nullptr : &user);
  builder.origin = user.origin;
  return builder;
}

void replace_entries(Builder& b, Node& node, size_t index, const std::map<int64_t, Value*>& entries) {
  if (entries.empty()) return;
  Value* list = node.required_input(index);
  Values pieces;
  int64_t next = 0;
  for (const auto& [position, entry] : entries) {
    if (position > next) pieces.push_back(b.slice(list, 0, next, position));
    pieces.push_back(b.cast(entry, list->dtype()));
    next = position + 1;
  }
  if (!list->has_rank() || list->dim(0) != next) pieces.push_back(b.slice(list, 0, next));
  node.set_input(index, b.concat(std::move(pieces), 0));
}

void open_slice(Builder& b, Node& slice, int64_t index, bool from_start) {
  const auto set = [&](const char* attribute, size_t input, int64_t position) {
    if (!slice.attributes.has(attribute)) return replace_entries(b, slice, input, {{index, b.ints({position})}});
    Ints positions = slice.attributes.ints(attribute);
    positions.at(index) = position;
    slice.attributes.set({attribute, positions});
  };
  if (from_start) set("starts", 1, 0);
  set("ends", 2, slice.input(2) != nullptr && slice.input(2)->dtype() == DType::Int32 ? INT32_MAX : INT64_MAX);
}

bool is_uniform(const Value& value, const Place& place, int64_t size, int opset) {
  int budget = 4 * kDeepest;
  if (size == 1 || was_spread(&value, value.rank() - place.axis, budget)) return true;
  const auto content = Evaluator(opset).content_of(value);
  if (!content || !place.outer.is_constant() || bit_width(content->dtype()) < 8 || content->count() == 0) return false;
  const int64_t rows = element_count(std::span(content->shape()).first(place.axis)) * place.outer.value();
  const int64_t run = content->count() / (rows * size);
  return strided(*content, {rows, size, run}, {size * run, 0, 1}) == content->reshaped({rows, size, run});
}

Value* stretched(Builder& b, Value* value, int64_t axis, Value* size) {
  if (value->dim(axis) != 1) value = b.slice(value, axis, 0, 1);
  if (constant_scalar(size) == 1) return value;
  Values repeats{size};
  if (axis > 0) repeats.insert(repeats.begin(), b.ints(Ints(axis, 1)));
  if (axis + 1 < value->rank()) repeats.push_back(b.ints(Ints(value->rank() - axis - 1, 1)));
  return b.op(b.opset() >= 8 ? "Expand" : "Tile", {value, b.concat(std::move(repeats), 0)});
}

}  // namespace netgraft::shape_repair
