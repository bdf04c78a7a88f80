// Tensors made from attributes and sizes, random ones too. Those keep their distribution, but not Paddle's numbers.
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/random.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

DType result_type(Context& c, DType fallback = DType::Float32) { return type_attr(c, "dtype", fallback); }

/// A ProgramDesc repeats the number as text, because its `value` is a float32.
Value* fill_value(Context& c, size_t index, DType dtype) {
  const std::string text = c.text_attr("str_value", "");
  if (text.empty() || c.optional_input(index) != nullptr) return scalar_argument(c, index, "value", dtype, 0);
  c.ignore("value");
  if (const auto integer = parse_integer(text)) return c.cast(c.integer(*integer), dtype);
  const auto real = parse_real(text);
  require(real.has_value(), "its value '{}' is no number", text);
  return c.scalar(dtype, *real);
}

/// The attribute `shape`, with one size taken from the operand.
Value* batch_shape(Context& c) {
  Values sizes;
  for (const int64_t size : c.ints_attr("shape")) sizes.push_back(c.ints({size}));
  const int64_t axis = normalize_axis(c.int_attr("output_dim_idx", 0), std::ssize(sizes));
  sizes[axis] = c.sizes_of(c.input(0), {c.int_attr("input_dim_idx", 0)});
  return c.concat(sizes, 0);
}

Outputs full(Context& c) {
  Value* shape = required_ints(c, 1, "shape");
  return c.fill(shape, fill_value(c, 0, result_type(c)));
}

Outputs full_like(Context& c) {
  Value* shape = c.shape_of(c.input(0));
  return c.fill(shape, fill_value(c, 1, result_type(c, c.input(0)->dtype())));
}

Outputs full_like_batch(Context& c) {
  Value* shape = batch_shape(c);
  return c.fill(shape, fill_value(c, 1, result_type(c)));
}

Outputs empty(Context& c) {
  Value* shape = required_ints(c, 0, "shape");
  return c.fill(shape, c.scalar(result_type(c), 0));
}

Outputs integer_list(Context& c) { return c.cast(c.ints(c.ints_attr("value")), result_type(c, DType::Int64)); }
Outputs assign_value(Context& c) { return listed_values(c, result_type(c)); }

Outputs arange(Context& c) {
  const DType dtype = result_type(c, c.input(0)->dtype());
  const DType wide = is_float(dtype) && bit_width(dtype) < 32 ? DType::Float32 : widely_supported(dtype);
  Values bounds;
  for (size_t i = 0; i < 3; ++i) bounds.push_back(c.cast(as_scalar(c, c.input(i)), wide));
  return c.cast(c.op("Range", bounds), dtype);
}

Outputs linspace(Context& c) {
  const DType dtype = result_type(c, c.input(0)->dtype());
  const auto end = [&](size_t index) { return c.cast(as_scalar(c, c.input(index)), dtype); };
  return c.cast(evenly_spaced(c, end(0), end(1), as_index(c, c.input(2))), dtype);
}

Outputs eye(Context& c) {
  Value* rows = scalar_argument(c, 0, "num_rows", DType::Int64, 0);
  Value* columns = scalar_argument(c, 1, "num_columns", DType::Int64, -1);
  if (constant_scalar(columns) == -1) columns = rows;
  return c.cast(c.op("Equal", {positions(c, rows, 1), positions(c, columns)}), result_type(c));
}

Outputs one_hot(Context& c) {
  c.ignore("allow_out_of_range");  // Without it, such an index is an error. With it, it marks nothing, as here.
  Value* depth = scalar_argument(c, 1, "depth", DType::Int64, -1);
  return c.cast(one_hot_mask(c, c.input(0), depth, -1), result_type(c));
}

Outputs sequence_mask(Context& c) {
  Value* lengths = c.cast(c.input(0), DType::Int64);
  Value* width = scalar_argument(c, 1, "maxlen", DType::Int64, -1);
  if (constant_scalar(width).value_or(0) < 0) width = c.reduce("ReduceMax", lengths, all_axes(lengths), false);
  Value* mask = c.op("Less", {positions(c, width), c.unsqueeze(lengths, {-1})});
  return c.cast(mask, type_attr(c, "out_dtype", DType::Int64));
}

Outputs meshgrid(Context& c) {
  Values vectors = required_list(c, 0);
  for (Value*& vector : vectors) vector = flattened(c, vector);
  return grid_of(c, vectors);
}

template <bool upper>
Outputs triangle(Context& c) {
  Value* diagonal = c.integer(c.int_attr("diagonal", 0));
  Value* kept = c.op("Trilu", {widened(c, c.input(0)), diagonal}, {{"upper", !c.flag("lower", !upper)}});
  return c.cast(kept, c.input(0)->dtype());
}

