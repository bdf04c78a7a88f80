#include "passes/widen.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "analysis/kernels/kernels.hpp"
#include "analysis/traits.hpp"
#include "builder/calls.hpp"
#include "onnx/extras.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using DTypes = std::vector<DType>;

/// Before it, Cast named its type with a string.
constexpr int kOpsetForCasts = 6;

/// The element type that the attribute names, or that its tensor has.
DType dtype_in(const Attribute& attribute) {
  constexpr auto kTypeAttributes = std::to_array<std::string_view>(
      {"dtype", "output_datatype", "output_dtype", "precision", "softmax_precision", "stash_type", "to"});
  if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) return tensor->dtype();
  const auto* code = std::get_if<int64_t>(&attribute.value);
  if (code == nullptr || !std::ranges::contains(kTypeAttributes, attribute.name)) return DType::Undefined;
  return *code > 0 && *code <= std::to_underlying(DType::BFloat16) ? static_cast<DType>(*code) : DType::Undefined;
}

bool mentions(Graph& graph, const DTypes& dtypes) {
  const auto is_among = [&](const Value* value) { return std::ranges::contains(dtypes, value->dtype()); };
  const auto is_named = [&](const Attribute& attribute) { return std::ranges::contains(dtypes, dtype_in(attribute)); };
  for (const Graph* inner : graph.all_graphs()) {
    if (std::ranges::any_of(inner->inputs(), is_among) || std::ranges::any_of(inner->constants(), is_among))
      return true;
    for (const Node* node : inner->nodes()) {
      if (std::ranges::any_of(node->outputs(), is_among) || std::ranges::any_of(node->attributes, is_named))
        return true;
      // The function's caller may ask for any type.
      if (node->op == "Cast" && node->attributes.has_references()) return true;
    }
  }
  return false;
}

bool mentions(const Model& model, const DTypes& dtypes) {
  return mentions(*model.graph, dtypes) ||
         std::ranges::any_of(model.functions, [&](const Function& entry) { return mentions(*entry.body, dtypes); });
}

Value* add_cast(Value& value, DType dtype, Graph& graph, Node* position) {
  Node* cast = graph.add_node("Cast", {&value}, 1, position);
  cast->attributes.set({"to", dtype});
  if (value.producer() != nullptr) cast->origin = value.producer()->origin;
  cast->output()->type = {dtype, value.type.shape};
  return cast->output();
}

Node* position_after(const Value& value) {
  return value.producer() != nullptr ? value.producer()->next() : value.graph().first();
}

struct Settings {
  DTypes widened;
  /// The model's inputs and outputs of these types keep them.
  DTypes kept_in_interface;
  bool rounds = false;
};

class Widening {
 public:
  explicit Widening(Settings settings) : settings_(std::move(settings)) {}

  void run(Model& model) {
    if (model.opset() < kOpsetForCasts || !mentions(model, settings_.widened)) return;
    // A function's body has no types.
    inline_calls(model, [](const Node&) { return true; });
    widen_graph(*model.graph);
    for (Graph* graph : model.graph->all_graphs()) graph->erase_unused_constants();
  }

  /// The operators that still take or give a 16-bit type.
  std::set<std::string> unchanged;

 private:
  bool is_widened(DType dtype) const { return std::ranges::contains(settings_.widened, dtype); }

  bool is_kept(const Graph& graph, const Type& type) const {
    return graph.parent() == nullptr && type.is_tensor() &&
           std::ranges::contains(settings_.kept_in_interface, type.dtype);
  }

  /// Whether there is no telling what the node would do with other types. ONNX Runtime's own operators take float32.
  bool is_opaque(const Node& node) const {
    if (node.is("Cast") || node.is("Shape") || node.is("Size")) return false;
    if (std::ranges::any_of(node.inputs(), [&](const Value* input) { return untyped_.contains(input); })) return true;
    if (node.domain == "com.microsoft") return false;
    if (node.is("Constant")) return !node.output()->constant;
    return !node.is_standard() || !is_standard_operator(node.op) || node.is("BitCast") ||
           (node.is("Optional") && node.attributes.has("type"));
  }

  void retype(Value& value) {
    former_[&value] = std::exchange(value.type.dtype, DType::Float32);
    if (value.constant) value.constant = converted(*value.constant, DType::Float32);
    if (value.default_value) value.default_value = converted(*value.default_value, DType::Float32);
  }

  /// The value keeps its type, and its users get float32.
  void widen_for_users(Value& value) {
    const std::vector<Use> uses(value.uses().begin(), value.uses().end());
    if (uses.empty()) return;
    Value* wide = add_cast(value, DType::Float32, value.graph(), position_after(value));
    former_[wide] = value.dtype();
    for (const auto [user, index] : uses) user->set_input(index, wide);
  }

  void round_for_users(Value& value, DType dtype) {
    const std::vector<Use> uses(value.uses().begin(), value.uses().end());
    if (uses.empty()) return;
    Graph& graph = value.graph();
    Node* position = position_after(value);
    Value* narrow = add_cast(value, dtype, graph, position);
    // ONNX Runtime merges casts that follow one another, even with its optimiser off.
    Value* apart = graph.add_node("Identity", {narrow}, 1, position)->output();
    apart->type = narrow->type;
    Value* rounded = add_cast(*apart, DType::Float32, graph, position);
    former_[rounded] = dtype;
    for (const auto [user, index] : uses) user->set_input(index, rounded);
  }

