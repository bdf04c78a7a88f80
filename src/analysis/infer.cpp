#include "analysis/infer.hpp"

#include <algorithm>
#include <unordered_map>

#include "analysis/infer_calls.hpp"
#include "analysis/iteration.hpp"
#include "analysis/operands.hpp"
#include "analysis/runtime_operators.hpp"
#include "analysis/shape_rules.hpp"
#include "analysis/traits.hpp"
#include "ir/edit.hpp"
#include "onnx/extras.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "support/limits.hpp"

namespace netgraft {
namespace {

constexpr int kDeepestCall = 32;

const ShapeRule* rule_for(const Node& node) {
  static const auto rules = [] {
    std::unordered_map<std::string_view, const ShapeRule*> table;
    for (const auto family : {movement_shape_rules(), compute_shape_rules()}) {
      for (const ShapeRule& rule : family) table.emplace(rule.op, &rule);
    }
    return table;
  }();
  const auto found = rules.find(node.op);
  if (found == rules.end() || !node.domain.empty()) return nullptr;
  for (size_t i = 0; i < found->second->ranked_inputs; ++i) {
    if (!node.required_input(i)->has_rank() || !node.input(i)->type.is_tensor()) return nullptr;
  }
  return found->second;
}

/// A symbol that stands for a size in one iteration, or of one tensor in a sequence, says nothing about the others.
Type with_fresh_symbols(Type type) {
  if (!type.shape) return type;
  for (Dim& size : *type.shape) {
    if (!size.is_named()) size = Dim::unknown();
  }
  return type;
}

Type stacked(const Type& element, int64_t axis, Dim length) {
  Type type = with_fresh_symbols(element);
  if (type.shape) type.shape->insert(type.shape->begin() + normalize_axis(axis, std::ssize(*type.shape) + 1), length);
  return type;
}

Types if_types(const Node& node) {
  const Values& then_values = node.region("then_branch").outputs();
  const Values& else_values = node.region("else_branch").outputs();
  require(then_values.size() == node.output_count() && else_values.size() == node.output_count(),
          "its branches don't have its {} outputs", node.output_count());
  Types types;
  for (size_t i = 0; i < then_values.size(); ++i) types.push_back(either(then_values[i]->type, else_values[i]->type));
  return types;
}

Dim iteration_count(const Node& node, const Iteration& iteration) {
  if (!iteration.is_loop) {
    const Value* scanned = node.required_input(iteration.carried);
    return scanned->has_rank() ? scanned->dim(iteration.input_axis(iteration.carried)) : Dim::unknown();
  }
  const Value* goes_on = iteration.body.outputs()[0];
  const bool never_breaks = (node.input(1) == nullptr || constant_scalar(node.input(1)) == 1) &&
                            (goes_on == iteration.body.inputs()[1] || constant_scalar(goes_on) == 1);
  const auto count = never_breaks && node.input(0) != nullptr ? elements_of(node.input(0)) : std::nullopt;
  return count && count->size() == 1 && count->front().is_non_negative() ? count->front() : Dim::unknown();
}

Types iteration_types(const Node& node) {
  const Iteration iteration(node);
  const Dim length = iteration_count(node, iteration);
  Types types;
  for (size_t i = 0; i < node.output_count(); ++i) {
    const Type& result = iteration.body.outputs()[iteration.first_output + i]->type;
    if (i >= iteration.carried) {
      types.push_back(stacked(result, iteration.output_axis(i), length));
      continue;
    }
    types.push_back(either(node.required_input(iteration.first_input + i)->type, result));
    // State that starts as an optional may come back as what that holds.
    if (result.is_known()) types.back().kind = result.kind;
  }
  return types;
}

Types output_types(const Node& node, int opset) {
  if (node.attributes.has_references()) return {};
  if (node.is("If")) return if_types(node);
  if (iterates(node, opset)) return iteration_types(node);
  if (!node.regions().empty()) return {};
  if (is_runtime_operator(node)) return runtime_operator_types(node);
  if (is_elementwise(node)) return elementwise_types(node);
  const ShapeRule* rule = rule_for(node);
  Types types = rule != nullptr ? rule->infer(node) : is_reduction(node) ? reduction_types(node) : Types();
  if (!types.empty()) return types;
  types = infer_with_schema(node, opset).value_or(Types());
  const auto is_container = [](const Value* input) { return input != nullptr && !input->type.is_tensor(); };
  for (Type& type : types) {
    if (!type.is_tensor() || std::ranges::any_of(node.inputs(), is_container)) type = with_fresh_symbols(type);
  }
  return types;
}

void apply(Node& node, const Types& types, uint64_t mark) {
  for (size_t i = 0; i < std::min(types.size(), node.output_count()); ++i) {
    if (types[i].shape) require_rank(std::ssize(*types[i].shape));
    node.output(i)->type.refine(types[i], mark);
  }
  track_elements(node);
}

class GraphInference {
 public:
  GraphInference(int opset, const FunctionIndex& functions, int depth)
      : opset_(opset), functions_(functions), depth_(depth) {}

