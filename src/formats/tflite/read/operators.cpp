#include "formats/tflite/read/ops/call.hpp"
#include "formats/tflite/read/tflite.hpp"
#include "frontend/lowering.hpp"

namespace netgraft::tflite {
namespace {

/// The reader's own notes, what its results tell as well, and options that choose among integer kernels for one real
/// function.
bool is_inert(std::string_view attribute) {
  return attribute.starts_with('_') || attribute == "asymmetric_quantize_inputs" || attribute == "bias_type" ||
         attribute == "pot_scale_int16" || attribute == "result_count" || attribute == "result_type";
}

}  // namespace

const OperatorTable& operators() {
  static const OperatorTable table({arithmetic_ops(), custom_ops(), indexing_ops(), layer_ops(), recurrent_ops(),
                                    shape_ops(), stablehlo_ops(), structure_ops()},
                                   is_inert);
  return table;
}

}  // namespace netgraft::tflite