/// `op` is RandomUniform or RandomNormal. A seeded node stays seeded.
Value* draw(Context& c, const std::string& op, Value* shape, DType dtype, Attributes attributes = {}) {
  attributes.set({"dtype", dtype == DType::Float64 ? dtype : DType::Float32});
  if (const int64_t seed = c.int_attr("seed", 0); seed != 0) attributes.set({"seed", static_cast<double>(seed)});
  return c.cast(random_of_shape(c, op, shape, attributes), dtype);
}

Outputs gaussian(Context& c) {
  Value* shape = required_ints(c, 0, "shape");
  return draw(c, "RandomNormal", shape, result_type(c),
              {{"mean", c.real_attr("mean", 0)}, {"scale", c.real_attr("std", 1)}});
}

Value* uniform_of(Context& c, Value* shape) {
  require(c.int_attr("diag_num", 0) == 0, "a fixed diagonal is not supported");
  c.ignore("diag_step");
  c.ignore("diag_val");
  return draw(c, "RandomUniform", shape, result_type(c),
              {{"low", known_number(c, 1, "min", -1)}, {"high", known_number(c, 2, "max", 1)}});
}

Outputs uniform(Context& c) { return uniform_of(c, required_ints(c, 0, "shape")); }
Outputs uniform_like_batch(Context& c) { return uniform_of(c, batch_shape(c)); }

Outputs random_integers(Context& c) {
  const double width = number_attr(c, "high") - number_attr(c, "low");
  Value* reals = draw(c, "RandomUniform", required_ints(c, 0, "shape"), DType::Float64);
  Value* offsets = c.cast(times(c, reals, width), DType::Int64);
  return c.cast(c.add(offsets, c.integer(c.int_attr("low"))), result_type(c, DType::Int64));
}

Outputs multinomial(Context& c) {
  Value* weights = c.cast(c.input(0), DType::Float32);
  if (!c.flag("replacement")) {
    // Each class waits an exponential time, at the rate of its weight. The first to arrive are the sample.
    Value* logarithms = c.op("Log", {draw(c, "RandomUniform", c.shape_of(weights), DType::Float32)});
    Value* count = as_index_list(c, scalar_argument(c, 1, "num_samples", DType::Int64, 1));
    return c.op_n("TopK", {c.div(logarithms, weights), count}, 2)[1];
  }
  const Ints added = weights->rank() == 1 ? Ints{0} : Ints();
  const Attributes attributes{{"sample_size", known_int(c, 1, "num_samples", 1)}, {"dtype", DType::Int64}};
  return c.squeeze(c.op("Multinomial", {c.op("Log", {c.unsqueeze(weights, added)})}, attributes), added);
}

Outputs empty_like(Context& c) {
  Value* shape = c.shape_of(c.input(0));
  return c.fill(shape, c.scalar(result_type(c, c.input(0)->dtype()), 0));
}

/// The first releases take a column of indices.
Outputs one_hot_of_column(Context& c) { return c.squeeze(one_hot(c).values[0], {-2}); }

Outputs bernoulli(Context& c) {
  Value* x = c.input(0);
  return c.cast(c.op("Less", {draw(c, "RandomUniform", c.shape_of(x), x->dtype()), x}), x->dtype());
}

}  // namespace

Family creation_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"arange", "range", arange, "Start End Step"},
      {"assign_value assign_value_", "assign_value", assign_value, "-"},
      {"bernoulli", "bernoulli", bernoulli},
      {"empty", "empty", empty, "ShapeTensor|ShapeTensorList"},
      {"empty_like", "", empty_like},
      {"eye", "eye", eye, "num_rows num_columns"},
      {"full full_with_tensor", "fill_constant", full, "ValueTensor ShapeTensor|ShapeTensorList"},
      {"full_batch_size_like", "fill_constant_batch_size_like", full_like_batch, "Input"},
      {"full_int_array", "", integer_list},
      {"full_like", "fill_any_like fill_zeros_like", full_like, "X value"},
      {"gaussian", "gaussian_random", gaussian, "ShapeTensor|ShapeTensorList"},
      {"linspace", "linspace", linspace, "Start Stop Num"},
      {"meshgrid", "meshgrid", meshgrid},
      {"multinomial", "multinomial", multinomial, "X num_samples"},
      {"one_hot", "one_hot_v2", one_hot, "X depth_tensor"},
      {"", "one_hot", one_hot_of_column, "X depth_tensor"},
      {"randint", "randint", random_integers, "ShapeTensor|ShapeTensorList"},
      {"sequence_mask", "sequence_mask", sequence_mask, "X MaxLenTensor", "Y"},
      {"tril", "", triangle<false>},
      {"triu", "tril_triu", triangle<true>},
      {"uniform", "uniform_random", uniform, "ShapeTensor|ShapeTensorList min max"},
      {"", "uniform_random_batch_size_like", uniform_like_batch, "Input"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
