#include "frontend/libraries.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "analysis/infer.hpp"
#include "builder/calls.hpp"
#include "frontend/lowering.hpp"
#include "ir/edit.hpp"
#include "onnx/functions.hpp"
#include "onnx/schema.hpp"
#include "support/encoding.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {

namespace {

constexpr std::string_view kHelperDomain = "helper";

/// Empty for a domain that names no framework.
std::string_view framework_of(std::string_view domain) {
  static const std::map<std::string_view, std::string_view> frameworks = {
      {"tf", "tensorflow"}, {"tensorflow", "tensorflow"}, {"keras", "keras"},   {"aten", "torch"},
      {"torch", "torch"},   {"caffe", "caffe"},           {"paddle", "paddle"}, {"pd_op", "paddle"}};
  const auto found = frameworks.find(domain);
  return found == frameworks.end() ? "" : found->second;
}

/// 2 if the function is meant for the node's domain, 1 if it is for any, and 0 if it is for another.
int affinity(const Function& function, const Node& node) {
  if (function.name != node.op || function.domain == kHelperDomain) return 0;
  const std::string_view wanted = framework_of(function.domain);
  const std::string_view actual = framework_of(node.domain);
  if (function.domain == node.domain || (!wanted.empty() && wanted == actual)) return 2;
  return function.domain.empty() || (wanted.empty() && !actual.empty()) ? 1 : 0;
}

int opset_of(const Function& function) {
  return function.opsets.version() != 0 ? function.opsets.version() : kImpliedOpset;
}

/// `(float[N,C] x) => (float[N,2] y)` says of a plugin's result that it has as many rows as x.
void bind_stated_sizes(const Function& function, const Values& inputs, const Graph& instance) {
  std::vector<std::pair<Dim, Dim>> sizes;
  for (const auto& [parameter, input] : std::views::zip(function.body->inputs(), inputs)) {
    if (input == nullptr || !parameter->type.is_known()) continue;
    const bool ranked = parameter->has_rank() && input->has_rank();
    require(parameter->dtype() == input->dtype() && (!ranked || parameter->rank() == input->rank()),
            "it takes '{}' as {}, but gets {}", parameter->name, parameter->type.to_string(), input->type.to_string());
    if (ranked) {
      for (int64_t axis = 0; axis < input->rank(); ++axis) {
        const Dim stated = parameter->dim(axis);
        require(!stated.is_constant() || !stated.differs_from(input->dim(axis)), "it takes '{}' as {}, but gets {}",
                parameter->name, parameter->type.to_string(), input->type.to_string());
        sizes.emplace_back(stated, input->dim(axis));
      }
    }
  }
  for (const Node* node : instance.all_nodes()) {
    for (Value* output : node->outputs()) {
      if (!output->has_rank()) continue;
      for (Dim& size : *output->type.shape) {
        if (size.is_constant()) continue;
        const auto bound = std::ranges::find(sizes, size, &std::pair<Dim, Dim>::first);
        size = bound != sizes.end() ? bound->second : Dim::unknown();
      }
    }
  }
}

void check_node(const Node& node, const Opsets& opsets) {
  if (!is_plugin(node)) {
    const auto violation = schema_violation(node, opsets.version());
    require(!violation, "at opset {}, {}", opsets.version(), violation.value_or(""));
    return;
  }
  require(!node.domain.empty(), "ONNX has no such operator, and no library defines it");
  require(opsets.version(node.domain) != 0, "no library defines it, and the domain '{}' is not in the opset_import",
          node.domain);
  for (const Value* output : node.outputs()) {
    require(output->type.is_known() || !output->is_used(),
            "the type of '{0}' must be stated, as in `=> (float[N,C] {0})`, or in `<float[N,C] {0}>` before the body",
            output->name);
  }
}

}  // namespace

bool is_plugin(const Node& node) { return !node.domain.empty() || !is_standard_operator(node.op); }

void check_attributes(const Function& function, const Node& node, const OperatorTable* table) {
  const auto declared = attribute_parameters(function);
  for (const Attribute& attribute : node.attributes) {
    if (table != nullptr && table->is_inert(attribute.name)) continue;
    require(std::ranges::contains(declared, attribute.name, &AttributeParameter::name),
            "it doesn't declare the node's attribute {} = {}. List that between < and > after the function's name, "
            "even if it has no bearing on the result",
            attribute.name, to_string(attribute.value));
  }
}

void check_definition(const Function& function) {
  require(opset_of(function) >= 7 && opset_of(function) <= kNewestOpset, "its opset is {}, not one from 7 to {}",
          opset_of(function), kNewestOpset);
  const auto declared = attribute_parameters(function);
  for (const Node* node : function.body->all_nodes()) {
    for (const Attribute& attribute : node->attributes) {
      const auto reference = reference_in(attribute.value);
      if (!reference || std::ranges::contains(declared, reference->parameter, &AttributeParameter::name)) continue;
      fail("it uses @{}, which isn't listed between < and > after its name", reference->parameter);
    }
  }
}

