// Random operators. They keep their distribution, but no runtime draws TensorFlow's numbers. For that reason the
// stateless ones, whose result is a function of their inputs, are not here.
#include "formats/tensorflow/read/ops/random.hpp"

#include <array>

#include "builder/indexing.hpp"
#include "builder/random.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

/// A seeded node stays seeded, and nodes with different seeds stay independent. ONNX's seed is a float32.
Attributes seeded(Context& c, Attributes attributes) {
  constexpr uint64_t kLargestPrimeInFloat = 16777213;
  const uint64_t graph_seed = c.int_attr("seed", 0);
  const uint64_t node_seed = c.int_attr("seed2", 0);
  if (graph_seed == 0 && node_seed == 0) return attributes;
  attributes.set({"seed", static_cast<double>(((graph_seed * 65599) + node_seed) % kLargestPrimeInFloat)});
  return attributes;
}

Outputs uniform(Context& c) {
  const DType dtype = c.dtype_attr("dtype");
  if (bit_width(dtype) > 16) return draw(c, "RandomUniform", c.input(0), dtype);
  // TensorFlow draws the bits of a mantissa, so the result never rounds up to 1.
  Value* levels = c.scalar(DType::Float32, dtype == DType::Float16 ? 1024 : 128);
  Value* level = c.op("Floor", {c.mul(draw(c, "RandomUniform", c.input(0), DType::Float32), levels)});
  return c.cast(c.div(level, levels), dtype);
}

Outputs normal(Context& c) {
  const DType dtype = c.dtype_attr("dtype");
  return c.cast(draw(c, "RandomNormal", c.input(0), bit_width(dtype) > 16 ? dtype : DType::Float32), dtype);
}

Outputs uniform_integers(Context& c) {
  Value* low = c.cast(c.input(1), DType::Int64);
  Value* width = c.op("Sub", {c.cast(c.input(2), DType::Float64), c.cast(low, DType::Float64)});
  Value* offset = c.cast(c.mul(draw(c, "RandomUniform", c.input(0), DType::Float64), width), DType::Int64);
  return c.cast(c.add(offset, low), c.dtype_attr("Tout"));
}

Outputs multinomial(Context& c) {
  const Attributes attributes = seeded(
      c, {{"sample_size", c.int_input(1, "number of samples")}, {"dtype", c.dtype_attr("output_dtype", DType::Int64)}});
  return c.op("Multinomial", {c.cast(c.input(0), DType::Float32)}, attributes);
}

/// Sorts the rows by random keys.
Outputs shuffle(Context& c) {
  Value* x = c.input(0);
  if (x->has_rank() && x->rank() == 0) {
    seeded(c, {});
    return x;
  }
  Value* count = c.sizes_of(x, {0});
  return gather_batched(c, x, c.op_n("TopK", {draw(c, "RandomUniform", count, DType::Float64), count}, 2)[1], 0, 0);
}

}  // namespace

Value* draw(Context& c, const std::string& op, Value* shape, DType dtype) {
  return random_of_shape(c, op, shape, seeded(c, {{"dtype", dtype}}));
}

Family random_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Multinomial", multinomial},
      {"RandomShuffle", shuffle},
      {"RandomStandardNormal", normal},
      {"RandomUniform", uniform},
      {"RandomUniformInt", uniform_integers},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