  void widen_node(Node& node) {
    for (const Attribute& attribute : Attributes(node.attributes)) {
      if (!is_widened(dtype_in(attribute))) continue;
      if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) {
        node.attributes.set({attribute.name, converted(*tensor, DType::Float32)});
      } else {
        node.attributes.set({attribute.name, DType::Float32});
      }
    }
    for (const Region& region : node.regions()) widen_graph(*region.graph);
    const bool is_exact = is_reshaping(node) || node.is("Transpose") || node.is("Constant") || !node.regions().empty();
    for (Value* output : node.outputs()) {
      const DType dtype = output->dtype();
      if (!is_widened(dtype)) continue;
      retype(*output);
      if (settings_.rounds && !is_exact && output->type.is_tensor()) round_for_users(*output, dtype);
    }
  }

  void require_tensor(const Value& value, const Node& node) {
    require(value.type.is_tensor(), "{} must keep its 16-bit types, but no Cast takes its sequence or optional '{}'",
            node.describe(), value.name);
    unchanged.insert(node.qualified_op());
  }

  /// What the operand was before it was widened.
  Value* restored(Value* operand, Node& node) {
    const auto found = former_.find(operand);
    if (found == former_.end()) return operand;
    require_tensor(*operand, node);
    if (operand->constant)
      return node.graph().add_constant(converted(*operand->constant, found->second), operand->name);
    return add_cast(*operand, found->second, node.graph(), &node);
  }

  void keep_node(Node& node) {
    const auto restore_operands = [&](Node& user) {
      for (size_t i = 0; i < user.inputs().size(); ++i) user.set_input(i, restored(user.input(i), node));
    };
    restore_operands(node);
    for (const Region& region : node.regions()) {
      for (Graph* inner : region.graph->all_graphs()) {
        for (Node* user : inner->nodes()) restore_operands(*user);
        for (size_t i = 0; i < inner->outputs().size(); ++i) inner->set_output(i, restored(inner->outputs()[i], node));
      }
    }
    for (Value* output : node.outputs()) {
      if (!output->type.is_known()) untyped_.insert(output);
      if (!is_widened(output->dtype())) continue;
      require_tensor(*output, node);
      widen_for_users(*output);
    }
  }

  void widen_output(Graph& graph, size_t index) {
    Value* value = graph.outputs()[index];
    Type& declared = graph.output_info(index).declared;
    const Type& known = declared.is_known() ? declared : value->type;
    Type before = known;
    if (former_.contains(value)) before.dtype = former_.at(value);
    if (!is_widened(before.dtype)) return;
    const DType wanted = is_kept(graph, before) ? before.dtype : DType::Float32;
    if (declared.is_known()) declared.dtype = wanted;
    if (value->dtype() == wanted || !before.is_tensor()) return;
    const Node* cast = value->produced_by("Cast");
    const bool was_wanted = cast != nullptr && cast->input(0)->dtype() == wanted;
    graph.set_output(index, was_wanted ? cast->input(0) : add_cast(*value, wanted, graph, nullptr));
  }

  void widen_graph(Graph& graph) {
    const std::vector<Node*> nodes = graph.nodes();
    Values sources = graph.inputs();
    std::ranges::copy(graph.constants(), std::back_inserter(sources));
    for (Value* source : sources) {
      if (!is_widened(source->dtype())) continue;
      const bool lacks_content = has_initializer(*source) && !source->constant && !source->default_value;
      if (lacks_content || (source->is_input() && is_kept(graph, source->type))) {
        widen_for_users(*source);
      } else {
        retype(*source);
      }
    }
    for (Node* node : nodes) {
      if (is_opaque(*node)) {
        keep_node(*node);
      } else {
        widen_node(*node);
      }
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) widen_output(graph, i);
  }

  Settings settings_;
  /// The type that each widened value stands for.
  std::unordered_map<const Value*, DType> former_;
  /// Results of opaque nodes that may or may not have 16 bits.
  std::unordered_set<const Value*> untyped_;
};

}  // namespace

bool has_16_bit_floats(const Model& model) { return mentions(model, {DType::Float16, DType::BFloat16}); }

void widen_floats(Model& model, DType target) {
  Settings settings{.widened = {DType::Float16, DType::BFloat16}};
  std::erase(settings.widened, target);
  if (target == DType::BFloat16) settings.kept_in_interface = {DType::Float16};
  Widening widening(std::move(settings));
  widening.run(model);
  if (widening.unchanged.empty()) return;
  log::warning("The nodes of {} keep their 16-bit types, since it isn't known which others they take",
               quoted_list(Strings(widening.unchanged.begin(), widening.unchanged.end())));
}

void emulate_16_bit_floats(Model& model) {
  const DTypes both{DType::Float16, DType::BFloat16};
  Widening({.widened = both, .kept_in_interface = both, .rounds = true}).run(model);
}

}  // namespace netgraft
