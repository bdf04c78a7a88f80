// Branches, loops and variables, and TensorFlow's own operators.
#include <array>

#include "builder/tensors.hpp"
#include "formats/tensorflow/read/tensorflow.hpp"
#include "formats/tflite/read/ops/call.hpp"
#include "frontend/lowering.hpp"

namespace netgraft::tflite {
namespace {

/// The reader has made the same regions of them as TensorFlow's does.
template <OpName op>
Outputs with_regions(Context& c) {
  return tensorflow::operators().find(op.view())->translate(c);
}

/// Its operand is the value that the variable holds, which only under --dequantize may still need a scale.
Outputs read_variable(Context& c) {
  Call call(c);
  return call.is_dequantized() ? call.real(0) : c.input(0);
}

Outputs flex(Context& c) {
  Attributes attributes;
  for (const Attribute& attribute : c.source().attributes) {
    if (!attribute.name.starts_with('_')) attributes.set(attribute);
  }
  return Call(c).tf_n(c.source_op().substr(std::string_view("Flex").size()), c.inputs(), attributes);
}

/// The reader deals with these operators, so only a custom one of the same name comes here.
Outputs imported(Context& /*c*/) { fail("a custom operator of this name is not supported"); }

}  // namespace

Family structure_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"ASSIGN_VARIABLE", imported},
      {"CALL_ONCE", imported},
      {"Flex", flex},
      {"HASHTABLE", imported},
      {"HASHTABLE_IMPORT", imported},
      {"IF", with_regions<"If">},
      {"READ_VARIABLE", read_variable},
      {"STABLEHLO_CASE", with_regions<"Case">},
      {"STABLEHLO_COMPOSITE", imported},
      {"VAR_HANDLE", imported},
      {"WHILE", with_regions<"While">},
  });
  return kTranslators;
}

}  // namespace netgraft::tflite
