// Fourier transforms over the last axes, and features of sound. Signals are as builder/fourier.hpp lays them out.
#include "builder/fourier.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "builder/complex.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

Value* complex_signal(Context& c) {
  const ComplexParts z = complex_parts(c, c.input(0));
  return stacked_last(c, {z.real, z.imaginary});
}

Value* as_complex(Builder& b, Value* signal) { return complex_of(b, {part_of(b, signal, 0), part_of(b, signal, 1)}); }

Ints last_axes(const Context& c, int64_t count) {
  const int64_t rank = c.input(0)->rank();
  require(rank >= count, "its operand should have at least {} axes, not {}", count, rank);
  return axis_range(rank - count, rank);
}

Value* stated_length(Context& c, size_t index) { return as_index(c, list_item(c, c.input(1), index)); }

Value* divided_by_count(Builder& b, Value* x, const Ints& axes) {
  return b.div(x, b.cast(count_along(b, x, axes), x->dtype()));
}

template <int64_t count, bool is_inverse>
Outputs complex_transform(Context& c) {
  const Ints axes = last_axes(c, count);
  Value* x = complex_signal(c);
  for (const int64_t axis : axes) x = transform_axis(c, c.target_opset(), x, axis, is_inverse);
  return as_complex(c, is_inverse ? divided_by_count(c, x, axes) : x);
}

template <int64_t count>
Outputs from_real(Context& c) {
  const Ints axes = last_axes(c, count);
  Value* x = c.input(0);
  for (size_t i = 0; i < count; ++i) x = with_length(c, x, axes[i], stated_length(c, i));
  x = transform_axis(c, c.target_opset(), c.unsqueeze(x, {-1}), axes.back(), false, true);
  for (size_t i = 0; i + 1 < count; ++i) x = transform_axis(c, c.target_opset(), x, axes[i], false);
  return as_complex(c, x);
}

template <int64_t count>
Outputs to_real(Context& c) {
  const Ints axes = last_axes(c, count);
  Value* x = complex_signal(c);
  for (size_t i = 0; i + 1 < count; ++i) {
    x = transform_axis(c, c.target_opset(), with_length(c, x, axes[i], stated_length(c, i)), axes[i], true);
  }
  x = transform_axis(c, c.target_opset(), whole_spectrum(c, x, axes.back(), stated_length(c, count - 1)), axes.back(),
                     true);
  return divided_by_count(c, part_of(c, x, 0), axes);
}

/// From [samples, channels] to [channels, frames, bins], through a periodic Hann window padded to a power of two.
Outputs spectrogram(Context& c) {
  constexpr int64_t kWidestWindow = 1 << 24;
  const int64_t width = c.int_attr("window_size");
  const int64_t stride = c.int_attr("stride");
  require(width > 1 && width <= kWidestWindow && stride > 0, "its window size or its stride is out of range");
  Reals window;
  for (int64_t i = 0; i < width; ++i) window.push_back(0.5 - (0.5 * std::cos(2 * std::numbers::pi * i / width)));
  Value* samples = c.transpose(c.input(0), {1, 0});
  Value* frames = c.gather(samples, window_places(c, size_of(c, samples, 1), c.integer(width), c.integer(stride)), 1);
  frames = c.mul(frames, c.constant(Tensor::of_reals(DType::Float32, {width}, window)));
  frames = with_length(c, frames, 2, c.integer(std::bit_ceil<uint64_t>(width)));
  Value* spectrum = transform_axis(c, c.target_opset(), c.unsqueeze(frames, {3}), 2, false, true);
  Value* power = squared_size(c, {part_of(c, spectrum, 0), part_of(c, spectrum, 1)});
  return c.flag("magnitude_squared") ? power : c.op("Sqrt", {power});
}

/// [bins, bands]: triangles of height 1, evenly spaced on the mel scale.
Tensor mel_filters(Context& c, int64_t bins, int64_t bands) {
  const double lowest = c.real_attr("lower_frequency_limit", 20);
  const double highest = c.real_attr("upper_frequency_limit", 4000);
  const double hertz_per_bin = 0.5 * c.int_input(1, "sample rate") / (bins - 1);
  require(hertz_per_bin > 0 && lowest >= 0 && lowest < highest && highest / hertz_per_bin < bins,
          "its frequency limits don't fit its sample rate");
  const auto mel = [](double hertz) { return std::log1p(hertz / 700); };
  const double spacing = (mel(highest) - mel(lowest)) / (bands + 1);
  Reals weights(bins * bands);
  // The bin that is nearest to the lower limit is left out, even if it lies above it.
  for (auto bin = static_cast<int64_t>(1.5 + (lowest / hertz_per_bin)); bin <= highest / hertz_per_bin; ++bin) {
    const double place = (mel(bin * hertz_per_bin) - mel(lowest)) / spacing;
    for (int64_t band = 0; band < bands; ++band) {
      weights[(bin * bands) + band] = std::max(0.0, 1 - std::abs(place - 1 - band));
    }
  }
  return Tensor::of_reals(DType::Float32, {bins, bands}, weights);
}

/// The cosine transform of the logarithms of the mel bands, from squared magnitudes.
Outputs cepstrum(Context& c) {
  constexpr int64_t kMostBands = 1 << 10;
  const int64_t bins = c.input(0)->dim(2).constant().value_or(0);
  require(bins > 1, "the number of its bins must be known when converting; fix it with --input-shapes");
  const int64_t bands = c.int_attr("filterbank_channel_count", 40);
  const int64_t count = c.int_attr("dct_coefficient_count", 13);
  require(count > 0 && count <= bands && bands <= kMostBands, "its numbers of bands and coefficients are out of range");
  Reals cosines;
  for (int64_t band = 0; band < bands; ++band) {
    for (int64_t k = 0; k < count; ++k) {
      cosines.push_back(std::sqrt(2.0 / bands) * std::cos(std::numbers::pi * k * (band + 0.5) / bands));
    }
  }
  Value* energies = c.op("MatMul", {c.op("Sqrt", {c.input(0)}), c.constant(mel_filters(c, bins, bands))});
  Value* logarithms = c.op("Log", {c.op("Max", {energies, c.scalar_like(energies, 1e-12)})});
  return c.op("MatMul", {logarithms, c.constant(Tensor::of_reals(DType::Float32, {bands, count}, cosines))});
}

}  // namespace

Family fourier_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AudioSpectrogram", spectrogram},
      {"FFT", complex_transform<1, false>},
      {"FFT2D", complex_transform<2, false>},
      {"FFT3D", complex_transform<3, false>},
      {"IFFT", complex_transform<1, true>},
      {"IFFT2D", complex_transform<2, true>},
      {"IFFT3D", complex_transform<3, true>},
      {"IRFFT", to_real<1>},
      {"IRFFT2D", to_real<2>},
      {"IRFFT3D", to_real<3>},
      {"Mfcc", cepstrum},
      {"RFFT", from_real<1>},
      {"RFFT2D", from_real<2>},
      {"RFFT3D", from_real<3>},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
