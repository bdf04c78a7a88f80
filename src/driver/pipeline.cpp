#include "driver/pipeline.hpp"

#include <algorithm>

#include "analysis/claims.hpp"
#include "analysis/infer.hpp"
#include "analysis/open_branches.hpp"
#include "ir/edit.hpp"
#include "onnx/schema.hpp"
#include "passes/centring.hpp"
#include "passes/known_ranks.hpp"
#include "passes/listed_weights.hpp"
#include "passes/opset.hpp"
#include "passes/optimize.hpp"
#include "passes/precision.hpp"
#include "passes/quantize.hpp"
#include "passes/small_sigmoids.hpp"
#include "passes/transformer/fusion.hpp"
#include "passes/unknown_ranks.hpp"
#include "passes/widen.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"
#include "surgery/image_layout.hpp"

namespace netgraft {
namespace {

using Text = const std::string&;

std::string known_pass(Text name) {
  const Strings names = pass_names();
  if (std::ranges::contains(names, name)) return name;
  throw UsageError(fmt::format("there is no pass '{}'; the passes are {}", name, quoted_list(names, names.size())));
}

void advise_on_what_is_left(const Graph& graph) {
  warn_of_open_branches(graph);
  if (const size_t count = listed_weight_count(graph)) {
    log::info("{} weights are also inputs, so they were not folded or fused; --freeze-weights allows that", count);
  }
}

Strings transpose_images(Model& model, const GraphOptions& options, const NamePairs& renames) {
  Strings names = options.layout ? turn_interface(model, *options.layout) : Strings();
  for (std::string name : options.as_nchw) {
    const auto renamed = std::ranges::find_if(
        renames, [&](const auto& rename) { return goes_by(rename.first, name) || goes_by(name, rename.first); });
    if (renamed != renames.end()) name = renamed->second;
    const auto is_meant = [&](Text transposed) { return goes_by(transposed, name); };
    if (std::ranges::none_of(names, is_meant)) names.push_back(make_channels_first(model, name));
  }
  return names;
}

std::optional<int> exact_opset(const Pipeline& pipeline) {
  return pipeline.needs.opset ? pipeline.needs.opset : pipeline.graph.opset;
}

/// A model that was read in the IR's own operators keeps its opset, unless something asks for another.
void move_to_wanted_opset(Model& model, const Pipeline& pipeline, bool is_native) {
  const GraphOptions& options = pipeline.graph;
  int lowest = std::max(pipeline.needs.lowest_opset, options.precision.lowest_opset(pipeline.needs.integer_form));
  if (pipeline.needs.opset_for_precision && options.precision.floats == DType::BFloat16)
    lowest = std::max(lowest, kOpsetForBFloat16);
  if (const auto opset = exact_opset(pipeline)) {
    move_to_opset(model, *opset);
  } else if (!is_native || options.min_opset) {
    move_to_lowest_opset(model, std::max(options.min_opset.value_or(kDefaultOpset), lowest));
  } else if (model.opset() < lowest) {
    move_to_opset(model, lowest);
  }
}

}  // namespace

void add_options(OptionTable& table, GraphOptions& options) {
  // Opsets 7 and 8 are out of reach for most models, but some old runtimes take nothing else.
  constexpr int kOldestTarget = 7;
  table.option("--opset", "N", "Exactly this opset (default: 18 or the lowest above that fits; ONNX keeps its own)",
               [&](Text text) { options.opset = parse_number(text, kOldestTarget, kNewestOpset); });
  table.option("--min-opset", "N", "This opset, or the lowest above it that fits",
               [&](Text text) { options.min_opset = parse_number(text, kOldestTarget, kNewestOpset); });
  table.option("--layout", "nchw|nhwc", "Give image inputs and outputs this layout", [&](Text text) {
    options.layout = text == "nchw" ? ImageLayout::ChannelsFirst : ImageLayout::ChannelsLast;
  });
  table.list("--as-nchw", "NAME", "Make only these NHWC inputs and outputs NCHW", append_to(options.as_nchw));
  table.flag("--no-optimize", "Don't simplify", [&] { options.optimize = false; });
  table.list("--skip-passes", "NAME", "Simplify without these passes",
             [&](Text text) { options.skipped_passes.push_back(known_pass(text)); });
  add_options(table, options.precision);
}

void require_consistent(const GraphOptions& options, const Needs& needs) {
  if (options.opset && options.min_opset) throw UsageError("--opset and --min-opset exclude each other");
  if (options.layout == ImageLayout::ChannelsLast && !options.as_nchw.empty())
    throw UsageError("--layout nhwc and --as-nchw exclude each other");
  if (!options.optimize && !options.skipped_passes.empty())
    throw UsageError("--skip-passes doesn't apply with --no-optimize");
  require_consistent(options.precision, options.opset, needs.integer_form);
}

void Pipeline::cut(const OpenSource& opened) const {
  if (opened->is_cut()) return;
  const auto opset = exact_opset(*this);
  opened->cut(source.edits, {.operators = source.operators,
                             .target_opset = opset.value_or(graph.min_opset.value_or(kDefaultOpset)),
                             .freezes_weights = needs.frozen_weights || graph.precision.has_integer_weights(),
                             .is_simplified = graph.optimize,
                             .is_rewritten = graph.optimize || opset || graph.min_opset || graph.precision.floats ||
                                             graph.precision.weights});
}

Converted Pipeline::convert(const OpenSource& opened) const {
  cut(opened);
  const bool is_native = opened.frontend->is_native();
  Converted result{.model = opened->lower()};
  Model& model = result.model;
  const bool relies_on_shapes = graph.optimize || exact_opset(*this) || graph.min_opset || needs.known_ranks;
  const StatedShapes stated = is_native && relies_on_shapes ? infer_without_claims(model) : StatedShapes();
  // Before simplifying, so that constants are folded in float32, and the opset needn't have the old type.
  if (graph.precision.floats) widen_floats(model, *graph.precision.floats);
  result.transposed = transpose_images(model, graph, opened->edits().renames);
  verify_if_asked(*model.graph);

  const OptimizeOptions optimization{.skipped = graph.skipped_passes,
                                     .infer_afresh = is_native,
                                     .centres_norms = !is_native || needs.integer_form == IntegerForm::Runtime};
  if (graph.optimize) optimize(model, optimization);
  if (!is_native) {
    centre_layer_norm_inputs(model);
    spell_out_sigmoids_before_logarithms(model);
  }
  const int opset_before = model.opset();
  move_to_wanted_opset(model, *this, is_native);
  verify_if_asked(*model.graph);
  if (graph.optimize && model.opset() != opset_before) optimize(model, optimization);
  if (graph.optimize && needs.standard_blocks && !std::ranges::contains(graph.skipped_passes, kFuseTransformer)) {
    const FusionCounts fused = fuse_standard_blocks(model);
    if (fused.attentions + fused.others > 0) optimize(model, optimization);
  }
  if (needs.known_ranks) settle_ranks(model, optimization);
  if (graph.optimize) advise_on_what_is_left(*model.graph);

  Precision precision = graph.precision;
  const bool was_quantized = precision.int8 && has_quantized_layers(*model.graph);
  if (legalizer != nullptr) result.refusals = legalizer->legalize(model);
  if (was_quantized && !has_quantized_layers(*model.graph)) {
    log::warning(
        "The model is quantised in a form that the target lacks, so it keeps its rounding but computes in floats");
    precision.int8 = false;
  }
  apply_precision(model, precision, needs.integer_form, data, *calibrated);
  if (graph.optimize && legalizer != nullptr && needs.integer_form != IntegerForm::Engine &&
      !graph.precision.is_chosen())
    opened->choose_storage(model);
  copy_passed_sequences(model);
  verify_if_asked(*model.graph);

  restore_stated_shapes(*model.graph, stated);
  publish_output_types(*model.graph);
  if (!is_native && !needs.known_ranks) declare_unknown_ranks(model);
  return result;
}

Converted Pipeline::run() const { return convert(open_source(source)); }

}  // namespace netgraft
