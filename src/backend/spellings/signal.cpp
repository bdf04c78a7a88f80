// Fourier transforms, as products with their matrices. Runtimes' own work on complex tensors, which ONNX lacks.
#include <numbers>

#include "backend/spellings.hpp"

namespace netgraft::spellings {
namespace {

/// From [..., samples, 1 or 2] to [..., frequencies, 2]. Missing samples count as zeros.
Value* transformed(Mapping& c, Value* x, Value* length, bool is_halved, bool is_inverse) {
  constexpr int64_t kLongest = 8192;
  require(x->dim(-1).is_constant() && constant_scalar(length) <= kLongest, "for {} its length can be at most {}",
          c.rules.title, kLongest);
  x = c.op("Slice", {x, c.ints({0}), as_index_list(c, length), c.ints({x->rank() - 2})});
  Value* frequencies = is_halved ? c.op("Add", {c.div(length, c.integer(2)), c.integer(1)}) : length;
  Value* steps = floor_modulo(c, c.op("Mul", {positions(c, size_of(c, x, -2), 1), positions(c, frequencies)}), length);
  const DType exact = steps->constant ? DType::Float64 : c.rules.widest_float;
  Value* angles =
      c.op("Div", {times(c, c.cast(steps, exact), (is_inverse ? 2 : -2) * std::numbers::pi), c.cast(length, exact)});
  x = c.cast(x, c.rules.widest_float);
  const Values waves{c.cast(c.op("Cos", {angles}), x->dtype()), c.cast(c.op("Sin", {angles}), x->dtype())};
  const auto product = [&](int64_t part, size_t wave) {
    return c.op("MatMul", {c.gather(x, c.integer(part), x->rank() - 1), waves[wave]});
  };
  Values parts{product(0, 0), product(0, 1)};
  if (x->dim(-1) == 2) parts = {c.sub(parts[0], product(1, 1)), c.add(parts[1], product(1, 0))};
  Value* y = stacked_last(c, parts);
  return c.cast(is_inverse ? c.div(y, c.cast(length, x->dtype())) : y, c.output()->dtype());
}

Outputs fourier(Mapping& c) {
  Value* x = c.input();
  const int64_t axis = normalize_axis(c.node.input(2) != nullptr ? c.known_ints(2, "axis").at(0) : -2, x->rank());
  const bool is_halved = c.attributes.flag("onesided");
  require(!is_halved || !c.attributes.flag("inverse"), "the inverse of half a spectrum is not supported");
  Value* length = c.node.input(1) != nullptr ? as_index(c, c.input(1)) : size_of(c, x, axis);
  return swapped(c, transformed(c, swapped(c, x, axis, -2), length, is_halved, c.attributes.flag("inverse")), axis, -2);
}

Outputs short_time(Mapping& c) {
  Value* hop = as_index(c, c.input(1));
  Value* length = c.node.input(2) != nullptr ? size_of(c, c.input(2), 0) : as_index(c, c.input(3));
  Value* frames = c.gather(c.input(), window_places(c, size_of(c, c.input(), 1), length, hop), 1);
  if (c.node.input(2) != nullptr) frames = c.mul(frames, c.unsqueeze(c.input(2), {1}));
  return transformed(c, frames, length, c.attributes.flag("onesided", true), false);
}

}  // namespace

Mappers signal_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"DFT", fourier},
      {"STFT", short_time},
  });
  return kMappers;
}

}  // namespace netgraft::spellings
