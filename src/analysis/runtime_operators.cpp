#include "analysis/runtime_operators.hpp"

#include <map>

#include "platform/error.hpp"

namespace netgraft {
namespace {

Types like_first_operand(const Node& node) { return {node.input(0)->type}; }

/// The fourth result is the sum.
Types skip_norm_types(const Node& node) { return {node.input(0)->type, {}, {}, node.input(0)->type}; }

Types with_last_size(const Value* x, Dim size, DType dtype) {
  require(x->rank() > 0, "its operand can't be a scalar");
  Shape shape = x->shape();
  shape.back() = size;
  return {{dtype, shape}};
}

Types block_product_types(const Node& node) {
  return with_last_size(node.input(0), node.attributes.integer("N"), node.input(0)->dtype());
}

Types block_gather_types(const Node& node) {
  const Value* data = node.input(0);
  const Value* indices = node.required_input(1);
  if (!indices->has_rank() || data->rank() == 0) return {};
  Shape shape = data->shape();
  const int64_t bits = node.attributes.integer("bits", 4);
  require(bits > 0 && bits <= 8, "it can't have {} bits", bits);
  if (data->dtype() == DType::UInt8) shape.back() = shape.back() * (8 / bits);
  const int64_t axis = normalize_axis(node.attributes.integer("gather_axis", 0), data->rank());
  shape.insert(shape.erase(shape.begin() + axis), indices->shape().begin(), indices->shape().end());
  return {{node.required_input(2)->dtype(), shape}};
}

Types packed_attention_types(const Node& node) {
  const Value* weights = node.required_input(1);
  if (!weights->has_rank() || weights->rank() != 2) return {};
  const Ints sizes = node.attributes.ints("qkv_hidden_sizes", {});
  return with_last_size(node.input(0), sizes.size() == 3 ? sizes[2] : floor_div(weights->dim(1), 3),
                        node.input(0)->dtype());
}

Types multi_head_types(const Node& node) {
  const Value* values = node.input(2);
  if (values == nullptr || !values->has_rank() || values->rank() < 3 || node.input(0)->rank() != 3) return {};
  const Dim size = values->rank() == 4 ? values->dim(1) * values->dim(3) : values->dim(2);
  return with_last_size(node.input(0), size, values->dtype());
}

/// The length of the new cache depends on whether it shares a buffer with the old one.
Types group_query_types(const Node& node) {
  const Value* queries = node.input(0);
  const int64_t heads = node.attributes.integer("num_heads");
  const int64_t groups = node.attributes.integer("kv_num_heads");
  require(heads > 0 && groups > 0 && queries->rank() == 3, "it needs heads, and queries with three axes");
  const Dim size = floor_div(queries->dim(2), node.input(1) != nullptr ? heads : heads + (2 * groups));
  const Value* past = node.input(3);
  const Type cache{past != nullptr ? past->dtype() : queries->dtype(),
                   Shape{queries->dim(0), groups, Dim::unknown(), size}};
  return {with_last_size(queries, size * heads, queries->dtype())[0], cache, cache};
}

using RuntimeRule = Types (*)(const Node&);

RuntimeRule runtime_rule_for(const Node& node) {
  static const std::map<std::string_view, RuntimeRule> rules{
      {"Attention", packed_attention_types},
      {"BiasGelu", like_first_operand},
      {"FastGelu", like_first_operand},
      {"GatherBlockQuantized", block_gather_types},
      {"Gelu", like_first_operand},
      {"GroupQueryAttention", group_query_types},
      {"MatMulNBits", block_product_types},
      {"MultiHeadAttention", multi_head_types},
      {"QuickGelu", like_first_operand},
      {"RotaryEmbedding", like_first_operand},
      {"SkipLayerNormalization", skip_norm_types},
      {"SkipSimplifiedLayerNormalization", skip_norm_types},
  };
  if (node.domain != kRuntimeDomain || node.attributes.has_references()) return nullptr;
  const auto found = rules.find(node.op);
  return found != rules.end() ? found->second : nullptr;
}

}  // namespace

bool is_runtime_operator(const Node& node) { return runtime_rule_for(node) != nullptr; }

Types runtime_operator_types(const Node& node) {
  const Value* first = node.required_input(0);
  return first->has_rank() && first->type.is_tensor() ? runtime_rule_for(node)(node) : Types();
}

}  // namespace netgraft
