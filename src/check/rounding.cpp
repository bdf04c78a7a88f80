#include "check/rounding.hpp"

#include <algorithm>

#include "analysis/traits.hpp"
#include "builder/calls.hpp"
#include "ir/copy_model.hpp"
#include "ir/sources.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

constexpr Rounding kFloat32{"float32", 1e-6, 1e-4, 1e-2};
constexpr Rounding kFloat16{"float16", 1e-3, 1e-2, 1e-1};
constexpr Rounding kBFloat16{"bfloat16", 8e-3, 5e-2, 2e-1};
constexpr Rounding kQuantized{"8 bits", 1e-2, 1e-1, 2e-1};
constexpr Rounding kFourBits{"4 bits", 5e-2, 3e-1, 5e-1};
/// A value near the edge of a level may fall on either side. The step is one that makes that happen.
constexpr Rounding kQuantizedAlike{"8 bits", 1e-4, 1e-2, 1e-1};

DType coarser(DType a, DType b) {
  if (a == DType::BFloat16 || b == DType::BFloat16) return DType::BFloat16;
  return a == DType::Float16 || b == DType::Float16 ? DType::Float16 : DType::Float32;
}

bool quantizes(const Node& node) {
  return node.op == "QuantizeLinear" || node.op.starts_with("DynamicQuantize") || node.op.starts_with("QLinear") ||
         node.op == "QGemm" || (node.op == "MatMulNBits" && node.attributes.integer("accuracy_level", 0) > 1);
}

/// The width of the integer weights that the node turns into floats, or 0.
int64_t bits_of_weights(const Node& node, bool reads_inputs) {
  if (node.op == "MatMulNBits" || node.op == "GatherBlockQuantized") return node.attributes.integer("bits", 4);
  if (node.op != "DequantizeLinear" && node.op != "Cast") return 0;
  const Value* codes = node.required_input(0);
  if (codes->produced_by("Transpose") != nullptr) codes = codes->producer()->input(0);
  const bool is_entry =
      codes->produced_by("Gather") != nullptr && codes->producer()->input(0)->constant && codes->dtype() == DType::Int8;
  if (!is_entry && (reads_inputs || node.op == "Cast")) return 0;
  return bit_width(codes->dtype()) == 4 ? 4 : 8;
}

/// The low precisions on the way from a model's inputs and weights to one tensor.
struct Route {
  /// The coarsest float type of a tensor that is computed from the inputs, and of a weight or an input.
  DType computed = DType::Float32;
  DType stored = DType::Float32;
  /// The most times that an input is quantised on any one path.
  int64_t quantizations = 0;
  bool has_quantized_weights = false;
  bool has_4_bit_weights = false;
  /// False for what is computed from weights alone.
  bool reads_inputs = false;

  void include(const Route& other) {
    computed = coarser(computed, other.computed);
    stored = coarser(stored, other.stored);
    quantizations = std::max(quantizations, other.quantizations);
    has_quantized_weights = has_quantized_weights || other.has_quantized_weights;
    has_4_bit_weights = has_4_bit_weights || other.has_4_bit_weights;
    reads_inputs = reads_inputs || other.reads_inputs;
  }
};

class RouteTracer {
 public:
  Route route_to(const Value& value) const {
    const auto found = routes_.find(&value);
    Route route =
        found != routes_.end() ? found->second : Route{.reads_inputs = value.is_input() && !value.default_value};
    const bool is_cast = value.produced_by("Cast") != nullptr;
    const DType dtype = is_cast ? value.producer()->attributes.dtype("to", value.dtype()) : value.dtype();
    // Both sides get the same bits for an input, as they do for a weight.
    DType& coarsest = route.reads_inputs && !value.is_input() ? route.computed : route.stored;
    coarsest = coarser(coarsest, dtype);
    return route;
  }

  void trace(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      // No rounding changes a size.
      if (node->is("Shape") || node->is("Size")) continue;
      Route route;
      for (const Value* x : operands_of(*node)) route.include(route_to(*x));
      const Route given = route;
      for (const Region& region : node->regions()) {
        for (const Value* x : region.graph->inputs()) routes_[x] = given;
        trace(*region.graph);
        for (const Value* y : region.graph->outputs()) route.include(route_to(*y));
      }
      if (quantizes(*node) && route.reads_inputs) ++route.quantizations;
      if (const int64_t bits = bits_of_weights(*node, route.reads_inputs))
        route.include({.has_quantized_weights = true, .has_4_bit_weights = bits <= 4});
      for (const Value* y : node->outputs()) routes_[y] = route;
    }
  }

 private:
  std::unordered_map<const Value*, Route> routes_;
};

/// One for each output.
std::vector<Route> routes_in(const Graph& graph) {
  RouteTracer tracer;
  tracer.trace(graph);
  std::vector<Route> routes;
  for (const Value* output : graph.outputs()) routes.push_back(tracer.route_to(*output));
  return routes;
}

std::vector<Route> routes_of(const Model& model) {
  if (model.functions.empty()) return routes_in(*model.graph);
  try {
    Model inlined = copy_model(model);
    inline_calls(inlined, [](const Node&) { return true; });
    return routes_in(*inlined.graph);
  } catch (const Error& error) {
    log::verbose("The precisions inside functions are unknown: {}", error.what());
    return routes_in(*model.graph);
  }
}

bool holds_codes(const Value& output) {
  const Node* node = output.producer();
  while (node != nullptr && (is_reshaping(*node) || node->is("Transpose"))) node = node->input(0)->producer();
  return node != nullptr && node->is("QuantizeLinear") && is_integer(output.dtype());
}

Rounding rounding_between(const Route& first, const Route& second) {
  const bool loses_4_bits = first.has_4_bit_weights != second.has_4_bit_weights;
  if (first.quantizations != second.quantizations || first.has_quantized_weights != second.has_quantized_weights ||
      loses_4_bits) {
    Rounding rounding = loses_4_bits ? kFourBits : kQuantized;
    rounding.is_lowered = true;
    return rounding;
  }
  DType dtype = coarser(first.computed, second.computed);
  if (first.stored != second.stored) dtype = coarser(dtype, coarser(first.stored, second.stored));
  Rounding rounding = first.quantizations > 0 ? kQuantizedAlike : kFloat32;
  if (dtype != DType::Float32) rounding = dtype == DType::BFloat16 ? kBFloat16 : kFloat16;
  rounding.is_lowered = first.computed != second.computed || first.stored != second.stored;
  return rounding;
}

}  // namespace

Rounding lowered_rounding(int bits) {
  Rounding rounding = bits == 4 ? kFourBits : bits == 8 ? kQuantized : kFloat16;
  rounding.is_lowered = true;
  return rounding;
}

std::unordered_map<std::string, Rounding> roundings_between(const Model& first, const Model* second) {
  const std::vector<Route> ours = routes_of(first);
  const std::vector<Route> theirs = second != nullptr ? routes_of(*second) : std::vector<Route>();
  std::unordered_map<std::string_view, size_t> places;
  for (size_t i = 0; i < theirs.size(); ++i) places[without_port(second->graph->output_info(i).name)] = i;
  std::unordered_map<std::string, Rounding> roundings;
  for (size_t i = 0; i < ours.size(); ++i) {
    const std::string& name = first.graph->output_info(i).name;
    const auto found = places.find(without_port(name));
    const size_t place = found != places.end() ? found->second : i;
    roundings[name] = rounding_between(ours[i], place < theirs.size() ? theirs[place] : Route());
    roundings[name].holds_codes = holds_codes(*first.graph->outputs()[i]);
  }
  return roundings;
}

}  // namespace netgraft
