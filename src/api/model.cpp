#include <algorithm>

#include "api/access.hpp"
#include "driver/convert.hpp"
#include "driver/files.hpp"
#include "driver/format_options.hpp"
#include "driver/registry.hpp"
#include "driver/source_options.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "platform/output_transaction.hpp"
#include "surgery/shapes.hpp"
#include "workers/inputs/input_options.hpp"

namespace netgraft::api {

struct Model::State {
  netgraft::Model model;
  std::vector<InputFile> inputs;
};

namespace {

UserTranslator adapted(const std::string& op, const Translator& translator) {
  return {op, [&translator](const netgraft::Node& node, const Values& inputs, netgraft::Builder& b, UserOperators&) {
            Builder builder = Access::wrap(b);
            try {
              return Access::unwrap(
                  translator({node.op, node.name, Access::wrap(inputs), Access::wrap(node.attributes)}, builder));
            } catch (const Error& error) {
              // As this type it gains the node's name on the way out.
              fail("{}", error.what());
            }
          }};
}

/// An edit may have changed the types of all that follows it.
netgraft::Model brought_up_to_date(const netgraft::Model& edited) {
  netgraft::Model model = copy_model(edited);
  erase_dead_code(*model.graph);
  infer_shapes_afresh(model);
  return model;
}

Pipeline pipeline_for(const Path& path, const LoadOptions& options) {
  Pipeline pipeline{.source = {.format = options.format,
                               .edits = {.inputs = options.inputs,
                                         .outputs = options.outputs,
                                         .kept_constants = {.all = options.keep_constants}}},
                    .graph = {.opset = options.opset, .optimize = options.optimize}};
  for (const auto& [op, translator] : options.translators)
    pipeline.source.operators.translators.push_back(adapted(op, translator));
  OptionTable table;
  add_options(table, pipeline.graph);
  add_input_options(table, pipeline.data);
  add_op_library_options(table, pipeline.source.operators);
  add_interface_options(table, pipeline.source.edits);
  add_source_options(table, pipeline.source);
  table.set("MODEL", path);
  if (!options.weights.empty()) table.set("--weights", options.weights);
  for (const std::string& spec : options.input_shapes) table.set("--input-shapes", spec);
  for (const Path& library : options.op_libraries) table.set("--op-library", library);
  set_options(table, options.options);
  require_consistent(pipeline.graph, pipeline.needs);
  // The model is saved later, so all of these are inputs.
  note_named_inputs(table);
  plan_named_files(table);
  return pipeline;
}

std::optional<size_t> output_named(const Graph& graph, const std::string& name) {
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (graph.output_info(i).name == name) return i;
  }
  return std::nullopt;
}

}  // namespace

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Model Model::load(const Path& path, const LoadOptions& options) {
  return guarded([&] {
    const OutputTransaction reading;
    const Pipeline pipeline = pipeline_for(path, options);
    auto state = std::make_unique<State>();
    naming_model(path, [&] { state->model = pipeline.run().model; });
    commit_outputs();
    state->inputs = reading.inputs();
    return Model(std::move(state));
  });
}

int Model::opset() const { return state_->model.opset(); }

std::vector<Value> Model::inputs() const { return Access::wrap(required_inputs(*state_->model.graph)); }

std::vector<std::pair<std::string, Value>> Model::outputs() const {
  const Graph& graph = *state_->model.graph;
  std::vector<std::pair<std::string, Value>> named;
  for (netgraft::Value* output : graph.outputs())
    named.emplace_back(graph.output_info(named.size()).name, Access::wrap(output));
  return named;
}

std::vector<Node> Model::nodes() const {
  std::vector<Node> handles;
  for (netgraft::Node* node : state_->model.graph->nodes()) handles.push_back(Access::wrap(node));
  return handles;
}

Builder Model::after(Node node) {
  return Access::wrap(netgraft::Builder(*state_->model.graph, opset(), Access::unwrap(node).next()));
}

Builder Model::at_end() { return Access::wrap(netgraft::Builder(*state_->model.graph, opset())); }

void Model::replace(Value old_value, Value new_value) {
  Graph& graph = *state_->model.graph;
  netgraft::Value& replacement = Access::unwrap(new_value);
  const auto stands_after = [&](const netgraft::Node* user) {
    while (&user->graph() != &graph) user = user->graph().parent();
    if (user->is_return() || replacement.producer() == nullptr) return true;
    // Both ways at once, so that the search is as short as the distance.
    const netgraft::Node* later = replacement.producer()->next();
    const netgraft::Node* earlier = replacement.producer();
    while (later != user && earlier != user && later != nullptr && earlier != nullptr) {
      later = later->next();
      earlier = earlier->previous();
    }
    return later == user || (earlier == nullptr && later != nullptr);
  };
  const auto uses = Access::unwrap(old_value).uses();
  for (const Use& use : std::vector(uses.begin(), uses.end())) {
    if (!stands_after(use.user)) continue;
    use.user->set_input(use.index, &replacement);
    if (use.user->is_return()) use.user->graph().output_info(use.index).declared = replacement.type;
  }
}

void Model::add_output(const std::string& name, Value value) {
  Graph& graph = *state_->model.graph;
  if (name.empty() || output_named(graph, name)) throw Error(fmt::format("an output can't be named '{}'", name));
  graph.add_output(&Access::unwrap(value), {.name = name});
}

void Model::remove_output(const std::string& name) {
  const auto index = output_named(*state_->model.graph, name);
  if (!index) throw Error(fmt::format("there is no output '{}'", name));
  state_->model.graph->erase_output(*index);
}

void Model::rename(const std::string& old_name, const std::string& new_name) {
  guarded([&] { rename_interface(*state_->model.graph, {{old_name, new_name}}); });
}

void Model::simplify() {
  guarded([&] { state_->model = Pipeline().convert(source_of(brought_up_to_date(state_->model))).model; });
}

void Model::save(const Path& file, const SaveOptions& options) const {
  guarded([&] {
    OutputTransaction transaction;
    if (options.overwrite) transaction.allow_overwriting();
    for (const InputFile& input : state_->inputs) transaction.add_input(input);
    const Target& target = options.format.empty() ? native_target() : target_named(options.format);
    // Other targets need what only the simplifier knows, such as shapes that are constant.
    ConvertRequest request{.graph = {.optimize = &target != &native_target()}, .target = std::string(target.name)};
    OptionTable table;
    add_output_option(table, "The file", store_in(request.output));
    add_target_options(table, request.target_options);
    add_input_options(table, request.data);
    table.set("--output", file);
    set_options(table, options.options);
    plan_named_files(table);
    netgraft::convert(request, source_of(brought_up_to_date(state_->model)));
  });
}

std::string version() { return NETGRAFT_VERSION; }

}  // namespace netgraft::api
