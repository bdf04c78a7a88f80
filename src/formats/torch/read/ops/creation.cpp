// New tensors: filled, counted, random or copied.
#include <numbers>

#include "formats/torch/read/ops/families.hpp"
#include "formats/torch/read/storage.hpp"

namespace netgraft::torch {
namespace {

Value* wanted_shape(Call& c) { return c.has("size") ? c.sizes("size") : c.shape_of(c.self()); }
DType own_dtype(Call& c, DType fallback = DType::Float32) {
  return c.dtype(c.has("self") ? c.self()->dtype() : fallback);
}

/// What empty() holds is not defined, so zeros serve.
template <int number>
Result filled(Call& c) {
  if (c.has("size")) c.layout = Layout::Contiguous;
  Value* shape = wanted_shape(c);
  const DType wanted = c.has("dtype") ? dtype_from_code(c.int_arg("dtype")) : own_dtype(c);
  if (is_arithmetic(wanted)) return c.fill(shape, c.scalar(own_dtype(c), number));
  const DType part = wanted == DType::Complex64 ? DType::Float32 : DType::Float64;
  Value* real = c.fill(shape, c.scalar(part, number));
  return Result::complex(real, c.fill(shape, c.scalar(part, 0)));
}

Result full(Call& c) {
  if (c.has("size")) c.layout = Layout::Contiguous;
  const Datum& value = c.has("value") ? c.arg("value") : c.arg("fill_value");
  Value* shape = wanted_shape(c);
  return c.fill(shape,
                as_scalar(c, c.operand(value, own_dtype(c, c.machine.operator_version < 5 ? DType::Float32
                                                                                          : c.promoted({value})))));
}

Result scalar_tensor(Call& c) { return c.operand("s", c.dtype(DType::Float32)); }

Datum first_number(const Datum& datum, int depth = 0) {
  require(depth < 32, "its lists are nested too deeply");
  return datum.is_sequence() && !datum.is_open_list() && !datum.items().empty()
             ? first_number(datum.items()[0], depth + 1)
             : datum;
}

Value* from_lists(Call& c, const Datum& datum, DType dtype, int depth = 0) {
  require(depth < 32, "its lists are nested too deeply");
  if (!datum.is_sequence()) return c.operand(datum, dtype);
  if (datum.is_open_list())
    return c.cast(c.op("ConcatFromSequence", {datum.cell->content.value}, {{"axis", 0}, {"new_axis", 1}}), dtype);
  c.heap().spend(datum.items().size());
  Values rows;
  for (const Datum& item : datum.items()) rows.push_back(c.unsqueeze(from_lists(c, item, dtype, depth + 1), {0}));
  return rows.empty() ? c.cast(c.ints({}), dtype) : c.concat(rows, 0);
}

Result tensor(Call& c) {
  const Datum first = first_number(c.arg(0));
  DType natural = first.is_open_list()  ? first.cell->content.value->dtype()
                  : first.is_sequence() ? DType::Float32
                                        : c.promoted({first});
  if (first.is_open_list() && is_float(natural)) natural = DType::Float32;
  if (c.arg(0).is(Kind::Tensor) && c.dtype(natural) == natural) return c.arg(0);
  return from_lists(c, c.arg(0), c.dtype(natural));
}

Result arange(Call& c) {
  const Data bounds{c.has("start") ? c.arg("start") : Datum::of(int64_t{0}), c.arg("end"),
                    c.has("step") ? c.arg("step") : Datum::of(int64_t{1})};
  const bool is_whole = !is_float(c.promoted(bounds));
  const DType dtype = c.dtype(is_whole ? DType::Int64 : DType::Float32);
  Values all;
  for (const Datum& bound : bounds)
    all.push_back(c.operand(bound, is_whole || dtype == DType::Int64 ? DType::Int64 : DType::Float64));
  if (!is_float(all[0]->dtype())) return c.cast(c.op("Range", all), dtype);
  // Runtimes add up the steps, and so gather errors.
  Value* count = c.cast(c.op("Ceil", {c.div(c.sub(all[1], all[0]), all[2])}), DType::Int64);
  if (is_integer(dtype))
    all = {c.cast(c.cast(all[0], dtype), DType::Float64), nullptr, c.cast(c.cast(all[2], dtype), DType::Float64)};
  return c.cast(c.add(all[0], c.mul(c.cast(positions(c, count), DType::Float64), all[2])), dtype);
}

Result dim_arange(Call& c) { return positions(c, size_of(c, c.self(), c.int_arg("dim"))); }

Result spaced(Call& c) {
  const DType dtype = c.dtype(DType::Float32);
  Value* count = c.has("steps") ? c.index("steps") : c.integer(100);
  Value* points = evenly_spaced(c, c.operand("start", dtype), c.operand("end", dtype), count);
  return c.cast(c.name() == "linspace" ? points : c.op("Pow", {c.operand("base", DType::Float64), points}), dtype);
}

Result eye(Call& c) {
  return c.cast(c.op("Equal", {positions(c, c.index("n"), 1), positions(c, c.index(c.has("m") ? "m" : "n"))}),
                c.dtype(DType::Float32));
}

Result window(Call& c) {
  const DType dtype = c.dtype(DType::Float32);
  Value* length = c.index("window_length");
  Value* period = c.cast(c.flag("periodic") ? length : c.sub(length, c.integer(1)), DType::Float32);
  Value* phase = c.div(c.cast(positions(c, length), DType::Float32), period);
  const auto number = [&](double value) { return c.scalar(DType::Float32, value); };
  const auto wave = [&](double weight, int turns) {
    return times(c, c.op("Cos", {times(c, phase, 2 * turns * std::numbers::pi)}), weight);
  };
  Value* shape = nullptr;
  if (c.name() == "bartlett_window") {
    shape = c.op("Sub", {number(1), c.op("Abs", {c.op("Sub", {times(c, phase, 2), number(1)})})});
  } else if (c.name() == "blackman_window") {
    shape = sum_of(c, {wave(0.08, 2), wave(-0.5, 1), number(0.42)});
  } else {
    shape = sum_of(
        c, {wave(c.has("beta") ? -c.real_arg("beta") : -0.5, 1), number(c.has("alpha") ? c.real_arg("alpha") : 0.5)});
  }
  return c.cast(c.op("Where", {compare(c, "Equal", length, 1), number(1), shape}), dtype);
}

Value* blank(Call& c) { return c.fill(wanted_shape(c), c.scalar(DType::Float32, 0)); }

/// low + draws * width, where the arguments may be missing.
Value* stretched(Call& c, Value* draws, std::string_view low, Value* width) {
  if (width != nullptr) draws = c.mul(draws, width);
  return c.has(low) ? c.add(draws, c.operand(low, draws->dtype())) : draws;
}

Result uniform(Call& c) {
  Value* draws = c.cast(random_like(c, blank(c)), own_dtype(c));
  return stretched(c, draws, "from",
                   c.has("to") ? c.scalar_like(draws, c.real_arg("to") - c.real_arg("from")) : nullptr);
}

Result normal(Call& c) {
  const bool is_shaped = c.has("size") || c.has("self");
  const DType dtype = own_dtype(c, is_shaped ? DType::Float32 : c.promoted({c.arg("mean"), c.arg("std")}));
  Value* like =
      is_shaped ? blank(c) : c.op("Add", {c.operand("mean", DType::Float32), c.operand("std", DType::Float32)});
  Value* draws = c.cast(c.op("RandomNormalLike", {like}), dtype);
  return stretched(c, draws, "mean", c.has("std") ? c.operand("std", dtype) : nullptr);
}

/// Unlike in normal(), the first argument is no mean.
Result fill_normally(Call& c) {
  c.machine.write(c.arg(0), normal(c).values[0]);
  return c.arg(0);
}

Result random_integers(Call& c) {
  Value* low = c.has("low") ? c.index("low") : c.integer(0);
  Value* width = c.sub(c.index("high"), low);
  Value* steps = c.mul(c.cast(random_like(c, blank(c)), DType::Float64), c.cast(width, DType::Float64));
  // A runtime may round a draw up to 1.
  return c.cast(c.add(low, floor_modulo(c, c.cast(steps, DType::Int64), width)), own_dtype(c, DType::Int64));
}

Result bernoulli(Call& c) {
  Value* draws = random_like(c, blank(c));
  return c.cast(c.op("Less", {draws, c.operand(c.has("p") ? "p" : "self", DType::Float32)}), c.self()->dtype());
}

Result multinomial(Call& c) {
  const int64_t count = c.int_arg("num_samples");
  require(c.flag("replacement") || count == 1, "drawing without replacement is not supported");
  return batched(c, c.self(), 2, [&](Value* weights) {
    return c.op("Multinomial", {c.op("Log", {c.cast(weights, DType::Float32)})},
                {{"dtype", DType::Int64}, {"sample_size", count}});
  });
}

Result clone(Call& c) { return c.self(); }

/// The source may have more leading axes, of size 1.
Result copy(Call& c) {
  Value* x = c.self();
  Value* source = c.operand("src", x->dtype());
  return expanded_like(c, c.squeeze(source, axis_range(0, std::max<int64_t>(source->rank() - x->rank(), 0))), x);
}

Result copy_to_complex(Call& c) {
  const Datum source = c.machine.call("aten::to", {c.arg("src"), c.machine.call("prim::dtype", {c.arg(0)})});
  Data parts;
  for (const size_t part : {0, 1})
    parts.push_back(c.machine.call("aten::copy", {c.arg(0).items()[part], source.items()[part]}));
  return c.heap().compound(Kind::Complex, parts);
}

}  // namespace

Family creation_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"zeros empty", "size, dtype=None", filled<0>},
      {"empty_strided", "size, ~stride, dtype=None", filled<0>},
      {"zeros_like empty_like zero", "self, dtype=None", filled<0>, Role::Moves},
      {"new_zeros new_empty", "self, size, dtype=None", filled<0>},
      {"ones", "size, dtype=None", filled<1>},
      {"ones_like", "self, dtype=None", filled<1>},
      {"new_ones", "self, size, dtype=None", filled<1>},
      {"full", "size, fill_value, dtype=None", full},
      {"full_like", "self, fill_value, dtype=None", full},
      {"new_full", "self, size, fill_value, dtype=None", full},
      {"fill", "self, value", full},
      {"scalar_tensor", "s, dtype=None", scalar_tensor},
      {"tensor as_tensor", "data, dtype=None", tensor},
      {"arange", "start:X, end:X, step:X=1, dtype=None", arange},
      {"arange", "end, dtype=None", arange},
      {"_dim_arange", "like, dim", dim_arange},
      {"linspace", "start, end, steps=None, dtype=None", spaced},
      {"logspace", "start, end, steps=None, base=10.0, dtype=None", spaced},
      {"eye", "n, m=None, dtype=None", eye},
      {"hann_window blackman_window bartlett_window", "window_length, periodic=True, dtype=None", window},
      {"hamming_window", "window_length, periodic=True, alpha=0.54, beta=0.46, dtype=None", window},
      {"rand", "size, dtype=None", uniform},
      {"rand_like", "self, dtype=None", uniform},
      {"uniform", "self, from=0.0, to=1.0", uniform},
      {"randn", "size, dtype=None", normal},
      {"randn_like", "self, dtype=None", normal},
      {"normal_", "self, mean=0.0, std=1.0", fill_normally},
      {"normal", "mean, std=1.0, size=None, dtype=None", normal},
      {"randint", "low, high:i, size, dtype=None", random_integers},
      {"randint", "high, size, dtype=None", random_integers},
      {"randint_like", "self, low, high, dtype=None", random_integers},
      {"randint_like", "self, high, dtype=None", random_integers},
      {"bernoulli", "self, p=None", bernoulli},
      {"multinomial", "self, num_samples, replacement=False", multinomial},
      {"clone lift_fresh_copy", "self", clone, Role::Moves},
      {"copy", "self, src:X, ~non_blocking=False", copy},
      {"copy", "self:C, src:Z, ~non_blocking=False", copy_to_complex},
  });
  return kOperators;
}

}  // namespace netgraft::torch