  void run(Graph& graph) {
    for (Node* node : graph.nodes()) {
      try {
        in_context([&] { return node->describe(); }, [&] { visit(*node); });
      } catch (const Error&) {
        // A branch that is never taken with these shapes needn't make sense with them.
        if (graph.parent() == nullptr) throw;
      }
    }
  }

 private:
  void visit(Node& node) {
    const Function* callee = functions_.callee(node);
    const bool inferable = node.is_standard() && (is_elementwise(node) || is_standard_operator(node.op));
    for (Value* output : node.outputs()) {
      output->elements.reset();
      if (inferable) output->type.shape.reset();
    }
    if (iterates(node, opset_)) {
      settle_body(node);
    } else {
      for (const Region& region : node.regions()) run(*region.graph);
    }
    if (callee != nullptr) {
      apply(node, call_types(node, *callee), 0);
    } else {
      infer_node(node, opset_);
    }
  }

  void settle_body(Node& node) {
    const Iteration iteration(node);
    const Values& arguments = iteration.body.inputs();
    if (iteration.is_loop) {
      if (!arguments[0]->type.is_known()) arguments[0]->type = {DType::Int64, Shape()};
      if (!arguments[1]->type.is_known()) arguments[1]->type = {DType::Bool, Shape()};
    }
    for (size_t i = iteration.first_input; i < node.inputs().size(); ++i) {
      Type type = node.required_input(i)->type;
      if (iteration.is_scanned(i) && type.shape) {
        type.shape->erase(type.shape->begin() + normalize_axis(iteration.input_axis(i), std::ssize(*type.shape)));
      }
      if (type.is_known()) arguments[i]->type.kind = type.kind;
      if (type.is_known()) arguments[i]->type.dtype = type.dtype;
      arguments[i]->type.shape = type.shape;
    }
    const uint64_t mark = Dim::mark();
    for (bool changed = true; std::exchange(changed, false);) {
      run(iteration.body);
      for (size_t i = 0; i < iteration.carried; ++i) {
        const Type next = iteration.body.outputs()[iteration.first_output + i]->type;
        changed = widen(arguments[iteration.first_input + i]->type, next, mark) || changed;
      }
    }
  }

  Types call_types(const Node& call, const Function& function) const {
    require(depth_ < kDeepestCall, "function calls nest more than {} deep, or are recursive", kDeepestCall);
    Graph body;
    ValueMap map;
    for (size_t i = 0; i < function.body->inputs().size(); ++i) {
      Value* argument = nullptr;
      if (const Value* given = call.input(i)) {
        argument = body.add_input("", given->type);
        argument->constant = given->constant;
        argument->elements = given->elements;
      }
      map[function.body->inputs()[i]] = argument;
    }
    const Values results = clone_body(*function.body, body, nullptr, map);
    GraphInference(function.opsets.version(), functions_, depth_ + 1).run(body);
    Types types;
    for (const Value* result : results) types.push_back(result != nullptr ? result->type : Type());
    return types;
  }