OperatorLibraries::OperatorLibraries(std::span<const Path> files) {
  for (const Path& file : files) {
    in_context([&] { return fmt::format("operator library {}", file.string()); }, [&] { load(file); });
  }
}

void OperatorLibraries::load(const Path& file) {
  const Bytes content = FileRange::open(file).read();
  std::string_view text = content.view;
  text = without_byte_order_mark(text);
  require(!text.contains('\0'), "it is not UTF-8 text; a library is written in ONNX's text syntax and saved as UTF-8");
  std::vector<Function> functions = parse_onnx_functions(text);
  require(!functions.empty(), "it holds no function");
  std::set<std::pair<std::string, std::string>> seen;
  for (Function& function : functions) {
    require(seen.emplace(function.domain, function.name).second, "it defines {} twice", function.name);
    in_context([&] { return fmt::format("function {}", function.name); }, [&] { check_definition(function); });
    definitions_.push_back({.function = std::move(function), .file = file});
  }
}

const OperatorLibraries::Definition* OperatorLibraries::definition_for(const Node& node) const {
  const Definition* best = nullptr;
  for (const Definition& definition : definitions_) {
    const int fit = affinity(definition.function, node);
    if (fit > 0 && (best == nullptr || best->file != definition.file || fit >= affinity(best->function, node))) {
      best = &definition;
    }
  }
  return best;
}

OperatorLibraries::Definition* OperatorLibraries::helper_for(const Node& call) {
  if (!is_plugin(call)) return nullptr;
  for (Definition& definition : definitions_ | std::views::reverse) {
    if (definition.function.name == call.op && definition.function.domain == call.domain) return &definition;
  }
  return nullptr;
}

void OperatorLibraries::expand_helpers(Model& instance) {
  constexpr size_t kMostCalls = 1 << 16;
  size_t calls = 0;
  bool found = true;
  for (size_t depth = 0; std::exchange(found, false); ++depth) {
    for (Node* node : instance.graph->all_nodes()) {
      Definition* helper = helper_for(*node);
      if (helper == nullptr) continue;
      const Function& function = helper->function;
      require(depth < definitions_.size() && ++calls < kMostCalls, "{} calls itself, or expands without end",
              function.name);
      require(function.opsets.version() == 0 || function.opsets.version() == instance.opset(),
              "it is for opset {}, but calls {}, which is for opset {}", instance.opset(), function.name,
              opset_of(function));
      in_context([&] { return fmt::format("the call of {}", function.name); },
                 [&] {
                   check_attributes(function, *node, nullptr);
                   inline_call(*node, function, instance.opsets);
                 });
      helper->used = found = true;
    }
  }
}

Model OperatorLibraries::instantiate(const Function& function, const Node& node, const Values& inputs) {
  Model instance{.opsets = function.opsets};
  instance.opsets.set("", opset_of(function));
  Graph& graph = *instance.graph;
  Values arguments;
  for (const Value* input : inputs) {
    Value* argument = arguments.emplace_back(input != nullptr ? graph.add_input("", input->type) : nullptr);
    if (input == nullptr) continue;
    argument->constant = input->constant;
    argument->elements = input->elements;
  }
  const Values results = expand_function(function, arguments, node.attributes, graph, nullptr);
  for (const Value* output : node.outputs()) {
    if (!output->is_used()) continue;
    require(output->index() < results.size() && results[output->index()] != nullptr,
            "the model uses output {} of the node, which the function doesn't give", output->index());
    graph.add_output(results[output->index()]);
  }
  expand_helpers(instance);
  erase_dead_code(graph);
  bind_stated_sizes(function, inputs, graph);
  infer_model(instance);
  for (const Node* inner : graph.all_nodes()) {
    in_context([&] { return inner->describe(); }, [&] { check_node(*inner, instance.opsets); });
  }
  return instance;
}

const OperatorLibraries::Definition& OperatorLibraries::use(const Node& node) {
  Definition& definition = definitions_[definition_for(node) - definitions_.data()];
  definition.used = true;
  return definition;
}

void OperatorLibraries::report() const {
  std::map<Path, Strings> used;
  for (const Definition& definition : definitions_) {
    Strings& names = used[definition.file];
    if (definition.used) names.push_back(definition.function.name);
  }
  for (const auto& [file, names] : used) {
    if (names.empty()) log::warning("No function of {} is named after an operator of this model", file.string());
    if (!names.empty()) log::info("Used {} from {}", quoted_list(names), file.string());
  }
}

}  // namespace netgraft
