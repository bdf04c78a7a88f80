#include <algorithm>

#include "api/access.hpp"
#include "frameworks/paddle/writer/writer.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "passes/listed_weights.hpp"
#include "pipeline/convert.hpp"
#include "support/output_transaction.hpp"
#include "surgery/shapes.hpp"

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

void save_in_transaction(const std::vector<InputFile>& inputs, const Path& output, const SaveOptions& options,
                         const std::function<void()>& write) {
  guarded([&] {
    OutputTransaction transaction;
    if (options.overwrite) transaction.allow_overwriting();
    for (const InputFile& input : inputs) transaction.add_input(input);
    transaction.add_output({output, "the result", PlannedOutput::Kind::Result});
    transaction.check();
    write();
    transaction.commit();
  });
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
    note_model_folder(path);
    for (const Path& library : options.op_libraries) note_input({library, InputFile::Kind::Option});
    auto state = std::make_unique<State>();
    ConvertOptions conversion{.load = {.request = {.path = path, .weights = options.weights}, .format = options.format},
                              .inputs = options.inputs,
                              .outputs = options.outputs,
                              .op_libraries = options.op_libraries,
                              .opset = options.opset,
                              .optimize = options.optimize};
    conversion.kept_constants.all = options.keep_constants;
    for (const std::string& spec : options.input_shapes) conversion.input_shapes.push_back(parse_shape_spec(spec));
    for (const auto& [op, translator] : options.translators) conversion.translators.push_back(adapted(op, translator));
    state->model = convert_file(conversion);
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
  guarded([&] { state_->model = convert({brought_up_to_date(state_->model)}, {}); });
}

void Model::save(const Path& file, const SaveOptions& options) const {
  save_in_transaction(state_->inputs, file, options, [&] { write_onnx(brought_up_to_date(state_->model), file); });
}

void Model::save_paddle(const Path& folder, const SaveOptions& options) const {
  save_in_transaction(state_->inputs, folder, options, [&] {
    netgraft::Model model = brought_up_to_date(state_->model);
    freeze_listed_weights(*model.graph);
    model = convert({std::move(model)}, {.opset = kLoweringOpset, .needs_ranks = true});
    paddle::lower(model);
    paddle::write(model, folder, {});
  });
}

std::string version() { return NETGRAFT_VERSION; }

}  // namespace netgraft::api
