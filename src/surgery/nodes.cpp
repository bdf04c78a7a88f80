// Puts nodes in and takes them out.
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "analysis/infer.hpp"
#include "ir/edit.hpp"
#include "onnx/extras.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "surgery/edits.hpp"

namespace netgraft {
namespace {

/// Polygraphy's, since scripts go on to name the new tensor.
constexpr const char* kSplicedSuffix = "_polygraphy_surgeon_insert_output";

/// The command line can't tell `alpha=1` from an integer, but the operator's definition can.
Attributes with_declared_types(const Insertion& request, int opset) {
  Attributes attributes = request.attributes;
  for (const Attribute& attribute : request.attributes) {
    const auto usual = attribute_default(request.op, opset, attribute.name);
    const auto* number = std::get_if<int64_t>(&attribute.value);
    if (number != nullptr && usual && std::holds_alternative<double>(*usual)) {
      attributes.set({attribute.name, static_cast<double>(*number)});
    }
  }
  return attributes;
}

/// Just after the last producer of `inputs`.
Node* position_after(const Graph& graph, const Values& inputs) {
  for (Node* node = graph.last(); node != nullptr; node = node->previous()) {
    const auto is_made_here = [&](const Value* input) { return input != nullptr && input->producer() == node; };
    if (std::ranges::any_of(inputs, is_made_here)) return node->next();
  }
  return graph.first();
}

void take_over(Value& old, Value& fresh, bool spliced) {
  const bool is_output = std::ranges::any_of(
      old.uses(), [&](const Use& use) { return use.user->is_return() && &use.user->graph() == &old.graph(); });
  const bool keeps_name = spliced && !is_output;
  require(keeps_name || !old.is_input(), "'{}' is an input of the model, so no node can produce it", old.name);
  fresh.name = keeps_name ? old.name + kSplicedSuffix : old.name;
  if (!keeps_name) old.name += spliced ? kSplicedSuffix : "_replaced";
  if (!spliced) {
    fresh.type = old.type;
    fresh.extras = old.extras;
  }
  old.replace_uses_with(&fresh);
}

/// The types that the main graph's values have when all is inferred, without touching those that it stores.
class InferredTypes {
 public:
  explicit InferredTypes(const Model& model) {
    clone_graph(*model.graph, copy_, map_);
    try {
      infer_graph(copy_, model.opset(), &model);
    } catch (const Error& error) {
      log::verbose("Shape inference stopped at {}", error.what());
    }
  }
  const Value& operator[](const Value* value) const { return *map_.at(value); }

  /// Whether what was stored downstream of `old` may be wrong once `fresh` takes its place.
  bool differ(const Value* old, const Value* fresh) const { return (*this)[old].type != (*this)[fresh].type; }

 private:
  Graph copy_;
  ValueMap map_;
};

Value* input_to_keep(const Node& node, std::optional<size_t> index) {
  if (index) {
    require(node.input(*index) != nullptr, "it has no input {}", *index);
    return node.input(*index);
  }
  const auto varies = [](const Value* input) {
    return input != nullptr && !has_initializer(*input) && input->produced_by("Constant") == nullptr;
  };
  const auto found = std::ranges::find_if(node.inputs(), varies);
  require(node.input(0) != nullptr || found != node.inputs().end(), "it has no input to rejoin the graph through");
  return found != node.inputs().end() ? *found : node.input(0);
}

bool is_called(const Node& node, const std::string& name) {
  return node.name == name || std::ranges::contains(node.outputs(), name, &Value::name);
}

std::vector<Node*> nodes_to_remove(const Graph& graph, const Removal& request) {
  std::vector<Node*> nodes = graph.all_nodes();
  std::unordered_set<const Node*> chosen;
  const auto choose = [&](const auto& matches) {
    bool any = false;
    for (const Node* node : nodes) {
      if (!matches(*node)) continue;
      chosen.insert(node);
      any = true;
    }
    return any;
  };
  for (const std::string& name : request.nodes) {
    if (choose([&](const Node& node) { return node.name == name; })) continue;
    if (choose([&](const Node& node) { return is_called(node, name); })) continue;
    Strings names;
    for (const Node* node : nodes)
      names.push_back(node->name.empty() && node->output_count() > 0 ? node->output()->name : node->name);
    fail("there is no node '{}'; the nearest names are {}", name, quoted_list(nearest_names(name, names)));
  }
  for (const std::string& op : request.operators) {
    if (choose([&](const Node& node) { return node.op == op || node.qualified_op() == op; })) continue;
    std::unordered_set<std::string> present;
    for (const Node* node : nodes) present.insert(node->op);
    fail("there is no {} node; the nearest operators are {}", op,
         quoted_list(nearest_names(op, Strings(present.begin(), present.end()))));
  }
  std::erase_if(nodes, [&](const Node* node) { return !chosen.contains(node); });
  return nodes;
}

}  // namespace

void insert_node(Model& model, const Insertion& request) {
  Graph& graph = *model.graph;
  const TensorNames names(graph);
  Values inputs;
  for (const std::string& name : request.inputs) inputs.push_back(name.empty() ? nullptr : names.find(name));
  Values replaced;
  for (const std::string& name : request.outputs) {
    require(!std::ranges::contains(replaced, names.find(name)), "the output '{}' is named twice", name);
    replaced.push_back(names.find(name));
  }
  Node& node = *graph.add_node(request.op, {}, replaced.size(), position_after(graph, inputs));
  node.name = request.name;
  node.attributes = with_declared_types(request, model.opset());
  for (size_t i = 0; i < replaced.size(); ++i) {
    take_over(*replaced[i], *node.output(i), std::ranges::contains(inputs, replaced[i]));
  }
  node.set_inputs(inputs);
  sort_topologically(graph);

  bool retyped = false;
  if (is_standard_operator(node.op)) {
    const auto violation = schema_violation(node, model.opset());
    require(!violation, "{} at opset {}: {}", node.describe(), model.opset(), violation.value_or(""));
    const InferredTypes inferred(model);
    for (size_t i = 0; i < replaced.size(); ++i) retyped = retyped || inferred.differ(replaced[i], node.output(i));
  } else {
    log::warning("ONNX has no operator {}; the runtime will need a plugin for it", node.op);
  }
  erase_dead_code(graph);
  if (retyped) in_context([] { return "with the new node"; }, [&] { infer_shapes_afresh(model); });
}

size_t remove_nodes(Model& model, const Removal& request) {
  const std::vector<Node*> nodes = nodes_to_remove(*model.graph, request);
  const InferredTypes inferred(model);
  bool retyped = false;
  // From the back, so that one node may go together with the only reader of its second output.
  for (Node* chosen : nodes | std::views::reverse) {
    Node& node = *chosen;
    if (node.is_erased()) continue;
    in_context([&] { return fmt::format("{} can't be removed", node.describe()); },
               [&] {
                 for (size_t i = 1; i < node.output_count(); ++i) {
                   require(!node.output(i)->is_used(), "its output '{}' is in use too", node.output(i)->name);
                 }
                 if (!node.is_used()) return;
                 Value* kept = input_to_keep(node, request.kept_input);
                 log::verbose("'{}' takes the place of '{}'", kept->name, node.output()->name);
                 retyped = retyped || inferred.differ(node.output(), kept);
                 node.output()->replace_uses_with(kept);
               });
    node.graph().erase(node);
  }
  erase_dead_code(*model.graph);
  if (retyped) in_context([] { return "without those nodes"; }, [&] { infer_shapes_afresh(model); });
  return nodes.size();
}

}  // namespace netgraft
