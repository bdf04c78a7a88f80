#include "formats/tensorflow/read/importer.hpp"

#include <algorithm>
#include <unordered_set>

#include "formats/tensorflow/read/regions.hpp"
#include "formats/tensorflow/read/schema.pb.h"
#include "frontend/refusal.hpp"
#include "frontend/state.hpp"
#include "ir/sources.hpp"
#include "platform/error.hpp"

namespace netgraft::tensorflow {
namespace {

constexpr const char* kDomain = "tf";

std::string tensor_name(const proto::NodeDef& node, size_t output) { return fmt::format("{}:{}", node.name(), output); }

bool depends_on(Value* value, const Node& node) {
  bool found = false;
  walk_back(*value, [&](const Value& source) {
    found = found || source.producer() == &node;
    return !found;
  });
  return found;
}

const std::string& function_in(const proto::NodeDef& node, std::string_view attribute) {
  const proto::AttrValue* function = find_attribute(node, attribute);
  require(function != nullptr, "attribute '{}' is missing", attribute);
  return function->func().name();
}

}  // namespace

Importer::Importer(Program& program, Variables& variables, Startup& startup, Tables& tables, Graph& graph)
    : program_(program), variables_(variables), startup_(startup), tables_(tables), graph_(graph), scopes_(program) {}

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
  if (is_dequeue(tensor.definition())) return import_batch(tensor);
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

/// Empty unless each input comes from another side of one fork.
std::vector<int> Importer::inputs_by_side(Endpoint merge) {
  std::vector<int> inputs(data_input_count(merge.definition()), -1);
  const Scope* fork = nullptr;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Scope* scope = scopes_.of_tensor(program_.edge(*merge.frame, merge.definition().input(i)));
    if (scope == nullptr || scope->is_loop() || scope->side >= std::ssize(inputs)) return {};
    if (i == 0) fork = scope->fork;
    if (scope->fork != fork || inputs[scope->side] >= 0) return {};
    inputs[scope->side] = i;
  }
  return inputs;
}

std::vector<Endpoint> Importer::sources_of(Endpoint at) {
  const proto::NodeDef& node = at.definition();
  const auto source = [&](int input) { return program_.edge(*at.frame, node.input(input)); };
  std::vector<Endpoint> sources;
  if (const auto back = back_edge_of(program_, at)) {
    sources.push_back(source(1 - *back));
  } else if (is_dataflow(node, "Merge")) {
    for (const int input : inputs_by_side(at)) sources.push_back(source(input));
    if (!sources.empty()) sources.insert(sources.begin(), scopes_.of_tensor(sources[0])->predicate.value());
  } else if (is_variable(node)) {
    if (const auto assigned = startup_.assigned_to(at)) sources.push_back(*assigned);
  } else if (!is_dequeue(node)) {
    const bool overwrites = arithmetic_of_assignment(node) == "Identity" && assignments_.variable_at(at, 0);
    for (int i = overwrites ? 1 : 0; i < data_input_count(node); ++i) {
      const auto variable = assignments_.variable_at(at, i);
      sources.push_back(variable ? assignments_.value_seen_by(at, *variable) : source(i));
    }
  }
  for (Endpoint& tensor : sources) tensor = followed(tensor);
  return sources;
}

Value* Importer::value_of(Endpoint tensor) {
  std::vector<Endpoint> open_loops;
  Value* value = import_up_to(tensor, open_loops);
  while (!open_loops.empty()) {
    const Endpoint at = open_loops.back();
    open_loops.pop_back();
    const Scope* loop = scopes_.of_node(at);
    require(loop != nullptr && loop->is_loop() && loop->predicate, "the loop of node '{}' has no condition",
            at.definition().name());
    const Endpoint next = program_.edge(*at.frame, at.definition().input(back_edge_of(program_, at).value()));
    Node* merge = state_of(at).node;
    merge->set_input(1, import_up_to(next, open_loops));
    merge->set_input(2, import_up_to(*loop->predicate, open_loops));
    dataflow_.merges.push_back({merge, loop});
  }
  return value;
}

