#include "builder/stand_ins.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft {

Tensor stand_in(std::string_view name, DType dtype, const Ints& shape) {
  require(is_arithmetic(dtype), "there are no random weights of type {}", dtype);
  const int64_t count = element_count(shape);
  double low = 0.5;
  double high = 1;
  if (shape.size() > 1 && count > 0) {
    high = 1 / std::sqrt(static_cast<double>(count) / static_cast<double>(shape[0]));
    low = -high;
  }
  if (!is_float(dtype)) low = high = 0;
  return Tensor::computed(dtype, shape, {}, [=, seed = std::string(name)](char* out) {
    constexpr int64_t kChunk = 1024;
    std::seed_seq sequence(seed.begin(), seed.end());
    std::minstd_rand generator(sequence);
    Reals values;
    for (int64_t first = 0; first < count; first += kChunk) {
      values.resize(std::min(kChunk, count - first));
      for (double& value : values)
        value = low + ((high - low) * static_cast<double>(generator()) / std::minstd_rand::max());
      encode(values, dtype, out + (first * (bit_width(dtype) / 8)));
    }
  });
}

void mark_random_weights(Model& model) {
  log::warning("The weights are random: the result is good for measuring speed, and for nothing else");
  model.metadata.emplace_back("netgraft.random_weights", "true");
}

}  // namespace netgraft
