#include "formats/onnx/write/projections.hpp"

#include <unordered_map>

#include "analysis/kernels/kernels.hpp"
#include "builder/runtime_nodes.hpp"
#include "ir/edit.hpp"
#include "passes/rewrites/patterns.hpp"

namespace netgraft {
namespace {

/// `sum` is the Add that makes `x`, or null.
std::pair<Value*, Value*> term_and_bias(Value* x, const Node* sum) {
  for (size_t i = 0; sum != nullptr && i < 2; ++i) {
    Value* bias = sum->input(1 - i);
    if (bias->constant && sum->input(i)->type == x->type && bias->shape() == Shape{x->dim(-1)})
      return {sum->input(i), bias};
  }
  return {x, nullptr};
}

bool reads_batch_or_tokens(const Use& use) {
  const int64_t end = use.user->is("Shape") ? use.user->attributes.integer("end", 3) : 3;
  return end == 1 || end == 2 || end == -1;
}

bool is_read_once(const Value& projection) {
  return std::ranges::count_if(projection.uses(), std::not_fn(reads_batch_or_tokens)) == 1;
}

void join_in_attentions(Model& model) {
  for (Node* node : model.graph->all_nodes()) {
    if (!is_runtime_operator(*node) || node->op != "MultiHeadAttention" || node->output_count() != 1) continue;
    if (node->input(3) != nullptr || node->input(4) != nullptr || node->inputs().size() > 6) continue;
    if (node->attributes.has("unidirectional") || !node->attributes.has("scale")) continue;
    Value* x = nullptr;
    Values weights;
    Values biases;
    Ints sizes;
    Builder b = Builder::before(*node, model.opset());
    for (size_t i = 0; i < 3; ++i) {
      Value* operand = node->input(i);
      if (operand == nullptr || !operand->has_rank() || operand->rank() != 3 || !is_read_once(*operand)) break;
      if (&operand->graph() != &node->graph()) break;
      const auto [product, bias] = term_and_bias(operand, operand->produced_by("Add"));
      const Node* matmul = bias != nullptr ? sole_producer(product, "MatMul") : product->produced_by("MatMul");
      Value* matrix = matmul != nullptr ? matmul->input(1) : nullptr;
      if (matrix == nullptr || !matrix->constant || matrix->rank() != 2 || !matrix->has_one_use()) break;
      if (matrix->dtype() != DType::Float32 || (x != nullptr && matmul->input(0) != x)) break;
      x = matmul->input(0);
      weights.push_back(b.constant(*matrix->constant));
      sizes.push_back(matrix->dim(1).value());
      biases.push_back(bias != nullptr ? bias : b.fill(b.ints({sizes.back()}), b.real(0)));
    }
    if (weights.size() < 3) continue;
    for (const Value* operand : node->inputs() | std::views::take(3)) {
      for (const Use use : std::ranges::to<std::vector>(operand->uses())) {
        if (reads_batch_or_tokens(use)) use.user->set_input(0, x);
      }
    }
    Attributes attributes = node->attributes;
    attributes.set({"qkv_hidden_sizes", sizes});
    const Values inputs{x, b.concat(weights, 1), b.concat(biases, 0), nullptr, nullptr, node->input(5)};
    hand_over(node->output(), runtime_op(b, "Attention", inputs, attributes));
  }
}

struct RotatedProjection {
  Node* rotation;
  const Node* product;
  /// It may be null.
  const Value* bias;
};

std::optional<RotatedProjection> rotated_projection_at(Node& node) {
  // Without attributes, the tables give the size of a head, however many heads there are.
  if (!is_runtime_operator(node) || node.op != "RotaryEmbedding" || !node.attributes.empty()) return std::nullopt;
  if (!node.input(0)->has_one_use() || !node.input(0)->has_rank() || node.input(0)->rank() != 3) return std::nullopt;
  const auto [term, bias] = without_bias(node.input(0));
  const Node* product = term->has_one_use() ? term->producer() : nullptr;
  if (product == nullptr || !is_runtime_operator(*product) || product->op != "MatMulNBits") return std::nullopt;
  const auto is_own = [](const Value* x) { return x != nullptr && x->constant && x->has_one_use(); };
  if (product->inputs().size() != 3 || !is_own(product->input(1)) || !is_own(product->input(2))) return std::nullopt;
  return RotatedProjection{&node, product, bias};
}

/// Whether they differ only in their weights and in the number of their heads.
bool are_alike(const RotatedProjection& a, const RotatedProjection& b) {
  Attributes attributes = a.product->attributes;
  attributes.set({"N", b.product->attributes.integer("N")});
  const auto tables = [](const RotatedProjection& some) { return some.rotation->inputs() | std::views::drop(1); };
  const auto has_ranks_of_a = [&](size_t i) { return a.product->input(i)->rank() == b.product->input(i)->rank(); };
  return attributes == b.product->attributes && std::ranges::equal(tables(a), tables(b)) && has_ranks_of_a(1) &&
         has_ranks_of_a(2) && (a.bias == nullptr) == (b.bias == nullptr) &&
         &a.rotation->graph() == &b.rotation->graph();
}

void join_pair(const RotatedProjection& first, const RotatedProjection& second, int opset) {
  Builder b = Builder::before(*first.rotation, opset);
  const auto joined = [&](const Value* one, const Value* other) {
    Value* both = b.constant(concatenated({*one->constant, *other->constant}, 0));
    both->name = one->name + "_joined";
    return both;
  };
  const Ints channels{first.product->attributes.integer("N"), second.product->attributes.integer("N")};
  Attributes attributes = first.product->attributes;
  attributes.set({"N", channels[0] + channels[1]});
  Values operands = first.product->inputs();
  for (const size_t i : {1, 2}) operands[i] = joined(first.product->input(i), second.product->input(i));
  Value* both = runtime_op(b, "MatMulNBits", operands, attributes);
  operands = first.rotation->inputs();
  operands[0] = first.bias != nullptr ? b.add(both, joined(first.bias, second.bias)) : both;
  const Values parts = b.split(runtime_op(b, "RotaryEmbedding", operands), 2, channels);
  hand_over(first.rotation->output(), parts[0]);
  hand_over(second.rotation->output(), parts[1]);
}

/// For one token, each call of a kernel costs as much as a hundred thousand weights.
void join_queries_and_keys(Model& model) {
  std::unordered_map<const Value*, RotatedProjection> waiting;
  for (Node* node : model.graph->all_nodes()) {
    const auto projection = rotated_projection_at(*node);
    if (!projection) continue;
    const auto [first, is_new] = waiting.try_emplace(projection->product->input(0), *projection);
    if (is_new || !are_alike(first->second, *projection)) continue;
    join_pair(first->second, *projection, model.opset());
    waiting.erase(first);
  }
}

}  // namespace

std::pair<Value*, Value*> without_bias(Value* x) { return term_and_bias(x, sole_producer(x, "Add")); }

void join_projections(Model& model) {
  join_in_attentions(model);
  join_queries_and_keys(model);
  erase_dead_code(*model.graph);
}

}  // namespace netgraft
