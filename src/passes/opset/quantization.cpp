// QuantizeLinear and DequantizeLinear mark what a runtime should compute in integers, so they are never decomposed.
#include <array>

#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

void per_tensor(Node& node, Crossing& b) {
  const auto shape = node.required_input(1)->type.fixed_shape();
  require(shape && element_count(*shape) == 1, "it can't have a scale for each channel");
  node.attributes.erase("axis");
  for (size_t i = 1; !shape->empty() && node.input(i) != nullptr; ++i)
    node.set_input(i, b.reshape(node.input(i), Ints()));
}

void without_blocks(Node& node, Crossing& b) {
  require(node.attributes.integer("block_size", 0) == 0, "it can't have a scale for each block");
  node.attributes.erase("block_size");
  const DType stated = node.attributes.dtype("output_dtype", DType::Undefined);
  node.attributes.erase("output_dtype");
  if (stated == DType::Undefined || node.input(2) != nullptr) return;
  // The zero point carries the type instead.
  require(is_integer(stated), "it needs a zero point to give {}", stated);
  node.set_input(2, b.fill(b.shape_of(node.required_input(1)), b.scalar(stated, 0)));
}

void in_the_scale_type(Node& node, Crossing& /*b*/) {
  const bool quantizes = node.op == "QuantizeLinear";
  const std::string_view attribute = quantizes ? "precision" : "output_dtype";
  const DType scale = node.required_input(1)->dtype();
  const DType stated = node.attributes.dtype(attribute, DType::Undefined);
  require((stated == DType::Undefined || stated == scale) && (!quantizes || node.required_input(0)->dtype() == scale),
          "it must compute in the type of its scale");
  node.attributes.erase(attribute);
}

}  // namespace

std::span<const Step> quantization_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      {13, "DequantizeLinear QuantizeLinear", per_tensor},
      {21, "DequantizeLinear QuantizeLinear", without_blocks},
      {23, "DequantizeLinear QuantizeLinear", in_the_scale_type},
  });
  return kSteps;
}

}  // namespace netgraft::opset
