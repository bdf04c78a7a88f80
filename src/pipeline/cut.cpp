// Gives a model the interface that the user asked for.
#include <algorithm>
#include <cctype>
#include <ranges>

#include "analysis/infer.hpp"
#include "ir/edit.hpp"
#include "lowering/lowering.hpp"
#include "lowering/refusal.hpp"
#include "passes/listed_weights.hpp"
#include "pipeline/evaluate.hpp"
#include "pipeline/translate.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "surgery/image_layout.hpp"
#include "surgery/shape_repair.hpp"

namespace netgraft {
namespace {

/// Translates just what leads to `wanted`. That may well fail, since unsupported operators are a reason to cut.
std::optional<Model> try_lowering(const Source& source, const Values& wanted, const ConvertOptions& options) {
  Graph upstream;
  ValueMap map;
  clone_graph(*source.model.graph, upstream, map);
  upstream.clear_outputs();
  for (const Value* value : wanted) upstream.add_output(map.at(value));
  erase_dead_code(upstream);
  if (source.frontend->settle != nullptr) source.frontend->settle(upstream);
  try {
    raise_refusals(upstream);
    UserOperators user = load_user_operators(options);
    user.keep_unsupported = false;
    return lower(upstream, source.frontend->operators(), kLoweringOpset, &user);
  } catch (const Error& error) {
    log::verbose("What leads to {} can't be translated yet: {}", quoted_list(names_of(wanted)), error.what());
    return std::nullopt;
  }
}

/// A framework's operators say nothing here, so a shape that leaves doubt costs a trial translation.
std::optional<ImageLayout> image_layout(const Source& source, const Value& input, const ConvertOptions& options) {
  if (source.frontend == nullptr) return layout_of_input(input);
  if (const auto layout = layout_of_picture(input.shape())) return layout;
  if (source.program) return ImageLayout::ChannelsFirst;
  const auto trial = try_lowering(source, source.model.graph->outputs(), options);
  if (!trial) return layout_of_input(input);
  const auto twin = std::ranges::find(trial->graph->inputs(), input.name, &Value::name);
  return layout_of_input(twin == trial->graph->inputs().end() ? input : **twin);
}

void set_input_size(const Source& source, Dim size, const ConvertOptions& options) {
  std::vector<std::pair<Value*, ImageLayout>> images;
  for (Value* input : required_inputs(*source.model.graph)) {
    if (!input->has_rank() || input->rank() != 4) continue;
    const auto layout = image_layout(source, *input, options);
    require(layout.has_value(),
            "it is not clear whether the input '{}' of shape {} is NHWC or NCHW; use --input-shapes", input->name,
            to_string(input->shape()));
    images.emplace_back(input, *layout);
  }
  require(!images.empty(), "no input is a batch of images, of rank 4; use --input-shapes");
  for (const auto& [input, layout] : images) {
    std::fill_n(input->type.shape->begin() + (layout == ImageLayout::ChannelsLast ? 1 : 2), 2, size);
  }
}

/// Works out the types of the inner tensors that are about to be replaced.
void infer_cut_points(Source& source, const Strings& names, const ConvertOptions& options) {
  const TensorNames tensors(*source.model.graph);
  bool inferred = false;
  for (const std::string& name : names) {
    Value& value = *tensors.find(name);
    if (value.producer() == nullptr) continue;
    if (source.frontend == nullptr) {
      if (!std::exchange(inferred, true)) infer_model(source.model);
    } else if (const auto upstream = try_lowering(source, {&value}, options)) {
      value.type.refine(upstream->graph->outputs()[0]->type);
    }
    if (!value.has_rank()) continue;
    for (Dim& size : *value.type.shape) {
      // An expression would speak of inputs that are gone.
      if (!size.is_constant() && size != Dim::named(size.to_string())) size = Dim::unknown();
    }
  }
}

/// An input goes with the branch that the user has turned off.
void settle(Source& source, bool is_pinned) {
  Graph& graph = *source.model.graph;
  Values kept = graph.inputs();
  const Values read = kept | std::views::filter(&Value::is_used) | std::ranges::to<Values>();
  source.frontend->settle(graph);
  if (is_pinned) std::erase_if(kept, [&](Value* x) { return !x->is_used() && std::ranges::contains(read, x); });
  graph.retain_inputs(kept);
}

/// Whether a node that reads the value works in float32, going by its weights or by the type that it states.
bool is_read_as_float(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    if (use.index != 0) return false;
    const auto is_float32 = [](const Value* other) { return other != nullptr && other->dtype() == DType::Float32; };
    const Node& node = *use.user;
    const bool casts = node.op == "Cast" || node.op.ends_with("cast");
    return std::ranges::any_of(node.inputs(), is_float32) ||
           (!casts && std::ranges::any_of(node.outputs(), is_float32));
  });
}

