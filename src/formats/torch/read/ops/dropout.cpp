#include "formats/torch/read/ops/dropout.hpp"

#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/random.hpp"
#include "builder/tensors.hpp"
#include "platform/error.hpp"

namespace netgraft::torch {

Value* dropout_mask(Builder& b, Value* x, double rate, bool by_channel) {
  require(rate >= 0 && rate <= 1, "its probability is {}, and must be from 0 to 1", rate);
  const Attributes as_floats{{"dtype", DType::Float32}};
  if (!by_channel) return compare(b, "Less", b.op("RandomUniformLike", {x}, as_floats), rate);
  require(x->rank() >= 2, "it drops channels, which shape {} lacks", to_string(x->shape()));
  Value* draws = random_of_shape(b, "RandomUniform", b.sizes_of(x, {0, 1}), as_floats);
  return compare(b, "Less", b.unsqueeze(draws, axis_range(2, x->rank())), rate);
}

Value* dropped_out(Builder& b, Value* x, Value* is_dropped, double rate) {
  Value* factor = b.scalar_like(x, rate < 1 ? 1 / (1 - rate) : 0);
  return b.mul(x, b.where(is_dropped, b.scalar_like(x, 0), factor));
}

Value* alpha_dropped_out(Builder& b, Value* x, Value* is_dropped, double rate) {
  constexpr double kLowestSelu = -1.7580993408473766;
  if (rate == 1) return dropped_out(b, x, is_dropped, rate);
  const double scale = 1 / std::sqrt(((kLowestSelu * kLowestSelu * rate) + 1) * (1 - rate));
  Value* y = times(b, b.where(is_dropped, b.scalar_like(x, kLowestSelu), x), scale);
  return b.add(y, b.scalar_like(x, -scale * kLowestSelu * rate));
}

}  // namespace netgraft::torch
