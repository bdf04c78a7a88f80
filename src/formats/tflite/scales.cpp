#include "formats/tflite/scales.hpp"

#include <fmt/format.h>

#include "analysis/kernels/kernels.hpp"

namespace netgraft::tflite {

Scales Scales::transposed(const Ints& permutation) const {
  Scales moved = *this;
  if (!is_uniform()) moved.axis = inverse_permutation(permutation).at(axis);
  if (block == 0) return moved;
  moved.scales = netgraft::transposed(scales, permutation);
  moved.zero_points = netgraft::transposed(zero_points, permutation);
  return moved;
}

Scales uniform_scales(double scale, int64_t zero_point, DType codes) {
  return {Tensor::scalar(DType::Float32, scale), Tensor::scalar(codes, static_cast<double>(zero_point))};
}

std::string input_place(size_t index) { return fmt::format("_input{}", index); }
std::string output_place(size_t index) { return fmt::format("_output{}", index); }

void note_scales(Attributes& attributes, const std::string& place, const Scales& scales) {
  attributes.set({place + ".scale", scales.scales});
  attributes.set({place + ".zero_point", scales.zero_points});
  if (!scales.is_uniform()) attributes.set({place + ".axis", scales.axis});
  if (scales.block > 0) attributes.set({place + ".block", scales.block});
  if (scales.has_4_bits) attributes.set({place + ".has_4_bits", 1});
}

std::optional<Scales> noted_scales(const Attributes& attributes, const std::string& place) {
  if (!attributes.has(place + ".scale")) return std::nullopt;
  return Scales{attributes.tensor(place + ".scale"), attributes.tensor(place + ".zero_point"),
                attributes.integer(place + ".axis", 0), attributes.integer(place + ".block", 0),
                attributes.flag(place + ".has_4_bits")};
}

}  // namespace netgraft::tflite
