#include "passes/call_sites.hpp"

#include <algorithm>
#include <unordered_map>

#include "analysis/infer_calls.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

/// Enough for shapes, axes and scalars. Weights stay outside, where they are stored once.
constexpr uint64_t kLargestBoundConstant = 256;

using Calls = std::vector<const Node*>;

/// Joins the types of arguments. Two sizes that are equal in every call stay equal.
class Joiner {
 public:
  Type join(const Values& arguments) {
    const Type& first = arguments[0]->type;
    if (!first.is_tensor()) return {};
    bool same_rank = first.shape.has_value();
    for (const Value* argument : arguments) {
      if (argument->dtype() != first.dtype || !argument->type.is_tensor()) return {};
      same_rank = same_rank && argument->has_rank() && argument->shape().size() == first.shape->size();
    }
    if (!same_rank) return {first.dtype};
    Shape shape;
    for (size_t axis = 0; axis < first.shape->size(); ++axis) {
      Shape sizes;
      for (const Value* argument : arguments) sizes.push_back(argument->shape()[axis]);
      shape.push_back(symbol_for(sizes));
    }
    return {first.dtype, shape};
  }

 private:
  Dim symbol_for(const Shape& sizes) {
    if (std::ranges::count(sizes, sizes[0]) == std::ssize(sizes)) return sizes[0];
    const auto found = std::ranges::find(symbols_, sizes, &std::pair<Shape, Dim>::first);
    return found != symbols_.end() ? found->second : symbols_.emplace_back(sizes, Dim::unknown()).second;
  }

  std::vector<std::pair<Shape, Dim>> symbols_;
};

bool are_one_small_constant(const Values& arguments) {
  const auto& first = arguments[0]->constant;
  return first && first->byte_size() <= kLargestBoundConstant &&
         std::ranges::all_of(arguments, [&](const Value* argument) { return argument->constant == first; });
}

void bind_arguments(Graph& body, const Calls& calls) {
  Joiner joiner;
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    Values arguments;
    for (const Node* call : calls) arguments.push_back(call->input(i));
    if (arguments.empty() || std::ranges::contains(arguments, nullptr)) continue;
    Value& parameter = *body.inputs()[i];
    parameter.type = joiner.join(arguments);
    if (parameter.is_used() && are_one_small_constant(arguments)) {
      parameter.replace_uses_with(body.add_constant(*arguments[0]->constant));
    }
  }
}

/// A later pass may change what the calls pass in. Types that only the file could give stay.
void forget_types(const FunctionIndex& functions, Graph& body) {
  for (Value* parameter : body.inputs()) parameter->type = {};
  for (const Node* node : body.all_nodes()) {
    if (functions.callee(*node) == nullptr && !(node->is_standard() && is_standard_operator(node->op))) continue;
    for (Value* output : node->outputs()) output->type = {};
  }
}

/// A function that is called only from a branch that is never taken needn't make sense with these shapes.
bool infer_body(const FunctionIndex& functions, const Function& function) {
  try {
    infer_graph(*function.body, function.opsets.version(), functions);
    return true;
  } catch (const Error&) {
    forget_types(functions, *function.body);
    return false;
  }
}

/// Recursion is not valid ONNX, and leaves its functions out.
std::vector<const Function*> callers_first(const Model& model, const FunctionIndex& functions) {
  std::unordered_map<const Function*, std::vector<const Function*>> callees;
  std::unordered_map<const Function*, size_t> waiting_calls;
  for (const Function& function : model.functions) {
    for (const Node* node : function.body->all_nodes()) {
      if (const Function* callee = functions.callee(*node)) ++waiting_calls[callees[&function].emplace_back(callee)];
    }
  }
  std::vector<const Function*> order;
  for (const Function& function : model.functions) {
    if (waiting_calls[&function] == 0) order.push_back(&function);
  }
  for (size_t i = 0; i < order.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    for (const Function* callee : callees[order[i]]) {
      if (--waiting_calls[callee] == 0) order.push_back(callee);
    }
  }
  return order;
}

}  // namespace

void for_each_typed_function(Model& model, const std::function<void(const Function&)>& visit) {
  if (model.functions.empty()) return;
  const FunctionIndex functions(model);
  std::unordered_map<const Function*, Calls> calls;
  const auto note_calls = [&](const Graph& caller) {
    for (const Node* node : caller.all_nodes()) {
      if (const Function* callee = functions.callee(*node)) calls[callee].push_back(node);
    }
  };
  note_calls(*model.graph);
  for (const Function* function : callers_first(model, functions)) {
    bind_arguments(*function->body, calls[function]);
    if (infer_body(functions, *function)) {
      in_context([&] { return fmt::format("function '{}'", function->name); }, [&] { visit(*function); });
    }
    note_calls(*function->body);
  }
  for (const Function& function : model.functions) forget_types(functions, *function.body);
  for (const Function& function : model.functions) infer_body(functions, function);
}

}  // namespace netgraft
