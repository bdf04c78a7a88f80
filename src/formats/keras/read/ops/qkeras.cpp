// QKeras's layers: Keras's own, with quantisers for their weights and results.
#include <array>

#include "formats/keras/read/keras.hpp"
#include "formats/keras/read/ops/families.hpp"
#include "formats/keras/read/ops/quantizers.hpp"
#include "frontend/lowering.hpp"

namespace netgraft::keras {
namespace {

/// Weights applies the quantisers.
template <OpName standard>
Outputs with_quantizers(Context& c) {
  // They only limit the weights in training.
  for (const char* range : {"kernel_range", "bias_range", "depthwise_range"}) c.ignore(range);
  if (!c.flag("use_bias", true)) {
    for (const Attribute& attribute : c.source().attributes) {
      if (attribute.name.starts_with("bias_quantizer")) c.ignore(attribute.name);
    }
  }
  return operators().find(standard.view())->translate(c);
}

}  // namespace

Family qkeras_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"QActivation", with_quantizers<"Activation">},
      {"QConv1D", with_quantizers<"Conv1D">},
      {"QConv2D", with_quantizers<"Conv2D">},
      {"QDense", with_quantizers<"Dense">},
      {"QDepthwiseConv2D", with_quantizers<"DepthwiseConv2D">},
      {"QSeparableConv2D", with_quantizers<"SeparableConv2D">},
  });
  return kTranslators;
}

Value* with_its_quantizer(Context& c, Value* weight, size_t index) {
  const std::string& op = c.source_op();
  if (!op.starts_with('Q')) return weight;
  Strings roles{op.contains("Depthwise") ? "depthwise" : "kernel", "bias"};
  if (op.contains("Separable")) roles = {"depthwise", "pointwise", "bias"};
  require(index < roles.size(), "it has too many weights");
  const std::string option = roles[index] + "_quantizer";
  return c.has_attr(option) ? quantized(c, weight, option) : weight;
}

}  // namespace netgraft::keras
