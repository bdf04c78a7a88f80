// ONNX has no arithmetic on complex numbers. A spectrum is carried as real ones, with a last axis for the two parts,
// as far as an operator that makes it real again.
#include <algorithm>

#include "builder/complex.hpp"
#include "builder/fourier.hpp"
#include "builder/indexing.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

bool is_complex(const Value* x) { return x != nullptr && netgraft::is_complex(x->dtype()); }

Value* carried(const Context& c, Value* spectrum) {
  require(!c.source().output()->is_graph_output(),
          "its result is complex, which ONNX can't compute; end the model with paddle.as_real or paddle.abs");
  return spectrum;
}

Outputs real_transform(Context& c) {
  Value* x = c.input(0);
  const Ints axes = normalize_axes(c.ints_attr("axes"), x->rank());
  require(!axes.empty(), "it has no axes");
  const bool is_one_sided = c.flag("onesided");
  const bool is_forward = c.flag("forward");
  const std::string normalization = c.choice_attr("normalization", {"backward", "forward", "ortho"});
  Value* spectrum = c.unsqueeze(x, {-1});
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const bool is_halved = is_one_sided && axis == axes.rbegin();
    spectrum = transform_axis(c, c.target_opset(), spectrum, *axis, false, is_halved);
  }
  // Of real numbers, the inverse transform is the conjugate.
  if (!is_forward) spectrum = c.mul(spectrum, c.cast(c.ints({1, -1}), x->dtype()));
  if (normalization == (is_forward ? "backward" : "forward")) return carried(c, spectrum);
  Value* count = c.cast(count_along(c, x, axes), x->dtype());
  return carried(c, c.div(spectrum, normalization == "ortho" ? c.op("Sqrt", {count}) : count));
}

Value* spectrum_input(const Context& c) {
  require(is_complex(c.source().input(0)) && !is_complex(c.input(0)),
          "its operand should come from a Fourier transform");
  return c.input(0);
}

Outputs both_parts(Context& c) { return spectrum_input(c); }

template <int64_t part>
Outputs one_part(Context& c) {
  return part_of(c, spectrum_input(c), part);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"as_real", "as_real", both_parts},
    {"fft_r2c", "fft_r2c", real_transform},
    {"imag", "imag", one_part<1>},
    {"real", "real", one_part<0>},
});

}  // namespace

Family fourier_ops() { return kOperators; }

std::optional<Outputs> translate_if_complex(Context& c) {
  if (std::ranges::none_of(c.source().inputs(), is_complex)) return std::nullopt;
  const Operator* entry = find_operator(c.source_op());
  if (entry == find_operator("abs")) return c.reduce("ReduceL2", spectrum_input(c), {-1}, false);
  if (entry == find_operator("transpose")) {
    Ints order = c.ints_attr(either_name(c, "perm", "axis"));
    order = normalize_axes(order, std::ssize(order));
    order.push_back(std::ssize(order));
    return carried(c, c.transpose(spectrum_input(c), order));
  }
  require(std::ranges::any_of(kOperators, [&](const Operator& own) { return &own == entry; }),
          "ONNX has no arithmetic on complex numbers; only abs, real, imag, as_real and transpose may take them");
  return std::nullopt;
}

}  // namespace netgraft::paddle
