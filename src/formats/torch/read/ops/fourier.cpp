// Fourier transforms, of signals as builder/fourier.hpp lays them out.
#include "builder/fourier.hpp"

#include <cmath>

#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Value* signal_of(Call& c, const Datum& datum) {
  if (datum.is(Kind::Complex)) return stacked_last(c, {c.tensor(datum.items()[0]), c.tensor(datum.items()[1])});
  return c.unsqueeze(c.operand(datum, floating(c.tensor(datum)->dtype())), {-1});
}

Result as_complex(Builder& b, Value* signal) {
  Value* real = part_of(b, signal, 0);
  return Result::complex(real, part_of(b, signal, 1));
}

Value* transformed(Call& c, Value* signal, int64_t axis, bool is_inverse, bool is_halved = false) {
  return transform_axis(c, c.machine.evaluation.target_opset, signal, axis, is_inverse, is_halved);
}

/// The real signal of that length whose spectrum starts with `half`, without any scaling.
Value* from_half(Call& c, Value* half, int64_t axis, Value* length) {
  return c.unsqueeze(part_of(c, transformed(c, whole_spectrum(c, half, axis, length), axis, true), 0), {-1});
}

Result transform(Call& c) {
  const std::string_view name = c.name().substr(4);
  const bool is_inverse = name.starts_with('i');
  const bool is_halved = name.contains('r');
  Value* x = signal_of(c, c.arg(0));
  const int64_t rank = x->rank() - 1;
  const Data lengths = c.has("n") ? Data{c.arg("n")} : c.has("s") ? c.arg("s").items() : Data();
  const Ints axes = c.has("dim") ? normalize_axes(c.ints_arg("dim"), rank)
                                 : axis_range(lengths.empty() ? 0 : rank - std::ssize(lengths), rank);
  require(!axes.empty() && axes[0] >= 0 && (lengths.empty() || lengths.size() == axes.size()),
          "its lengths don't fit its axes");
  Value* count = c.integer(1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool is_last = is_halved && i + 1 == axes.size();
    Value* length = size_of(c, x, axes[i]);
    if (is_last && is_inverse) length = c.op("Mul", {c.sub(length, c.integer(1)), c.integer(2)});
    if (!lengths.empty() && lengths[i] != Datum::of(int64_t{-1})) length = c.operand(lengths[i], DType::Int64);
    count = c.mul(count, length);
    x = is_last && is_inverse ? from_half(c, x, axes[i], length)
                              : transformed(c, with_length(c, x, axes[i], length), axes[i], is_inverse, is_last);
  }
  const std::string norm = c.has("norm") ? c.text_arg("norm") : "backward";
  count = c.cast(count, x->dtype());
  if (norm != (is_inverse ? "forward" : "backward")) x = c.div(x, norm == "ortho" ? c.op("Sqrt", {count}) : count);
  return is_halved && is_inverse ? part_of(c, x, 0) : as_complex(c, x);
}

Result shift(Call& c) {
  Value* x = c.self();
  for (const int64_t axis : c.axes("dim", x)) {
    Value* half = c.op("Div", {size_of(c, x, axis), c.integer(2)});
    x = roll(c, x, c.name() == "fft_fftshift" ? half : c.op("Neg", {half}), axis);
  }
  return x;
}

struct Framing {
  Framing(Call& c, DType dtype)
      : length(c.int_arg("n_fft")), hop(c.has("hop_length") ? c.int_arg("hop_length") : length / 4) {
    const int64_t width = c.has("win_length") ? c.int_arg("win_length") : length;
    require(hop > 0 && width > 0 && width <= length, "its hop and its window don't fit n_fft");
    window = c.has("window") ? c.operand("window", dtype) : c.fill(c.ints({width}), c.scalar(dtype, 1));
    window = c.pad(window, {(length - width) / 2, (length - width + 1) / 2});
  }
  /// [frames, length]
  Value* places(Builder& b, Value* frames) const {
    return b.op("Add", {b.op("Mul", {positions(b, frames, 1), b.integer(hop)}), positions(b, b.integer(length))});
  }

  int64_t length;
  int64_t hop;
  Value* window;
};

Result short_time(Call& c) {
  Value* x = c.self();
  const Framing framing(c, x->dtype());
  const int64_t axis = x->rank() - 1;
  if (c.flag("center")) {
    const Datum half = Datum::of(framing.length / 2);
    x = c.tensor(c.machine.call("aten::pad", {c.arg(0), c.heap().list({half, half}), c.arg("pad_mode")}));
  }
  Value* frames = c.op(
      "Div", {c.op("Sub", {size_of(c, x, axis), c.integer(framing.length - framing.hop)}), c.integer(framing.hop)});
  Value* pieces = c.unsqueeze(c.mul(c.gather(x, framing.places(c, frames), axis), framing.window), {-1});
  Value* spectrum = transformed(c, pieces, axis + 1, false, !c.has("onesided") || c.flag("onesided"));
  if (c.flag("normalized")) spectrum = times(c, spectrum, 1 / std::sqrt(framing.length));
  spectrum = swapped(c, spectrum, axis, axis + 1);
  return c.flag("return_complex") ? as_complex(c, spectrum) : spectrum;
}

