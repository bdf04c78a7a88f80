#include "inspect/statistics.hpp"

#include <algorithm>
#include <map>

#include "analysis/equation.hpp"
#include "analysis/infer.hpp"
#include "analysis/infer_calls.hpp"
#include "analysis/operands.hpp"
#include "ir/dim_parts.hpp"
#include "ir/edit.hpp"
#include "onnx/extras.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "surgery/weights.hpp"

namespace netgraft {
namespace {

void add_weights(const Type& type, const std::optional<Tensor>& content, Contents& contents) {
  const auto shape = type.fixed_shape();
  if (!shape) return;
  contents.parameters += element_count(*shape);
  contents.weight_bytes += content ? content->byte_size() : byte_size(type.dtype, *shape);
}

void add_contents(Graph& outermost, Contents& contents, std::map<std::string, int64_t>& operators) {
  for (const Graph* graph : outermost.all_graphs()) {
    for (const Value* value : initializers_of(*graph)) add_weights(stored_type(*value), content_of(*value), contents);
    for (Node* node : graph->nodes()) {
      ++contents.nodes;
      ++operators[node->qualified_op()];
      if (!node->is("Constant") || node->output_count() != 1) continue;
      if (const auto content = content_of_constant(*node)) add_weights(Type::of(*content), content, contents);
    }
  }
}

// The formulas below throw where a rank is unknown.

Dim size_of(const Value* value, size_t first_axis = 0) {
  const Shape& shape = value->shape();
  return product(std::span(shape).subspan(std::min(first_axis, shape.size())));
}

template <size_t weights>
Dim convolution(const Node& node) {
  return size_of(node.output()) * size_of(node.required_input(weights), 1);
}

Dim transposed_convolution(const Node& node) {
  return size_of(node.required_input(0)) * size_of(node.required_input(1), 1);
}

Dim matrix_product(const Node& node) {
  return size_of(node.output()) * node.required_input(0)->dim(node.attributes.flag("transA") ? 0 : -1);
}

Dim recurrence(const Node& node) {
  const Value* x = node.required_input(0);
  return x->dim(0) * x->dim(1) * (size_of(node.required_input(1)) + size_of(node.required_input(2)));
}

/// Each query meets each key, and then each value.
Dim attention(const Node& node) {
  const Value* past = node.input(4);
  const Dim keys = node.required_input(1)->dim(-2) + (past != nullptr ? past->dim(-2) : Dim(0));
  return keys * (size_of(node.input(0)) + size_of(node.output()));
}

/// One for each combination of indices, as if the operands were multiplied at once.
Dim einsum(const Node& node) {
  if (node.inputs().size() < 2) return 0;
  const Equation equation(node.attributes.text("equation"));
  std::map<char, Dim> sizes;
  for (size_t i = 0; i < equation.operands.size(); ++i) {
    const Value* operand = node.required_input(i);
    const std::string labels = spelled_out(equation.operands[i], hidden_axes(equation.operands[i], operand->rank()));
    for (int64_t axis = 0; axis < operand->rank(); ++axis) {
      Dim& known = sizes.try_emplace(labels[axis], 1).first->second;
      if (known == 1) known = operand->dim(axis);
    }
  }
  Dim total = 1;
  for (const auto& [letter, size] : sizes) total = total * size;
  return total;
}

const std::map<std::string_view, Dim (*)(const Node&)> kFormulas = {
    {"Attention", attention},
    {"Conv", convolution<1>},
    {"ConvInteger", convolution<1>},
    {"ConvTranspose", transposed_convolution},
    {"DeformConv", convolution<1>},
    {"Einsum", einsum},
    {"GRU", recurrence},
    {"Gemm", matrix_product},
    {"LSTM", recurrence},
    {"MatMul", matrix_product},
    {"MatMulInteger", matrix_product},
    {"QLinearConv", convolution<3>},
    {"QLinearMatMul", matrix_product},
    {"RNN", recurrence},
};

Dim repetitions(const Node& node) {
  if (node.is("Scan")) {
    const size_t first = node.inputs().size() - node.attributes.integer("num_scan_inputs");
    const Ints axes = node.attributes.ints("scan_input_axes", {});
    return node.required_input(first)->dim(axes.empty() ? 0 : axes[0]);
  }
  const auto trips = node.is("Loop") && node.input(0) != nullptr ? elements_of(node.input(0)) : std::nullopt;
  // A huge count is how exporters say "until the condition fails".
  if (!trips || trips->size() != 1 || trips->front().constant().value_or(0) >= INT32_MAX) return Dim::unknown();
  return trips->front();
}

class WorkCounter {
 public:
  WorkCounter(const Model& model, Strings& uncounted) : functions_(model), uncounted_(uncounted) {}

