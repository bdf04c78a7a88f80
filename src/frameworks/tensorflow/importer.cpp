#include "frameworks/tensorflow/importer.hpp"

#include "frameworks/tensorflow/schema.pb.h"
#include "lowering/refusal.hpp"
#include "support/error.hpp"

namespace netgraft::tensorflow {
namespace {

constexpr const char* kDomain = "tf";

std::string tensor_name(const proto::NodeDef& node, size_t output) { return fmt::format("{}:{}", node.name(), output); }

const Value* past_identities(const Value* value) {
  while (value->producer() != nullptr && value->producer()->op == "Identity" &&
         value->producer()->input(0) != nullptr) {
    value = value->producer()->input(0);
  }
  return value;
}

}  // namespace

Importer::Importer(Program& program, Variables& variables, Graph& graph)
    : program_(program), variables_(variables), graph_(graph) {}

Importer::FrameState& Importer::state_of(const Frame& frame) {
  FrameState& state = frames_[&frame];
  if (state.graph == nullptr) {
    state.graph = frame.caller != nullptr ? state_of(*frame.caller).graph : &graph_;
    state.nodes.resize(frame.body->nodes.size());
  }
  return state;
}

void Importer::feed(Endpoint tensor, const std::string& name, Type type) {
  signature_inputs_.push_back(graph_.add_input(name, std::move(type)));
  fed_.emplace(tensor, signature_inputs_.back());
}

Endpoint Importer::followed(Endpoint tensor) {
  constexpr int kLongestDetour = 1 << 20;
  for (int steps = 0; steps < kLongestDetour; ++steps) {
    const auto next = fed_.contains(tensor) ? std::nullopt : program_.step(tensor);
    if (!next) return tensor;
    tensor = *next;
  }
  fail("the graph has a cycle of function calls");
}

Value* Importer::imported_value(Endpoint tensor) {
  if (const auto found = fed_.find(tensor); found != fed_.end()) return found->second;
  if (tensor.node < 0) {
    const Values& arguments = state_of(*tensor.frame).arguments;
    require(~tensor.node < std::ssize(arguments), "node '{}' passes too few arguments", tensor.frame->call->name());
    return arguments[~tensor.node];
  }
  Imported& imported = state_of(tensor);
  while (imported.node != nullptr && std::ssize(imported.values) <= tensor.output) {
    Value* output = imported.values.emplace_back(imported.node->add_output());
    output->name = tensor_name(tensor.definition(), output->index());
    output->type = stated_type(tensor.definition(), static_cast<int>(output->index()));
  }
  require(tensor.output < std::ssize(imported.values), "node '{}' has no output {}", tensor.definition().name(),
          tensor.output);
  return imported.values[tensor.output];
}

Value* Importer::value_of(Endpoint tensor) {
  struct Visit {
    Endpoint node;
    std::vector<Endpoint> sources;
    size_t next = 0;
  };
  std::vector<Visit> path;
  const auto enter = [&](Endpoint at) {
    if (is_given(at) || std::exchange(state_of(at).entered, true)) return;
    Visit visit{at};
    const proto::NodeDef& node = at.definition();
    // Dataflow loops close through NextIteration. They are refused by that name, so they needn't be whole.
    const int count = node.op().ends_with("NextIteration") ? 0 : data_input_count(node);
    for (int i = 0; i < count; ++i) visit.sources.push_back(followed(program_.edge(*at.frame, node.input(i))));
    path.push_back(std::move(visit));
  };
  tensor = followed(tensor);
  for (enter(tensor); !path.empty();) {
    Visit& visit = path.back();
    if (visit.next < visit.sources.size()) {
      enter(visit.sources[visit.next++]);
      continue;
    }
    const proto::NodeDef& node = visit.node.definition();
    in_context([&] { return fmt::format("node '{}' ({}.{})", node.name(), kDomain, node.op()); },
               [&] {
                 Values inputs;
                 for (const Endpoint source : visit.sources) {
                   require(is_given(source) || state_of(source).done, "the graph has a cycle through it");
                   inputs.push_back(imported_value(source));
                 }
                 import(visit.node, inputs);
               });
    state_of(visit.node).done = true;
    path.pop_back();
  }
  return imported_value(tensor);
}

Node& Importer::add_node(Endpoint at, Values inputs) {
  const proto::NodeDef& definition = at.definition();
  Node& node = *state_of(*at.frame).graph->add_node(definition.op(), std::move(inputs), 0);
  node.domain = kDomain;
  node.name = definition.name();
  try {
    node.attributes = attributes_of(definition, program_.payloads());
  } catch (const Error& error) {
    refuse_later(node, error.what());
  }
  return *(state_of(at).node = &node);
}

void Importer::import(Endpoint at, const Values& inputs) {
  const proto::NodeDef& node = at.definition();
  const proto::AttrValue* content = node.op() == "Const" ? find_attribute(node, "value") : nullptr;
  Value* leaf = nullptr;
  if (content != nullptr && dtype_from(content->tensor().dtype()) != DType::Undefined) {
    leaf = state_of(*at.frame).graph->add_constant(tensor_from(content->tensor(), program_.payloads()),
                                                   tensor_name(node, 0));
  } else if (node.op() == "Placeholder" || node.op() == "PlaceholderV2") {
    leaf = import_placeholder(at);
  } else if (is_variable(node)) {
    leaf = import_variable(at);
  } else if (is_while(node)) {
    state_of(at).values = import_loop(at, inputs);
  } else if (is_if(node) && !inputs.empty()) {
    Node& branching = add_node(at, {inputs[0]});
    const Values arguments(inputs.begin() + 1, inputs.end());
    import_region(at, branching, "then_branch", arguments, 0);
    import_region(at, branching, "else_branch", arguments, 0);
  } else {
    add_node(at, inputs);
  }
  if (leaf != nullptr) state_of(at).values = {leaf};
}

Value* Importer::import_placeholder(Endpoint at) {
  const proto::NodeDef& node = at.definition();
  Type type = stated_type(node, 0);
  if (const proto::AttrValue* shape = find_attribute(node, "shape")) {
    // Until GraphDef version 22 an empty shape stood for any shape.
    const bool ambiguous =
        shape->shape().dim_size() == 0 && program_.producer_version() < 22 && node.op() == "Placeholder";
    if (!ambiguous && !shape->shape().unknown_rank()) type.shape = shape_from(shape->shape());
  }
  return placeholders_[at] = graph_.add_input(tensor_name(node, 0), type);
}

Value* Importer::import_variable(Endpoint at) {
  at.output = 0;
  const proto::NodeDef& node = at.definition();
  if (const auto tensor = variables_.value_of(at)) return graph_.add_constant(*tensor, tensor_name(node, 0));
  refuse_later(add_node(at, {}),
               "the variable has no saved value; convert a SavedModel or a frozen graph, or give it one with --set");
  return nullptr;
}

Graph& Importer::import_region(Endpoint at, Node& node, const std::string& attribute, const Values& captured,
                               size_t inputs) {
  Frame& frame = program_.region(at, attribute);
  Graph& region = node.add_region(attribute);
  for (size_t i = 0; i < inputs; ++i) region.add_input("", {});
  frames_[&frame] = {&region, inputs > 0 ? region.inputs() : captured, std::vector<Imported>(frame.body->nodes.size())};
  for (const Endpoint result : program_.results_of(frame)) region.add_output(value_of(result));
  return region;
}

/// TensorFlow passes weights and all else that a loop reads through its state. Captured instead, they stay constants.
Values Importer::import_loop(Endpoint at, const Values& inputs) {
  Node& loop = add_node(at, {});
  state_of(at).node = nullptr;
  Graph& condition = import_region(at, loop, "cond", {}, inputs.size());
  Graph& body = import_region(at, loop, "body", {}, inputs.size());
  require(body.outputs().size() == inputs.size(), "its body returns {} values for {}", body.outputs().size(),
          inputs.size());

  const Values next = body.outputs();
  body.clear_outputs();
  Values results = inputs;
  Values condition_state;
  Values body_state;
  std::vector<size_t> invariant;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (past_identities(next[i]) == body.inputs()[i]) {
      invariant.push_back(i);
      continue;
    }
    loop.set_input(loop.inputs().size(), inputs[i]);
    condition_state.push_back(condition.inputs()[i]);
    body_state.push_back(body.inputs()[i]);
    body.add_output(next[i]);
    results[i] = loop.add_output();
    results[i]->name = tensor_name(at.definition(), i);
  }
  for (const size_t i : invariant) {
    condition.inputs()[i]->replace_uses_with(inputs[i]);
    body.inputs()[i]->replace_uses_with(inputs[i]);
  }
  condition.retain_inputs(condition_state);
  body.retain_inputs(body_state);
  return results;
}

void Importer::finish(const std::vector<Endpoint>& outputs) {
  Values inputs = signature_inputs_;
  for (const auto& [at, placeholder] : placeholders_) inputs.push_back(placeholder);
  graph_.retain_inputs(inputs);

  for (const Endpoint write : program_.writes_behind(outputs)) {
    const Endpoint variable = program_.origin_of(write, 0);
    Imported& imported = state_of(variable);
    if (!is_variable(variable.definition()) || imported.values.empty() || !imported.values[0]->constant) continue;
    Node& state = *graph_.add_node(variable.definition().op(), {}, 1, graph_.first());
    state.domain = kDomain;
    state.name = variable.definition().name();
    refuse_later(state, fmt::format("node '{}' changes the variable while the model runs, and ONNX keeps no state; "
                                    "export the model with its state as an input and an output",
                                    write.definition().name()));
    state.output()->name = std::exchange(imported.values[0]->name, "");
    state.output()->type = imported.values[0]->type;
    std::exchange(imported.values[0], state.output())->replace_uses_with(state.output());
  }
}

}  // namespace netgraft::tensorflow
