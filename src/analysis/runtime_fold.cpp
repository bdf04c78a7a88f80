#include "analysis/runtime_fold.hpp"

#include <algorithm>

#include "analysis/kernels/kernels.hpp"
#include "ir/edit.hpp"
#include "ir/model.hpp"
#include "platform/error.hpp"
#include "runtime/session.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

/// Here releases of ONNX Runtime differ from ONNX's definition or from one another, so the choice is left to the
/// user's.
bool is_disputed(const Node& node) {
  constexpr auto kDisputed = std::to_array<std::string_view>({"Attention", "DFT", "MaxUnpool", "RoiAlign", "STFT"});
  // It moves 2-bit elements as if they were whole bytes.
  const auto has_two_bits = [](const Value* x) { return x != nullptr && bit_width(x->dtype()) == 2; };
  if (!node.is("Cast") && std::ranges::any_of(node.inputs(), has_two_bits)) return true;
  return std::ranges::contains(kDisputed, node.op) ||
         (node.is("Resize") && node.input(3) == nullptr &&
          node.attributes.text("coordinate_transformation_mode", "") == "align_corners");
}

}  // namespace

Tensors evaluate_in_runtime(const Node& node, int opset) {
  // Its TopK divides by the number of rows.
  if (is_disputed(node) || (node.is("TopK") && node.input(0)->constant->count() == 0)) return {};
  Model model;
  model.opsets.set("", opset);
  NamedTensors feeds;
  ValueMap map;
  for (const Value* input : node.inputs()) {
    if (input == nullptr || map.contains(input)) continue;
    feeds.emplace_back(fmt::format("input{}", feeds.size()), *input->constant);
    map[input] = model.graph->add_input(feeds.back().first, input->type);
  }
  for (Value* output : clone_node(node, *model.graph, nullptr, map)->outputs()) {
    output->omitted = false;
    model.graph->add_output(output, {.name = fmt::format("output{}", output->index())});
  }
  try {
    Tensors results;
    for (auto& [name, tensor] : Session(model).run(feeds)) results.push_back(std::move(tensor));
    log::trace("Folded {} in ONNX Runtime", node.describe());
    return results;
  } catch (const Error& error) {
    log::verbose("{} stays unfolded: {}", node.describe(), error.what());
    return {};
  }
}

bool is_approximated(const Node& node) {
  constexpr auto kApproximated = std::to_array<std::string_view>({"Cos", "Exp", "Log", "Pow", "Sin"});
  return std::ranges::contains(kApproximated, node.op);
}

}  // namespace netgraft
