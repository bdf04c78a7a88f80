#include <algorithm>

#include "analysis/traits.hpp"
#include "passes/rewrites/families.hpp"

namespace netgraft {
namespace {

bool drop_idle_cast(Node& node, Rewriter& r) {
  return node.input(0)->dtype() == node.attributes.dtype("to") && r.replace(node, node.input(0));
}

bool name_the_type(Node& node, Rewriter& r) {
  const DType to = node.required_input(1)->dtype();
  if (to == DType::Undefined) return false;
  Attributes attributes = node.attributes;
  attributes.set({"to", to});
  return r.replace(node, r.op("Cast", {node.input(0)}, attributes));
}

/// Sizes and positions, which a model that casts them to int32 takes to fit.
bool holds_positions(const Value& value) {
  const Node* producer = value.producer();
  if (producer == nullptr || !producer->is_standard()) return false;
  return has_trait(*producer, Trait::Counts) || (producer->op == "TopK" && value.index() == 1);
}

bool merge_casts(Node& node, Rewriter& r) {
  const Node* first = node.input(0)->produced_by("Cast");
  const DType to = node.attributes.dtype("to");
  // Text shows which type a number had, and the 8-bit floats have rules of their own.
  if (first == nullptr || !is_arithmetic(to)) return false;
  Value* source = first->input(0);
  const DType middle = first->attributes.dtype("to");
  const bool lossless =
      casts_losslessly(source->dtype(), middle) || (middle == DType::Int32 && holds_positions(*source));
  return lossless && r.replace(node, r.cast(source, to));
}

/// These operators take indices of either width.
bool use_uncast_indices(Node& node, Rewriter& r) {
  const Node* cast = node.required_input(1)->produced_by("Cast");
  if (cast == nullptr) return false;
  Value* source = cast->input(0);
  return (source->dtype() == DType::Int32 || holds_positions(*source)) && r.set_input(node, 1, source);
}

}  // namespace

Rewrites cast_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"casts", "Cast", drop_idle_cast},
      {"casts", "Cast", merge_casts},
      {"casts", "CastLike", name_the_type},
      {"cast-indices", "Gather GatherElements ScatterElements", use_uncast_indices},
  });
  return kRewrites;
}

}  // namespace netgraft