/// Windows the frames along the last two axes of `pieces`, and adds them up where they overlap.
Value* overlap_and_add(Call& c, const Framing& framing, Value* pieces) {
  const int64_t axis = pieces->rank() - 1;
  Value* length = c.integer(framing.length);
  pieces = times(c, pieces, 1 / (c.flag("normalized") ? std::sqrt(framing.length) : framing.length));
  Value* frames = size_of(c, pieces, axis - 1);
  Value* places = framing.places(c, frames);
  Value* total = c.add(c.op("Mul", {c.sub(frames, c.integer(1)), c.integer(framing.hop)}), length);
  const auto overlapped = [&](Value* x) {
    const int64_t last = x->rank() - 2;
    Value* shape = c.concat({c.sizes_of(x, axis_range(0, last)), as_index_list(c, total)}, 0);
    const Values operands{c.fill(shape, c.scalar_like(x, 0)), flattened(c, places), merge_axes(c, x, last, last + 2)};
    return scatter_along(c, operands[0], last, operands[1], operands[2], "add");
  };
  Value* y = c.op("Div", {overlapped(c.mul(pieces, framing.window)),
                          overlapped(expanded_like(c, c.mul(framing.window, framing.window), places))});
  const int64_t margin = c.flag("center") ? framing.length / 2 : 0;
  y = c.slice(y, axis - 1, margin, margin > 0 && !c.has("length") ? -margin : INT64_MAX);
  return c.has("length") ? with_length(c, y, axis - 1, c.index("length")) : y;
}

Result inverse_short_time(Call& c) {
  Value* spectrum = swapped(c, c.arg(0).is(Kind::Complex) ? signal_of(c, c.arg(0)) : c.self(), -2, -3);
  const Framing framing(c, spectrum->dtype());
  const int64_t axis = spectrum->rank() - 2;
  if (!c.flag("return_complex"))
    return overlap_and_add(c, framing, part_of(c, from_half(c, spectrum, axis, c.integer(framing.length)), 0));
  Value* pieces = transformed(c, spectrum, axis, true);
  Value* real = overlap_and_add(c, framing, part_of(c, pieces, 0));
  return Result::complex(real, overlap_and_add(c, framing, part_of(c, pieces, 1)));
}

/// The transform of a Hermitian signal is the real transform the other way round, of its conjugate.
Result hermitian_transform(Call& c) {
  const bool is_inverse = c.name().starts_with("fft_i");
  const std::string norm = c.has("norm") ? c.text_arg("norm") : "backward";
  const Datum other_norm = c.heap().text(norm == "ortho" ? norm : norm == "forward" ? "backward" : "forward");
  const std::string op =
      fmt::format("aten::fft_{}rfft{}", is_inverse ? "" : "i", c.name().substr(c.name().rfind("fft") + 3));
  const Datum x = is_inverse ? c.arg(0) : c.machine.call("aten::conj", {c.arg(0)});
  const Datum y = c.machine.call(op, {x, c.arg(1), c.arg("dim"), other_norm});
  return is_inverse ? c.machine.call("aten::conj", {y}) : y;
}

}  // namespace

Family fourier_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"fft_fft fft_ifft fft_rfft fft_irfft", "self:Z, n=None, dim=-1, norm=None", transform},
      {"fft_fft2 fft_ifft2 fft_rfft2 fft_irfft2", "self:Z, s=None, dim=[-2;-1], norm=None", transform},
      {"fft_fftn fft_ifftn fft_rfftn fft_irfftn", "self:Z, s=None, dim=None, norm=None", transform},
      {"fft_fftshift fft_ifftshift", "self, dim=None", shift, Role::Moves},
      {"stft",
       "self, n_fft, hop_length=None, win_length=None, window=None, normalized=False, onesided:b=None, "
       "return_complex=None, align_to_window=None",
       short_time},
      {"stft",
       "self, n_fft, hop_length=None, win_length=None, window=None, center=True, pad_mode=reflect, normalized=False, "
       "onesided=None, return_complex=None, align_to_window=None",
       short_time},
      {"istft",
       "self:Z, n_fft, hop_length=None, win_length=None, window=None, center=True, normalized=False, ~onesided=None, "
       "length=None, return_complex=False",
       inverse_short_time},
      {"fft_hfft fft_ihfft", "self:Z, n=None, dim=-1, norm=None", hermitian_transform},
      {"fft_hfft2 fft_ihfft2", "self:Z, s=None, dim=[-2;-1], norm=None", hermitian_transform},
      {"fft_hfftn fft_ihfftn", "self:Z, s=None, dim=None, norm=None", hermitian_transform},
  });
  return kOperators;
}

}  // namespace netgraft::torch
