#include <algorithm>
#include <map>
#include <set>

#include "analysis/infer.hpp"
#include "ir/edit.hpp"
#include "ir/function_index.hpp"
#include "onnx/extras.hpp"
#include "onnx/io.hpp"
#include "passes/opset.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "surgery/edits.hpp"

namespace netgraft {
namespace {

void raise_opset(Model& model, int opset, std::string_view which) {
  if (model.opset() == 0 || model.opset() >= opset) return;
  log::info("Moving the {} model from opset {} to {}", which, model.opset(), opset);
  in_context([&] { return fmt::format("the {} model", which); },
             [&] {
               infer_model(model);
               move_to_opset(model, opset);
             });
}

void merge_headers(Model& first, const Model& second) {
  for (const auto& [domain, version] : second.opsets.imports) {
    const int stated = first.opsets.version(domain);
    require(stated == 0 || stated == version, "the models import the domain '{}' at different versions, {} and {}",
            domain, stated, version);
    first.opsets.set(domain, version);
  }
  first.ir_version = std::max({first.ir_version, second.ir_version, ir_version_for(first.opset())});
  for (const auto& entry : second.metadata) {
    if (!std::ranges::contains(first.metadata, entry.first, &std::pair<std::string, std::string>::first)) {
      first.metadata.push_back(entry);
    }
  }
}

/// Functions of one name may differ, so the second model's get another.
void merge_functions(Model& first, Model& second) {
  std::vector<Node*> callers = second.graph->all_nodes();
  for (const Function& function : second.functions) {
    std::ranges::copy(function.body->all_nodes(), std::back_inserter(callers));
  }
  const FunctionIndex index(second);
  std::map<const Function*, std::vector<Node*>> calls;
  for (Node* node : callers) calls[index.callee(*node)].push_back(node);
  std::set<std::pair<std::string, std::string>> of_first;
  for (const Function& function : first.functions) of_first.emplace(function.domain, function.name);
  auto taken = of_first;
  for (const Function& function : second.functions) taken.emplace(function.domain, function.name);
  for (Function& function : second.functions) {
    if (!of_first.contains({function.domain, function.name})) continue;
    while (!taken.emplace(function.domain, function.name).second) function.name += "_2";
    for (Node* node : calls[&function]) node->op = function.name;
  }
  std::ranges::move(second.functions, std::back_inserter(first.functions));
}

void add_prefix(Graph& graph, const std::string& prefix) {
  const auto rename = [&](std::string& name) { name.insert(0, name.empty() ? "" : prefix); };
  for (Graph* inner : graph.all_graphs()) {
    for (Value* input : inner->inputs()) rename(input->name);
    for (Value* constant : inner->constants()) rename(constant->name);
    for (size_t i = 0; i < inner->outputs().size(); ++i) rename(inner->output_info(i).name);
    for (Node* node : inner->nodes()) {
      rename(node->name);
      for (Value* output : node->outputs()) rename(output->name);
    }
  }
}

void require_fit(const Value& from, const Value& to) {
  const auto may_equal = [](Dim left, Dim right) { return !left.differs_from(right); };
  const bool types_fit =
      !from.type.is_known() || !to.type.is_known() || (from.dtype() == to.dtype() && from.type.kind == to.type.kind);
  require(types_fit && (!from.has_rank() || !to.has_rank() || std::ranges::equal(from.shape(), to.shape(), may_equal)),
          "'{}' is {}, which doesn't fit the input '{}', {}", from.name, from.type.to_string(), to.name,
          to.type.to_string());
  if (from.has_rank() && to.has_rank()) {
    for (int64_t axis = 0; axis < to.rank(); ++axis) {
      if (!to.dim(axis).is_constant() || from.dim(axis).is_constant()) continue;
      log::warning("The result works only where axis {} of '{}' is {}, as '{}' demands", axis, from.name, to.dim(axis),
                   to.name);
    }
  }
}

/// A name in one model says nothing about the same name in the other, unless a connection ties them.
class SizeNames {
 public:
  explicit SizeNames(const Graph& first) {
    for (const Value* input : first.inputs()) reserve(input->type);
    for (size_t i = 0; i < first.outputs().size(); ++i) reserve(first.output_info(i).declared);
  }

