#include "pipeline/translate.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/infer.hpp"
#include "analysis/operands.hpp"
#include "frameworks/keras/keras.hpp"
#include "frameworks/tensorflow/tensorflow.hpp"
#include "lowering/lowering.hpp"
#include "lowering/refusal.hpp"
#include "onnx/extras.hpp"
#include "passes/opset.hpp"
#include "support/log.hpp"
#include "surgery/shape_repair.hpp"
#include "surgery/shapes.hpp"

namespace netgraft {
namespace {

using Types = std::vector<Type>;

Model prepare_onnx(Source source, const ConvertOptions& options, UserOperators& user) {
  Model model = std::move(source.model);
  const Types wanted = input_types(*model.graph);
  if (options.optimize) forget_size_labels(*model.graph);
  if (source.stated_inputs.empty() || source.stated_inputs == wanted) {
    const StoredTypes stored(*model.graph);
    infer_model(model);
    // Nothing may rely on what the file merely claims, but where nothing is rewritten it is worth keeping.
    if (!options.optimize && !options.opset && !options.first_opset && !options.precision)
      stored.fill_gaps(*model.graph);
    user.apply_to(model);
    return model;
  }
  Types stated = wanted;
  for (auto [type, original] : std::views::zip(stated, source.stated_inputs)) type.shape = original.shape;
  set_input_types(*model.graph, stated);
  try {
    infer_model(model);
  } catch (const Error& error) {
    // The new shapes may be just what mends it.
    log::warning("The model doesn't fit the input shapes that it states, so no constant is repaired: {}", error.what());
    set_input_types(*model.graph, wanted);
    forget_shapes(*model.graph);
    infer_model(model);
  }
  user.apply_to(model);
  change_input_types(model, wanted, options.batch_size.has_value());
  return model;
}

/// Layers don't mention the batch size, but graphs that were traced at one size hold it in their constants.
bool bakes_sizes(const Source& source) { return source.format() == "tensorflow" || source.format() == "paddle"; }

/// A reshape that gives the old batch size to a new batch lays the samples end to end.
void refuse_baked_reshapes(const Model& model, const BatchChange& batch, const Error& obstacle) {
  for (const Node* node : model.graph->all_nodes()) {
    if (!node->is("Reshape") || !node->input(0)->has_rank() || node->input(0)->rank() == 0) continue;
    const auto target = constant_ints(node->input(1));
    if (node->input(0)->dim(0) != batch.size || !target || target->empty() || target->front() != batch.old_size)
      continue;
    fail("{}: it holds the old batch size, and can't be repaired: {}", node->describe(), obstacle.what());
  }
}

Model lower_source(const Source& source, int target_opset, UserOperators& user) {
  try {
    return lower(*source.model.graph, source.frontend->operators(), target_opset, &user);
  } catch (const UnsupportedOperators& error) {
    const bool is_compiled = std::ranges::contains(error.operators, "XlaCallModule", &UnsupportedOperator::op);
    if (source.format() != "keras" && !is_compiled) throw;
    throw UnsupportedOperators(
        fmt::format("{}\n\n  Or {}.", error.what(), is_compiled ? tensorflow::kHowToAvoidXla : keras::kHowToExport),
        error.operators);
  }
}

Model translate(Source source, const ConvertOptions& options, UserOperators& user) {
  Graph& graph = *source.model.graph;
  raise_refusals(graph);
  if (!options.freeze_state) refuse_state(graph);
  const auto lowered = [&] {
    Model model = lower_source(source, options.target_opset(), user);
    model.metadata = source.model.metadata;
    return model;
  };
  const Types wanted = input_types(graph);
  const auto batch = bakes_sizes(source) ? find_batch_change(source.stated_inputs, wanted) : std::nullopt;
  const auto contradicts = [](const auto& pair) {
    const auto& [stated, given] = pair;
    return stated.shape && given.shape &&
           std::ranges::any_of(std::views::zip(*stated.shape, *given.shape), [](const auto& sizes) {
             return std::get<0>(sizes).is_constant() && std::get<0>(sizes) != std::get<1>(sizes);
           });
  };
  // What the file says of the results of kept operators held for the old sizes.
  if (user.keep_unsupported && std::ranges::any_of(std::views::zip(source.stated_inputs, wanted), contradicts))
    forget_shapes(graph);
  if (!batch) return lowered();

  // Translators build on the sizes that they see. So they get the new ones, but for the batch, which can be proved.
  set_input_types(graph, batch->types_with_old_size);
  Model model = lowered();
  try {
    change_input_types(model, wanted, true);
    return model;
  } catch (const Error& obstacle) {
    set_input_types(graph, wanted);
    model =
        in_context([&] { return fmt::format("{}\n  Nor does the graph fit as it stands", obstacle.what()); }, lowered);
    refuse_baked_reshapes(model, *batch, obstacle);
    log::warning("The graph is converted as it stands, and samples may affect one another: {}", obstacle.what());
    return model;
  }
}

}  // namespace

UserOperators load_user_operators(const ConvertOptions& options) {
  UserOperators user(options.op_libraries, move_to_opset, options.translators);
  user.keep_unsupported = options.keep_unsupported;
  return user;
}

Model to_inferred_onnx(Source source, const ConvertOptions& options) {
  if (source.obstacle) std::rethrow_exception(source.obstacle);
  const bool from_onnx = source.frontend == nullptr;
  Model model;
  if (source.program) {
    model = std::move(source.model);
  } else {
    UserOperators user = load_user_operators(options);
    model = (from_onnx ? prepare_onnx : translate)(std::move(source), options, user);
    user.report();
  }
  if (!from_onnx) {
    model.producer_name = "netgraft";
    model.producer_version = NETGRAFT_VERSION;
  }
  return model;
}

}  // namespace netgraft
