#include <algorithm>
#include <array>

#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/tensorflow.hpp"
#include "frontend/lowering.hpp"

namespace netgraft::tensorflow {
namespace {

/// These restate the types and number of the operands, or choose among kernels that compute the same.
bool is_inert(std::string_view attribute) {
  constexpr auto kInert = std::to_array<std::string_view>(
      {"T",           "N",        "U",      "Index",  "SrcT",   "TI",       "Taxis",  "Tblock_shape",
       "Tcond",       "Tcrops",   "Tdim",   "Tidx",   "Tin",    "Tindices", "Tlen",   "Tmultiples",
       "Tpaddings",   "Tparams",  "Tperm",  "Ta",     "Tb",     "Tindex",   "Tk",     "Tnumsegments",
       "Tsegmentids", "Tshift",   "Tshape", "grad_a", "grad_b", "grad_x",   "grad_y", "use_cudnn_on_gpu",
       "T_threshold", "Tcomplex", "Treal",  "Tvalues"});
  return std::ranges::contains(kInert, attribute);
}

}  // namespace

const OperatorTable& operators() {
  static const OperatorTable table(
      {
          activation_ops(),  block_ops(),  cell_ops(),      color_ops(),       complex_ops(), control_ops(),
          convolution_ops(), crop_ops(),   detection_ops(), elementwise_ops(), fourier_ops(), gather_ops(),
          list_ops(),        lookup_ops(), loop_ops(),      matrix_ops(),      pooling_ops(), quantization_ops(),
          random_ops(),      reduce_ops(), resize_ops(),    segment_ops(),     shape_ops(),   slice_ops(),
          solver_ops(),      sparse_ops(), string_ops(),    structure_ops(),
      },
      is_inert);
  return table;
}

}  // namespace netgraft::tensorflow
