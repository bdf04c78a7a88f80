#include "pipeline/convert.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/claims.hpp"
#include "analysis/infer.hpp"
#include "analysis/open_branches.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "lowering/lowering.hpp"
#include "onnx/schema.hpp"
#include "onnx/sparse.hpp"
#include "passes/centring.hpp"
#include "passes/known_ranks.hpp"
#include "passes/listed_weights.hpp"
#include "passes/opset.hpp"
#include "passes/small_sigmoids.hpp"
#include "passes/widen.hpp"
#include "pipeline/translate.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "surgery/image_layout.hpp"

namespace netgraft {
namespace {

void advise_on_what_is_left(const Graph& graph) {
  warn_of_open_branches(graph);
  if (const size_t count = listed_weight_count(graph)) {
    log::info("{} weights are also inputs, so they were not folded or fused; --freeze-weights allows that", count);
  }
}

bool lacks_rank(const Type& type) { return type.is_tensor() && type.is_known() && !type.shape; }

/// Checkers and runtimes infer shapes from what the inputs declare, so all that follows must hold for scalars too.
void require_fit_for_scalars(const Model& model) {
  Model trial = copy_model(model);
  for (Value* input : trial.graph->inputs()) {
    if (lacks_rank(input->type)) input->type.shape = Shape();
  }
  infer_model(trial);
  for (const auto& [node, twin] : std::views::zip(model.graph->all_nodes(), trial.graph->all_nodes())) {
    if (node->input(0) == nullptr || !lacks_rank(node->input(0)->type) || !node->regions().empty()) continue;
    require(!node->is("Shape") && !node->is("Size"), "{} needs it", node->describe());
    try {
      infer_with_schema(*twin, model.opset());
    } catch (const Error&) {
      fail("{} needs it", node->describe());
    }
  }
  for (size_t i = 0; i < model.graph->outputs().size(); ++i) {
    const Value& output = *trial.graph->outputs()[i];
    require(!lacks_rank(model.graph->output_info(i).declared) || !output.has_rank() || output.rank() == 0,
            "that of the output '{}' depends on it", model.graph->output_info(i).name);
  }
}

/// ONNX insists on a shape for every input and output. An empty one is the only one that ONNX Runtime doesn't enforce.
void declare_unknown_ranks(Model& model) {
  Graph& graph = *model.graph;
  Values unranked = graph.inputs();
  std::erase_if(unranked, [](const Value* input) { return !lacks_rank(input->type); });
  if (!unranked.empty()) {
    try {
      require_fit_for_scalars(model);
    } catch (const Error& error) {
      fail("the rank of the input '{}' is unknown; give its shape with --input-shapes. It can't be left open: {}",
           unranked[0]->name, error.what());
    }
  }
  for (Value* input : unranked) {
    log::warning("The rank of the input '{}' is unknown, so it is declared a scalar; --input-shapes gives it a shape",
                 input->name);
    input->type.shape = Shape();
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    GraphOutput& output = graph.output_info(i);
    if (!lacks_rank(output.declared)) continue;
    log::warning("The rank of the output '{}' is unknown, so it is declared a scalar", output.name);
    output.declared.shape = Shape();
  }
}

void turn_images(Model& model, const ConvertOptions& options) {
  Strings names = options.channels_first ? make_interface_channels_first(model) : Strings();
  for (std::string name : options.turned) {
    const auto renamed = std::ranges::find_if(options.renames, [&](const auto& rename) {
      return goes_by(rename.first, name) || goes_by(name, rename.first);
    });
    if (renamed != options.renames.end()) name = renamed->second;
    const auto is_meant = [&](const std::string& turned) { return goes_by(turned, name); };
    if (std::ranges::none_of(names, is_meant)) names.push_back(make_channels_first(model, name));
  }
  if (options.on_turned) std::ranges::for_each(names, options.on_turned);
}

}  // namespace

int ConvertOptions::target_opset() const { return opset.value_or(first_opset.value_or(kDefaultOpset)); }

Model convert(Source source, const ConvertOptions& options) {
  const bool from_onnx = source.frontend == nullptr;
  Model model = to_inferred_onnx(std::move(source), options);
  if (from_onnx) fill_in_sparse_initializers(*model.graph);
  const bool relies_on_shapes = options.optimize || options.opset || options.first_opset || options.needs_ranks;
  const StatedShapes stated = from_onnx && relies_on_shapes ? infer_without_claims(model) : StatedShapes();
  // Before simplifying, so that constants are folded in float32, and the opset needn't have the old type.
  if (options.precision) widen_floats(model, options.precision->dtype);
  turn_images(model, options);
  verify_if_asked(*model.graph);
  OptimizeOptions optimization = options.optimization;
  optimization.infer_afresh = from_onnx;
  if (options.optimize) optimize(model, optimization);
  if (!from_onnx) {
    centre_layer_norm_inputs(model);
    spell_out_sigmoids_before_logarithms(model);
  }

  const int opset_before = model.opset();
  if (options.opset) {
    move_to_opset(model, *options.opset);
  } else if (!from_onnx || options.first_opset) {
    move_to_lowest_opset(model, std::max(options.target_opset(), options.lowest_opset));
  } else if (model.opset() < options.lowest_opset) {
    move_to_opset(model, options.lowest_opset);
  }
  verify_if_asked(*model.graph);
  if (options.optimize && model.opset() != opset_before) optimize(model, optimization);
  if (options.needs_ranks) settle_ranks(model, optimization);
  if (options.optimize) advise_on_what_is_left(*model.graph);
  if (options.for_target) options.for_target(model);
  if (options.before_precision) options.before_precision(model);
  if (options.precision) reduce_precision(model, *options.precision);
  if (options.after_precision) options.after_precision(model);
  copy_passed_sequences(model);
  verify_if_asked(*model.graph);

  restore_stated_shapes(*model.graph, stated);
  publish_output_types(*model.graph);
  if (!from_onnx && !options.needs_ranks) declare_unknown_ranks(model);
  return model;
}

Model convert_file(const ConvertOptions& options) {
  Model model;
  naming_model(options.load.request.path, [&] { model = convert(load_and_cut(options), options); });
  return model;
}

void naming_model(const Path& model, const std::function<void()>& work) {
  try {
    work();
  } catch (const UnsupportedOperators& error) {
    throw UnsupportedOperators(fmt::format("{}: {}", model.string(), error.what()), error.operators);
  } catch (const Error& error) {
    fail("{}: {}", model.string(), error.what());
  }
}

}  // namespace netgraft