void require_input_types(const Source& source, const Strings& cut_points) {
  for (Value* input : source.model.graph->inputs()) {
    if (input->type.is_known()) continue;
    require(!cut_points.empty(), "the input '{}' has a type that ONNX lacks; cut it off with --inputs", input->name);
    require(source.format() == "caffe" || is_read_as_float(*input),
            "the type of '{}' is unknown; give it as --inputs NAME:[...]:TYPE", input->name);
    input->type.dtype = DType::Float32;
  }
}

/// Names let the result say which of its outputs' sizes follow which of its inputs'.
void name_open_sizes(Graph& graph) {
  const auto batched =
      std::ranges::count_if(graph.inputs(), [](const Value* x) { return x->has_rank() && x->rank() > 0; });
  std::unordered_map<std::string, int> uses;
  for (Value* input : graph.inputs()) {
    if (!input->has_rank()) continue;
    std::string stem(without_port(input->name));
    std::ranges::replace_if(stem, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    if (const int earlier = uses[stem]++; earlier > 0) stem += fmt::format("__{}", earlier);
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      Dim& size = (*input->type.shape)[axis];
      if (!size.is_named())
        size = Dim::named(axis == 0 && batched == 1 ? "batch" : fmt::format("{}_dim{}", stem, axis));
    }
  }
}

}  // namespace

Source load_and_cut(const ConvertOptions& options) {
  Strings cut_points = options.inputs;
  for (const auto& [name, literal] : options.pinned) cut_points.push_back(name);
  LoadOptions load_options = options.load;
  load_options.request.outputs = options.outputs;
  load_options.request.also_named = cut_points;
  for (const UserTranslator& translator : options.translators) {
    if (translator.reads_slots) load_options.request.slotted_operators.push_back(translator.op);
  }
  for (const TensorSpec& spec : options.input_shapes) {
    if (spec.name.empty()) ++load_options.request.positional_shapes;
    if (!spec.name.empty()) load_options.request.shaped.push_back(spec.name);
  }
  Source source = load(load_options);
  Graph& graph = *source.model.graph;
  const auto set_sizes = [&] {
    if (options.batch_size) set_batch_size(graph, *options.batch_size);
    if (options.input_size) set_input_size(source, *options.input_size, options);
  };
  if (source.program) {
    evaluate_program(source, options, [&] {
      set_sizes();
      name_open_sizes(graph);
    });
    return source;
  }

  if (!cut_points.empty()) infer_cut_points(source, cut_points, options);
  if (!options.outputs.empty()) choose_outputs(graph, options.outputs);
  for (const auto& [name, literal] : options.pinned) pin_tensor(graph, name, literal);
  if (!options.inputs.empty() || !options.outputs.empty()) choose_inputs(graph, options.inputs);
  if (options.freeze_weights) freeze_listed_weights(graph);
  if (source.frontend != nullptr && source.frontend->settle != nullptr) settle(source, !options.pinned.empty());

  source.stated_inputs = input_types(graph);
  set_input_shapes(graph, options.input_shapes);
  set_sizes();
  require_input_types(source, cut_points);
  rename_interface(graph, options.renames);
  if (source.frontend != nullptr) {
    erase_dead_code(graph);
    name_open_sizes(graph);
  }
  return source;
}

}  // namespace netgraft
