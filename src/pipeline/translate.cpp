#include "pipeline/translate.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/infer.hpp"
#include "frameworks/keras/keras.hpp"
#include "frameworks/tensorflow/tensorflow.hpp"
#include "lowering/lowering.hpp"
#include "lowering/refusal.hpp"
#include "onnx/extras.hpp"
#include "passes/opset.hpp"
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
  const Resizing resizing = resizing_of(source, wanted, options);
  // Operator libraries build on shapes, and only the stated ones are known to fit the model.
  if (!options.op_libraries.empty() || !options.translators.empty()) {
    if (!options.kept_constants.all && resizing.changes_fixed_sizes()) {
      Types stated = wanted;
      for (auto [type, original] : std::views::zip(stated, source.stated_inputs)) type.shape = original.shape;
      set_input_types(*model.graph, stated);
    } else {
      forget_sizes(*model.graph);
    }
    infer_model(model);
  }
  user.apply_to(model);
  resize_onnx(model, resizing);
  return model;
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
  const Resizing resizing = resizing_of(source, input_types(graph), options);
  const auto lower_at = [&](const Types& inputs) {
    set_input_types(graph, inputs);
    // What the file says of the results of kept operators holds for the sizes that it states.
    if (user.keep_unsupported && Resizing{.stated = source.stated_inputs, .wanted = inputs}.changes_fixed_sizes())
      forget_shapes(graph);
    return lower_source(source, options.target_opset(), user);
  };
  Model model = lower_resized(lower_at, resizing);
  model.metadata = source.model.metadata;
  return model;
}

}  // namespace

UserOperators load_user_operators(const ConvertOptions& options) {
  UserOperators user(options.op_libraries, move_to_opset, options.translators);
  user.keep_unsupported = options.keep_unsupported;
  return user;
}

Resizing resizing_of(const Source& source, const std::vector<Type>& wanted, const ConvertOptions& options) {
  const bool is_list_of_layers = source.format() == "keras" || source.format() == "caffe";
  return {.stated = source.stated_inputs,
          .wanted = wanted,
          .is_specialised = source.program ? source.program->is_specialised() : !is_list_of_layers,
          .runs_at_any_size = source.format() == "caffe",
          .axis_0_is_batch = options.batch_size.has_value(),
          .kept = options.kept_constants};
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
