#include "onnx/distinct_nodes.hpp"

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <algorithm>

#include "ir/edit.hpp"
#include "onnx/proto.hpp"

namespace netgraft {
namespace {

/// Whether its type and its constant are all that inference goes by.
bool is_plain(const Value* value) {
  if (value == nullptr || value->omitted) return true;
  return value->type.is_tensor() && value->type.is_known() && value->has_rank() && !value->default_value &&
         value->initializer_extras.empty();
}

/// Whether only the content of integers can decide the shapes of its results.
bool ignores_floats(const Node& node) {
  static const absl::flat_hash_set<std::string_view> ops{
      "Add", "BatchNormalization", "Clip", "Conv", "Div", "Gemm", "LayerNormalization", "MatMul", "Mul", "Pow", "Sub"};
  return ops.contains(node.op);
}

/// Null unless inference may read it.
const Tensor* steering_content(const Node& node, const Value* operand) {
  if (operand == nullptr || !operand->constant || !may_steer_inference(*operand->constant)) return nullptr;
  return is_float(operand->dtype()) && ignores_floats(node) ? nullptr : &*operand->constant;
}

/// Symbols count for nothing, since none can contradict another.
int64_t stated_size(Dim size) { return size.constant().value_or(-1); }

bool have_same_type(const Value* a, const Value* b) {
  if (a == nullptr || b == nullptr) return a == b;
  if (a->omitted || b->omitted) return a->omitted == b->omitted;
  return a->dtype() == b->dtype() && std::ranges::equal(a->shape(), b->shape(), {}, stated_size, stated_size);
}

struct NodeKindHash {
  size_t operator()(const Node* node) const {
    size_t hash = absl::HashOf(node->op);
    for (const Values* values : {&node->inputs(), &node->outputs()}) {
      for (const Value* value : *values) {
        if (value == nullptr || value->omitted) continue;
        for (const Dim size : value->shape()) hash = (hash * 31) + stated_size(size);
        if (const Tensor* content = steering_content(*node, value)) hash += content->fingerprint();
      }
    }
    for (const Attribute& attribute : node->attributes) hash += absl::HashOf(to_string(attribute.value));
    return absl::HashOf(hash);
  }
};

struct IsSameKind {
  bool operator()(const Node* a, const Node* b) const {
    const auto is_same_operand = [&](const Value* x, const Value* y) {
      const Tensor* first = steering_content(*a, x);
      const Tensor* second = steering_content(*b, y);
      return have_same_type(x, y) && (first != nullptr && second != nullptr ? *first == *second : first == second);
    };
    return a->op == b->op && a->attributes == b->attributes &&
           std::ranges::equal(a->inputs(), b->inputs(), is_same_operand) &&
           std::ranges::equal(a->outputs(), b->outputs(), have_same_type);
  }
};

/// Whether another node can be checked in its place.
bool is_replaceable(const Node& node) {
  return node.is_standard() && node.op != "Constant" && node.regions().empty() &&
         std::ranges::all_of(node.inputs(), is_plain) && std::ranges::all_of(node.outputs(), is_plain) &&
         std::ranges::none_of(node.outputs(), &Value::is_graph_output);
}

}  // namespace

Model distinct_nodes(const Model& model) {
  const Graph& graph = *model.graph;
  Model sample{
      .opsets = model.opsets, .ir_version = model.ir_version, .metadata = model.metadata, .extras = model.extras};
  Graph& into = *sample.graph;
  into.extras = graph.extras;
  ValueMap map;
  Value* stand_in = nullptr;
  const auto provide = [&](const Value* value) {
    if (value == nullptr || map.contains(value)) return;
    // A sum of many results of one type needs only one.
    if (value->producer() != nullptr && stand_in != nullptr && have_same_type(value, stand_in)) {
      map[value] = stand_in;
      return;
    }
    const bool is_constant = value->producer() == nullptr && !value->is_input();
    copy_facts(*value, *(map[value] = is_constant ? into.add_opaque_constant("", {}) : into.add_input("", {})));
    if (value->producer() == nullptr) return;
    stand_in = map[value];
    stand_in->name = fmt::format("netgraft.stand_in_{}", map.size());
  };
  std::ranges::for_each(graph.inputs(), provide);
  for (const Value* constant : graph.constants()) {
    if (!is_plain(constant) || constant->is_graph_output()) provide(constant);
  }
  absl::flat_hash_set<const Node*, NodeKindHash, IsSameKind> kinds;
  for (const Node* node = graph.first(); node != nullptr; node = node->next()) {
    if (is_replaceable(*node) && !kinds.insert(node).second) continue;
    std::ranges::for_each(node->inputs(), provide);
    std::ranges::for_each(node->captures(), provide);
    clone_node(*node, into, nullptr, map);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) into.add_output(map.at(graph.outputs()[i]), graph.output_info(i));
  return sample;
}

}  // namespace netgraft