  Dim count(const Graph& graph) {
    Dim total = 0;
    for (const Node* node : graph.nodes()) {
      if (const auto share = share_of(*node); share && share->is_named()) {
        total = total + *share;
      } else {
        uncounted_.push_back(node->describe());
      }
    }
    return total;
  }

  std::optional<Dim> share_of(const Node& node) try {
    if (const Function* callee = functions_.callee(node)) return count_call(node, *callee);
    if (!node.domain.empty() || !is_standard_operator(node.op)) return std::nullopt;
    if (node.is("If")) {
      const Dim taken = count(node.region("then_branch"));
      return maximum(taken, count(node.region("else_branch")));
    }
    if (!node.regions().empty()) return count(*node.regions()[0].graph) * repetitions(node);
    const auto formula = kFormulas.find(node.op);
    return formula != kFormulas.end() ? formula->second(node) : 0;
  } catch (const Error&) {
    return std::nullopt;
  }

 private:
  /// Recursion was ruled out when the model was inferred.
  Dim count_call(const Node& call, const Function& function) {
    Graph body;
    ValueMap map;
    for (const Value* input : function.body->inputs()) map[input] = nullptr;
    for (size_t i = 0; i < std::min(call.inputs().size(), function.body->inputs().size()); ++i) {
      if (call.input(i) == nullptr) continue;
      Value* argument = map[function.body->inputs()[i]] = body.add_input("", call.input(i)->type);
      argument->constant = call.input(i)->constant;
    }
    clone_body(*function.body, body, nullptr, map);
    infer_graph(body, function.opsets.version(), functions_);
    return count(body);
  }

  FunctionIndex functions_;
  Strings& uncounted_;
};

/// Fixes open batch sizes at 1, and names the other unknown sizes so that a formula can mention them.
bool take_one_sample(Graph& graph) {
  std::vector<Dim> batch_sizes;
  for (const Value* input : graph.inputs()) {
    if (input->has_rank() && input->rank() > 1 && !input->dim(0).is_constant()) batch_sizes.push_back(input->dim(0));
  }
  for (Value* input : graph.inputs()) {
    if (input->has_rank()) {
      for (int64_t axis = 0; axis < input->rank(); ++axis) {
        Dim& size = (*input->type.shape)[axis];
        if (std::ranges::contains(batch_sizes, size)) size = 1;
        if (!size.is_named()) size = Dim::named(fmt::format("{}[{}]", input->name, axis));
      }
    }
  }
  return !batch_sizes.empty();
}

}  // namespace

Contents count_contents(const Model& model) {
  Contents contents;
  std::map<std::string, int64_t> operators;
  add_contents(*model.graph, contents, operators);
  for (const Function& function : model.functions) add_contents(*function.body, contents, operators);
  contents.operators.assign(operators.begin(), operators.end());
  std::ranges::stable_sort(contents.operators, std::greater(), &std::pair<std::string, int64_t>::second);
  return contents;
}

Reals estimate_work_by_node(const Model& model) {
  Graph graph;
  ValueMap map;
  clone_graph(*model.graph, graph, map);
  take_one_sample(graph);
  infer_graph(graph, model.opset(), &model);
  Strings uncounted;
  WorkCounter counter(model, uncounted);
  Reals shares;
  for (const Node* node : graph.nodes())
    shares.push_back(std::max(estimate(counter.share_of(*node).value_or(0), kAssumedSize), 0.0));
  return shares;
}

Work count_work(const Model& model) {
  Graph graph;
  ValueMap map;
  clone_graph(*model.graph, graph, map);
  Work work{.per_sample = take_one_sample(graph)};
  infer_graph(graph, model.opset(), &model);
  work.multiply_adds = WorkCounter(model, work.uncounted).count(graph);
  return work;
}

}  // namespace netgraft
