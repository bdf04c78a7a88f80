// Rewrites what TensorRT's parser refuses.
#include <algorithm>

#include "builder/calls.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorrt/write/preflight.hpp"
#include "ir/copy_model.hpp"
#include "passes/opset.hpp"
#include "passes/rewriter.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft::tensorrt {
namespace {

/// Q/DQ with a zero point, or in uint8, as the arithmetic that it stands for.
bool spell_out_quantization(Node& node, Builder& b) {
  if (!node.is("DequantizeLinear")) return false;
  Value* x = node.input(0);
  const Node* quantize = x->produced_by("QuantizeLinear");
  if (node.attributes.integer("block_size", 0) != 0 || bit_width(x->dtype()) != 8 || !is_integer(x->dtype()) ||
      (!x->constant && (quantize == nullptr || quantize->attributes.integer("block_size", 0) != 0))) {
    return false;
  }
  const DType dtype = node.output()->dtype();
  const auto parameter = [&](const Node& step, size_t index) {
    Value* value = step.input(index) != nullptr ? b.cast(step.input(index), dtype) : b.scalar(dtype, 0);
    if (value->rank() == 0) return value;
    return b.unsqueeze(value, axis_range(1, x->rank() - normalize_axis(step.attributes.integer("axis", 1), x->rank())));
  };
  const double lowest = x->dtype() == DType::UInt8 ? 0 : -128;
  Value* steps = x->constant ? b.cast(x, dtype)
                             : b.op("Round", {b.div(b.cast(quantize->input(0), dtype), parameter(*quantize, 1))});
  if (!x->constant)
    steps = b.clip(b.add(steps, parameter(*quantize, 2)), b.scalar(dtype, lowest), b.scalar(dtype, lowest + 255));
  node.output()->replace_uses_with(b.mul(b.sub(steps, parameter(node, 2)), parameter(node, 1)));
  return true;
}

bool compress_by_gather(Node& node, Builder& b, Flavor flavor) {
  if (!node.is("Compress") || (flavor == Flavor::Rtx && !node.input(1)->constant)) return false;
  Value* x = node.attributes.has("axis") ? node.input(0) : flattened(b, node.input(0));
  node.output()->replace_uses_with(b.gather(x, places_where(b, node.input(1)), node.attributes.integer("axis", 0)));
  return true;
}

bool drop_unread_results(Node& node) {
  const size_t count = node.output_count();
  while (node.regions().empty() && node.output_count() > 1 && !node.output(node.output_count() - 1)->is_used() &&
         !node.is("Split") && !node.is("TopK"))
    node.erase_output(node.output_count() - 1);
  return node.output_count() != count;
}

class ParserDialect final : public Dialect {
 public:
  explicit ParserDialect(Flavor flavor) : flavor_(flavor) {}

  /// A plugin may yet take a custom node.
  bool accepts(const Node& node) const override { return !node.is_standard() || objection_to(node, flavor_).empty(); }

  bool rewrite(Node& node) const override {
    if (!node.origin)
      node.origin = std::make_shared<Origin>(node.name.empty() ? node.output()->name : node.name, node.op);
    Builder b = Builder::before(node, kLoweringOpset);
    return drop_unread_results(node) || spell_out_quantization(node, b) || compress_by_gather(node, b, flavor_);
  }

 private:
  Flavor flavor_;
};

Model rewritten(const Model& original, Flavor flavor) {
  Model model = copy_model(original);
  inline_calls(model, [](const Node&) { return true; });
  move_to_opset(model, kLoweringOpset);
  // What the first round leaves may have constant operands by the second.
  for (int round = 0; round < 2; ++round) {
    for (const Refusal& left : legalize(*model.graph, ParserDialect(flavor)))
      log::verbose("{} stays as it is: {}", left.place, left.reason);
    // Only folding, as fusions would bring back what was just spelled out.
    apply_rewrites(*model.graph, kLoweringOpset, {});
  }
  move_to_lowest_opset(model, original.opset());
  return model;
}

}  // namespace

std::vector<Refusal> rewrite_for_parser(Model& model, Flavor flavor) {
  std::vector<Refusal> refusals = refusals_of(model, flavor);
  if (refusals.empty()) return refusals;
  try {
    Model other = rewritten(model, flavor);
    const std::vector<Refusal> left = refusals_of(other, flavor);
    if (left.size() >= refusals.size()) return refusals;
    model = std::move(other);
    for (Refusal& refusal : refusals)
      refusal.is_rewritten = !std::ranges::contains(left, refusal.place, &Refusal::place);
    for (const Refusal& refusal : left) {
      if (!std::ranges::contains(refusals, refusal.place, &Refusal::place)) refusals.push_back(refusal);
    }
  } catch (const Error& error) {
    log::verbose("Nothing is rewritten for TensorRT: {}", error.what());
  }
  return refusals;
}

}  // namespace netgraft::tensorrt