Value* Importer::import_up_to(Endpoint tensor, std::vector<Endpoint>& open_loops) {
  struct Visit {
    Endpoint node;
    std::vector<Endpoint> sources;
    size_t next = 0;
  };
  std::vector<Visit> path;
  const auto enter = [&](Endpoint at) {
    if (is_given(at) || state_of(at).entered) return;
    state_of(at).entered = true;
    path.push_back({at, sources_of(at)});
    if (back_edge_of(program_, at)) open_loops.push_back(at);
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
  if (const Scope* scope = scopes_.of_node(at)) dataflow_.scopes[&node] = scope;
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
    leaf = import_variable(at, inputs);
  } else if (is_while(node)) {
    state_of(at).values = import_loop(at, inputs);
  } else if ((is_if(node) || is_case(node)) && !inputs.empty()) {
    import_branching(at, inputs);
  } else if (is_dataflow(node, "Merge") && !back_edge_of(program_, at)) {
    import_merge(at, inputs);
  } else if (is_table(node)) {
    import_table(at);
  } else if (!arithmetic_of_assignment(node).empty() && assignments_.variable_at(at, 0)) {
    Node& assignment = add_node(at, inputs);
    assignment.op = arithmetic_of_assignment(node);
    assignment.attributes = {};
  } else if (!is_dequeue(node)) {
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

/// `assigned` holds what the init op gives it, if anything.
Value* Importer::import_variable(Endpoint at, const Values& assigned) {
  at.output = 0;
  const proto::NodeDef& node = at.definition();
  if (!assigned.empty()) {
    Node& initialized = add_node(at, assigned);
    initialized.op = "Identity";
    initialized.attributes = {};
    return nullptr;
  }
  if (const auto write = startup_.write_to(at)) {
    refuse_later(add_node(at, {}),
                 fmt::format("node '{}' changes the variable when the model is loaded, to a value that isn't known "
                             "when converting; give it one with --set, or export the model without that in its main_op",
                             write->definition().name()));
    return nullptr;
  }
  if (const auto tensor = variables_.value_of(at)) return graph_.add_constant(*tensor, tensor_name(node, 0));
  refuse_later(add_node(at, {}),
               "the variable has no saved value; convert a SavedModel or a frozen graph, or give it one with --set");
  return nullptr;
}

/// What a queue or an iterator hands out is an input of the model.
Value* Importer::import_batch(Endpoint tensor) {
  Value*& input = placeholders_[tensor];
  if (input != nullptr) return input;
  const proto::NodeDef& node = tensor.definition();
  const bool is_queue = node.op().starts_with("Queue");
  const proto::AttrValue* types = find_attribute(node, is_queue ? "component_types" : "output_types");
  const proto::AttrValue* shapes = is_queue ? find_attribute(program_.origin_of(tensor, 0).definition(), "shapes")
                                            : find_attribute(node, "output_shapes");
  require(types != nullptr && tensor.output < types->list().type_size(), "node '{}' has no output {}", node.name(),
          tensor.output);
  Type type{dtype_from(types->list().type(tensor.output))};
  if (shapes != nullptr && tensor.output < shapes->list().shape_size())
    type.shape = shape_from(shapes->list().shape(tensor.output));
  if (type.shape && is_queue && data_input_count(node) == 2) type.shape->insert(type.shape->begin(), Dim::unknown());
  return input = graph_.add_input(tensor_name(node, tensor.output), type);
}

/// The node reads its keys and values.
void Importer::import_table(Endpoint at) {
  Values content;
  std::string obstacle;
  constexpr int kLongestChain = 100;
  ++open_tables_;
  try {
    require(open_tables_ <= kLongestChain, "more than {} tables are filled from one another", kLongestChain);
    const auto filler = tables_.filler_of(at);
    require(filler.has_value(), "nothing in the file fills the table; convert the SavedModel, not a frozen graph");
    if (const auto columns = tables_.read_file(*filler, at.definition())) {
      content = {graph_.add_constant(columns->first), graph_.add_constant(columns->second)};
    } else {
      content = {value_of(program_.origin_of(*filler, 1)), value_of(program_.origin_of(*filler, 2))};
    }
  } catch (const Error& error) {
    obstacle = error.what();
  }
  --open_tables_;
  Node& table = add_node(at, content);
  if (!obstacle.empty()) refuse_later(table, obstacle);
}

Graph& Importer::import_region(Endpoint at, Graph& region, const std::string& function, const Values& arguments) {
  Frame& frame = program_.region(at, function);
  frames_[&frame] = {&region, arguments, std::vector<Imported>(frame.body->nodes.size())};
  for (const Endpoint result : program_.results_of(frame)) region.add_output(value_of(result));
  return region;
}

/// The branches capture their arguments.
void Importer::import_branching(Endpoint at, const Values& inputs) {
  Node& branching = add_node(at, {inputs[0]});
  const Values arguments(inputs.begin() + 1, inputs.end());
  if (is_if(at.definition())) {
    for (const char* name : {"then_branch", "else_branch"})
      import_region(at, branching.add_region(name), function_in(at.definition(), name), arguments);
  } else if (const proto::AttrValue* branches = find_attribute(at.definition(), "branches")) {
    for (const auto& function : branches->list().func()) {
      Graph& region = branching.add_region(fmt::format("branch{}", branching.regions().size()));
      import_region(at, region, function.name(), arguments);
    }
  }
  require(!branching.regions().empty(), "it has no branches");
  const size_t count = branching.regions()[0].graph->outputs().size();
  for (const Region& region : branching.regions())
    require(region.graph->outputs().size() == count, "its branches differ in their number of results");
  if (count > 0) imported_value({at.frame, at.node, static_cast<int>(count) - 1});
  state_of(at).node = nullptr;
}

void Importer::import_merge(Endpoint at, const Values& inputs) {
  Node& merge = add_node(at, inputs);
  const std::vector<int> order = inputs_by_side(at);
  if (order.empty()) return;
  merge.attributes.set({"inputs", Ints(order.begin(), order.end())});
  dataflow_.merges.push_back({&merge, scopes_.of_tensor(program_.edge(*at.frame, at.definition().input(0)))->fork});
}

Values Importer::import_loop(Endpoint at, const Values& inputs) {
  Node& loop = add_node(at, inputs);
  state_of(at).node = nullptr;
  for (const char* name : {"cond", "body"}) {
    Graph& region = loop.add_region(name);
    for (size_t i = 0; i < inputs.size(); ++i) region.add_input("", {});
    import_region(at, region, function_in(at.definition(), name), region.inputs());
  }
  require(loop.region("cond").outputs().size() == 1, "its condition doesn't have one result");
  const size_t count = loop.region("body").outputs().size();
  require(count == inputs.size(), "its body returns {} values for {}", count, inputs.size());
  for (size_t i = 0; i < count; ++i) loop.add_output()->name = tensor_name(at.definition(), i);
  return capture_invariants(loop);
}

/// Puts a node that refuses between the variable's saved value and its readers.
void Importer::mark_written(Endpoint write) {
  const Endpoint variable = program_.origin_of(write, 0);
  Imported& imported = state_of(variable);
  if (!is_variable(variable.definition()) || imported.values.empty()) return;
  const auto guard = scopes_.guard_of(write);
  Value* saved = imported.values[0];
  Node& state = *graph_.add_node(variable.definition().op(), {}, 1, graph_.first());
  state.domain = kDomain;
  state.name = variable.definition().name();
  refuse_later(
      state,
      fmt::format(
          "node '{}' changes the variable while the model runs, under a condition, in part or in no fixed order; {}"
          "export the model with its state as an input and an output",
          write.definition().name(), guard ? "if that is for training, turn it off with --set, and otherwise " : ""));
  state.output()->name = std::exchange(saved->name, "");
  state.output()->type = saved->type;
  saved->replace_uses_with(imported.values[0] = state.output());
  Value* predicate = guard ? value_of(guard->predicate) : nullptr;
  // A predicate that reads the variable would close a cycle. It isn't constant either.
  if (!guard || depends_on(predicate, state)) return;
  state.set_inputs({saved, predicate});
  state.attributes.set({kWrittenIf, guard->side});
}

void Importer::plan(const std::vector<Endpoint>& outputs) {
  writes_ = program_.nodes_behind(outputs, writes_variable);
  assignments_ = Assignments(program_, scopes_, writes_);
}

/// Only what the outputs depend on is state. Returns the new inputs.
Values Importer::publish_state() {
  std::vector<std::pair<Endpoint, Value*>> updates;
  // The next value of one variable may need another.
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (const Endpoint write : writes_) {
      const Endpoint variable = program_.origin_of(write, 0);
      const bool is_new = !std::ranges::contains(updates | std::views::keys, variable);
      if (!is_new || !assignments_.is_in_order(variable) || state_of(variable).values.empty()) continue;
      updates.emplace_back(variable, value_of(assignments_.last_of(variable)));
      has_grown = true;
    }
  }
  Values inputs;
  std::vector<State> states;
  for (const auto& [variable, next] : updates) {
    states.push_back({variable.definition().name(), next_state_name(variable.definition().name())});
    graph_.add_output(next, {.name = states.back().output});
  }
  for (size_t i = 0; i < updates.size(); ++i) {
    const proto::NodeDef& variable = updates[i].first.definition();
    Value*& saved = state_of(updates[i].first).values[0];
    require(saved->constant.has_value(), "the variable '{}' is state, and has no saved value", variable.name());
    states[i].saved = saved;
    inputs.push_back(graph_.add_input(states[i].input, Type::of(*saved->constant)));
    saved->name.clear();
    saved->replace_uses_with(inputs.back());
    saved = inputs.back();
  }
  announce_state(states);
  return inputs;
}

void Importer::finish(bool freezes_state) {
  const Values states = freezes_state ? Values() : publish_state();
  for (const Endpoint write : writes_) {
    if (!assignments_.is_in_order(program_.origin_of(write, 0))) mark_written(write);
  }
  if (!writes_.empty() || !dataflow_.merges.empty()) nest(std::move(dataflow_), graph_);

  Values inputs = signature_inputs_;
  for (const auto& [at, placeholder] : placeholders_) inputs.push_back(placeholder);
  inputs.insert(inputs.end(), states.begin(), states.end());
  graph_.retain_inputs(inputs);
}

}  // namespace netgraft::tensorflow