  void tie(const Value& from, const Value& to) {
    if (from.has_rank() && to.has_rank()) {
      for (int64_t axis = 0; axis < to.rank(); ++axis) {
        if (!to.dim(axis).is_constant() && from.dim(axis).is_named())
          sizes_.emplace(to.dim(axis).to_string(), from.dim(axis));
      }
    }
  }

  Type translated(Type type) {
    if (!type.shape) return type;
    for (Dim& size : *type.shape) {
      if (size.is_constant() || !size.is_named()) continue;
      std::string name = size.to_string();
      while (taken_.contains(name)) name += "_2";
      size = sizes_.emplace(size.to_string(), Dim::named(name)).first->second;
      taken_.insert(size.to_string());
    }
    return type;
  }

 private:
  void reserve(const Type& type) {
    for (const Dim size : type.shape.value_or(Shape())) taken_.insert(size.to_string());
  }

  std::set<std::string> taken_;
  std::map<std::string, Dim> sizes_;
};

Value* input_called(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs(), name, &Value::name);
  if (found != graph.inputs().end()) return *found;
  fail("the second model has no input '{}'; the nearest names are {}", name,
       quoted_list(nearest_names(name, names_of(graph.inputs()))));
}

void require_distinct_interface(const Graph& graph, size_t first_inputs, size_t first_outputs) {
  std::set<std::string> names;
  for (size_t i = 0; i < first_inputs; ++i) names.insert(graph.inputs()[i]->name);
  for (size_t i = 0; i < first_outputs; ++i) names.insert(graph.output_info(i).name);
  for (size_t i = first_inputs; i < graph.inputs().size(); ++i) {
    require(!names.contains(graph.inputs()[i]->name),
            "both models use the name '{0}'; share the tensor with --connect {0}={0}, or part them with --prefix",
            graph.inputs()[i]->name);
  }
  for (size_t i = first_outputs; i < graph.outputs().size(); ++i) {
    require(!names.contains(graph.output_info(i).name), "both models use the name '{}'; part them with --prefix",
            graph.output_info(i).name);
  }
}

}  // namespace

void merge_into(Model& first, Model second, const Merger& request) {
  raise_opset(first, second.opset(), "first");
  raise_opset(second, first.opset(), "second");
  merge_headers(first, second);
  try_to_infer_shapes(first);
  merge_functions(first, second);

  Graph& graph = *first.graph;
  const TensorNames names(graph);
  SizeNames sizes(graph);
  ValueMap map;
  Values connected;
  for (const auto& [from_name, to_name] : request.connections) {
    Value* from = in_context([] { return "the first model"; }, [&] { return names.find(from_name); });
    const Value* to = input_called(*second.graph, to_name);
    require(map.emplace(to, from).second, "the input '{}' is connected twice", to_name);
    require_fit(*from, *to);
    sizes.tie(*from, *to);
    // After an unknown operator, the second model may know more.
    if (!from->type.is_known()) from->type = sizes.translated(to->type);
    connected.push_back(from);
  }
  for (size_t i = graph.outputs().size(); i-- > 0 && !request.keep_connected;) {
    if (std::ranges::contains(connected, graph.outputs()[i])) graph.erase_output(i);
  }

  const size_t first_inputs = graph.inputs().size();
  const size_t first_outputs = graph.outputs().size();
  add_prefix(*second.graph, request.prefix);
  forget_size_labels(*second.graph);
  for (const Value* input : second.graph->inputs()) {
    if (map.contains(input)) continue;
    Value* copy = map[input] = graph.add_input(input->name, sizes.translated(input->type));
    copy->default_value = input->default_value;
    copy->extras = input->extras;
    copy->initializer_extras = input->initializer_extras;
  }
  const Values outputs = clone_body(*second.graph, graph, nullptr, map);
  for (size_t i = 0; i < outputs.size(); ++i) {
    GraphOutput info = second.graph->output_info(i);
    info.declared = sizes.translated(info.declared);
    graph.add_output(outputs[i], std::move(info));
  }
  require_distinct_interface(graph, first_inputs, first_outputs);
  in_context([] { return "in the merged model"; }, [&] { infer_shapes(first); });
}

}  // namespace netgraft
