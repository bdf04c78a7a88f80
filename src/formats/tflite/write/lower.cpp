#include "formats/tflite/write/lower.hpp"

#include "analysis/traits.hpp"
#include "builder/calls.hpp"
#include "formats/tflite/write/fusions.hpp"
#include "formats/tflite/write/integer_form.hpp"
#include "formats/tflite/write/layout.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "formats/tflite/write/ranks.hpp"
#include "formats/tflite/write/shuffles.hpp"
#include "formats/tflite/write/stored_operands.hpp"
#include "ir/edit.hpp"
#include "support/progress.hpp"

namespace netgraft::tflite {
namespace {

void check_type(const Value* value) {
  constexpr int64_t kHighestRank = 8;
  require(value->type.is_tensor(), "sequences and optionals are not supported");
  require(is_arithmetic(value->dtype()) && value->dtype() != DType::UInt64, "TFLite has no kernels for the type {}",
          value->dtype());
  require(value->rank() <= kHighestRank, "TFLite computes up to rank {}, not with shape {}", kHighestRank,
          to_string(value->shape()));
  require(std::ranges::all_of(value->shape(), [](Dim size) { return size.constant().value_or(0) <= INT32_MAX; }),
          "TFLite's dimensions have 32 bits");
}

const MapperTable& mappers() {
  static const MapperTable table({.title = "TFLite",
                                  .domain = kDomain,
                                  .widest_float = DType::Float32,
                                  .check_type = check_type,
                                  .most_unrolled_steps = 16},
                                 {detection_mappers(), elementwise_mappers(), indexing_mappers(), product_mappers(),
                                  quantization_mappers(), reduction_mappers(), shape_mappers(), window_mappers()});
  return table;
}

bool map_node(Node& node) {
  const auto is_double = [](const Value* x) { return x != nullptr && x->dtype() == DType::Float64; };
  const bool only_passes =
      node.is("Cast") || node.is("Shape") || node.is("Identity") || node.is("Constant") || is_reshaping(node);
  require(only_passes ||
              (std::ranges::none_of(node.inputs(), is_double) && std::ranges::none_of(node.outputs(), is_double)),
          "TFLite doesn't compute in float64; export the model in float32, or if that comes of dynamic sizes, fix them "
          "with --input-shapes");
  return reduce_rank(node) || mappers().map(node);
}

/// Maps the nodes that are due, and leaves the others.
class Stage final : public Dialect {
 public:
  explicit Stage(bool (*is_due)(const Node&)) : is_due_(is_due) {}
  bool accepts(const Node& node) const override {
    return node.domain == kDomain || !mappers().knows(node) || !is_due_(node);
  }
  bool rewrite(Node& node) const override { return map_node(node); }

 private:
  bool (*is_due_)(const Node&);
};

bool has_integer_kernel(const Node& node) { return node.op.starts_with("QLinear") || node.op.ends_with("Integer"); }

/// What has its channels first, and what is made of other operators. The layout pass must see all of both.
bool hides_layout(const Node& node) {
  constexpr std::array kComposites{"Attention", "Einsum", "GridSample", "Resize", "RotaryEmbedding"};
  return std::ranges::contains(kComposites, node.op) ||
         has_any_trait(node, {Trait::ChannelsFirst, Trait::Normalizes, Trait::Recurrent});
}

void settle_layout(Model& model, OptimizeOptions options) {
  constexpr int kMostRounds = 8;
  options.skipped.insert(options.skipped.end(), {"fuse-layer-norm", "mean-to-pooling", "recurrent"});
  options.infer_afresh = false;
  int round = 0;
  do {
    optimize(model, options);
  } while (++round < kMostRounds && clear_way_for_layout(*model.graph));
}

Refusals refusals_at_interface(const Graph& graph) {
  Refusals refusals;
  const auto check = [&](const Value* value, const std::string& described) {
    try {
      check_type(value);
    } catch (const Error& error) {
      refusals.push_back({described, error.what()});
    }
  };
  for (const Value* input : graph.inputs()) check(input, fmt::format("input '{}'", input->name));
  for (size_t i = 0; i < graph.outputs().size(); ++i)
    check(graph.outputs()[i], fmt::format("output '{}'", graph.output_info(i).name));
  return refusals;
}

}  // namespace

Strings writable_operators() { return mappers().operators(); }

Refusals lower(Model& model, const std::optional<OptimizeOptions>& simplification) {
  const Progress progress("Translating for TFLite");
  Graph& graph = *model.graph;
  inline_calls(model, [](const Node&) { return true; });
  erase_dead_code(graph);
  Refusals refusals = mappers().unknown_operators(graph);
  std::ranges::move(refusals_at_interface(graph), std::back_inserter(refusals));
  // What the first stages refuse, the last one refuses again.
  legalize(graph, Stage(has_integer_kernel));
  settle_stored_operands(graph);
  if (simplification && gather_shuffled_channels(graph)) absorb_shuffles(graph, kLoweringOpset);
  if (legalize(graph, Stage(hides_layout)).empty() && simplification) settle_layout(model, *simplification);
  std::ranges::move(legalize(graph, Stage([](const Node&) { return true; })), std::back_inserter(refusals));
  if (!refusals.empty()) return refusals;
  fuse_operators(graph);
  fold_into_integers(graph);
  return {};
}

}  // namespace netgraft::tflite
