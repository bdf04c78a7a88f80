// Between complex and real tensors. Other operators reach complex ones through split_complex_values().
#include "builder/complex.hpp"

#include <array>

#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

ComplexParts operand(Context& c) {
  c.ignore("Tout");  // Follows from the operand.
  return complex_parts(c, c.input(0));
}

Outputs from_parts(Context& c) {
  c.ignore("Tout");
  const Values parts = broadcast_together(c, {c.input(0), c.input(1)});
  return complex_of(c, {parts[0], parts[1]});
}

Outputs real_part(Context& c) { return operand(c).real; }
Outputs imaginary_part(Context& c) { return operand(c).imaginary; }
Outputs magnitude(Context& c) { return magnitude_of(c, operand(c)); }

Outputs angle(Context& c) {
  const ComplexParts z = operand(c);
  return arc_tangent(c, z.imaginary, z.real);
}

Outputs conjugate(Context& c) {
  const ComplexParts z = operand(c);
  return complex_of(c, {z.real, c.op("Neg", {z.imaginary})});
}

}  // namespace

Family complex_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Angle", angle},
      {"Complex", from_parts},
      {"ComplexAbs", magnitude},
      {"Conj", conjugate},
      {"Imag", imaginary_part},
      {"Real", real_part},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
