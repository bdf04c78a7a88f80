#include "formats/caffe/read/caffe.hpp"
#include "formats/caffe/read/ops/families.hpp"
#include "frontend/lowering.hpp"

namespace netgraft::caffe {
namespace {

/// The reader's own notes, the choice among kernels that compute the same, and the phase, which the few layers that
/// depend on it read.
bool is_inert(std::string_view attribute) {
  return attribute == kBlobCount || attribute == kStandIns || attribute == kWhyNoWeights || attribute == "engine" ||
         attribute == "phase";
}

}  // namespace

const OperatorTable& operators() {
  static const OperatorTable table(
      {
          array_layers(),
          convolution_layers(),
          detection_layers(),
          elementwise_layers(),
          normalization_layers(),
          pooling_layers(),
          proposal_layers(),
          recurrent_layers(),
          region_layers(),
          yolo_layers(),
      },
      is_inert);
  return table;
}

}  // namespace netgraft::caffe