  int opset_;
  const FunctionIndex& functions_;
  int depth_;
};

}  // namespace

std::optional<Tensor> content_of_constant(const Node& node) {
  if (node.attributes.empty()) return std::nullopt;
  const AttributeValue& value = node.attributes.begin()->value;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* number = std::get_if<int64_t>(&value)) return Tensor::list({*number}).reshaped({});
  if (const auto* number = std::get_if<double>(&value)) return Tensor::scalar(DType::Float32, *number);
  if (const auto* text = std::get_if<std::string>(&value)) return Tensor::of_strings({}, {*text});
  if (const auto* list = std::get_if<Ints>(&value)) return Tensor::list(*list);
  if (const auto* list = std::get_if<Reals>(&value))
    return Tensor::of_reals(DType::Float32, {std::ssize(*list)}, *list);
  if (const auto* list = std::get_if<Strings>(&value)) return Tensor::of_strings({std::ssize(*list)}, *list);
  return std::nullopt;
}

void infer_node(Node& node, int opset) {
  if (node.is("Constant") && node.output_count() == 1) {
    Value& output = *node.output();
    output.constant = content_of_constant(node);
    if (output.constant) output.type = Type::of(*output.constant);
    return;
  }
  const uint64_t mark = Dim::mark();
  apply(node, output_types(node, opset), mark);
}

void infer_graph(Graph& graph, int opset, const FunctionIndex& functions) {
  GraphInference(opset, functions, 0).run(graph);
}

void infer_graph(Graph& graph, int opset, const Model* model) {
  infer_graph(graph, opset, model != nullptr ? FunctionIndex(*model) : FunctionIndex());
}

void infer_model(Model& model) {
  const FunctionIndex functions(model);
  infer_graph(*model.graph, model.opset(), functions);
  for (const Function& function : model.functions) infer_graph(*function.body, function.opsets.version(), functions);
}

void forget_shapes(Graph& graph) {
  forget_size_labels(graph);
  for (Graph* inner : graph.all_graphs()) {
    for (size_t i = 0; i < inner->outputs().size(); ++i) inner->output_info(i).declared.shape.reset();
    for (const Node* node : inner->nodes()) {
      for (Value* output : node->outputs()) {
        // The rank after an unknown operator is all that there is to go on, and doesn't follow the input's sizes.
        if (output->has_rank()) output->type.shape = unknown_shape(output->rank());
        output->elements.reset();
      }
    }
  }
}

void publish_output_types(Graph& graph) {
  for (Graph* inner : graph.all_graphs()) {
    for (size_t i = 0; i < inner->outputs().size(); ++i) {
      Type& declared = inner->output_info(i).declared;
      Type inferred = inner->outputs()[i]->type;
      if (inferred.dtype == DType::Undefined) continue;
      if (inner == &graph && declared.shape && !inferred.shape) inferred.shape = declared.shape;
      if (inner == &graph && declared.shape && declared.shape->size() == inferred.shape->size()) {
        for (size_t axis = 0; axis < declared.shape->size(); ++axis) {
          const Dim stated = (*declared.shape)[axis];
          Dim& size = (*inferred.shape)[axis];
          if (!size.is_constant() && stated.is_named() && (!stated.is_constant() || !size.is_named())) size = stated;
        }
      }
      declared = std::move(inferred);
    }
  }
}

bool widen(Type& assumed, const Type& next, uint64_t mark) {
  if (!assumed.shape) return false;
  if (!next.shape || next.shape->size() != assumed.shape->size()) {
    assumed.shape.reset();
    return true;
  }
  bool changed = false;
  for (size_t axis = 0; axis < next.shape->size(); ++axis) {
    Dim& size = (*assumed.shape)[axis];
    if (size == (*next.shape)[axis] || size.is_unknown_since(mark)) continue;
    size = Dim::unknown();
    changed = true;
  }
  return changed;
}

}  // namespace netgraft
