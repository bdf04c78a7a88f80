// Colour operators. Channels are the last axis.
#include <array>

#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

Value* fraction_of(Builder& b, Value* x) { return b.sub(x, b.op("Floor", {x})); }
Value* unit_clip(Builder& b, Value* x) { return b.clip(x, b.scalar_like(x, 0), b.scalar_like(x, 1)); }

/// 0 unless the divisor is positive.
Value* ratio(Builder& b, Value* dividend, Value* divisor) {
  Value* zero = b.scalar_like(dividend, 0);
  return b.where(b.op("Greater", {divisor, zero}), b.div(dividend, divisor), zero);
}

/// A colour as its hue in turns, its largest channel, and how far below that the smallest is.
struct Chroma {
  Value* hue;
  Value* largest;
  Value* range;
};

Chroma chroma_of(Builder& b, Value* image) {
  const Values rgb = b.split(image, -1, {1, 1, 1});
  Value* largest = b.op("Max", rgb);
  Value* range = b.sub(largest, b.op("Min", rgb));
  // Six times the hue, times the range, if this channel is the largest.
  const auto around = [&](int channel) {
    return b.add(b.sub(rgb[(channel + 1) % 3], rgb[(channel + 2) % 3]),
                 b.mul(range, b.scalar_like(image, 2 * channel)));
  };
  const auto unless_largest = [&](int channel, Value* otherwise) {
    Value* is_smaller = b.op("Less", {rgb[channel], largest});
    return b.where(is_smaller, otherwise, around(channel));
  };
  Value* scaled = unless_largest(0, unless_largest(1, around(2)));
  return {fraction_of(b, ratio(b, scaled, b.mul(range, b.scalar_like(image, 6)))), largest, range};
}

Value* rgb_of(Builder& b, const Chroma& chroma) {
  const auto per_channel = [&](const Reals& values) {
    return b.constant(Tensor::of_reals(chroma.hue->dtype(), {3}, values));
  };
  Value* distance = b.op("Abs", {b.sub(b.mul(chroma.hue, b.scalar_like(chroma.hue, 6)), per_channel({3, 2, 4}))});
  Value* shortfall = unit_clip(b, b.add(b.mul(distance, per_channel({-1, 1, 1})), per_channel({2, -1, -1})));
  return b.sub(chroma.largest, b.mul(chroma.range, shortfall));
}

Outputs rgb_to_hsv(Context& c) {
  const Chroma chroma = chroma_of(c, c.input(0));
  return c.concat({chroma.hue, ratio(c, chroma.range, chroma.largest), chroma.largest}, -1);
}

Outputs hsv_to_rgb(Context& c) {
  const Values hsv = c.split(c.input(0), -1, {1, 1, 1});
  return rgb_of(c, {hsv[0], hsv[2], c.mul(hsv[1], hsv[2])});
}

Value* amount(Context& c) { return c.cast(c.input(1), c.input(0)->dtype()); }

Outputs adjust_hue(Context& c) {
  Chroma chroma = chroma_of(c, c.input(0));
  chroma.hue = fraction_of(c, c.add(chroma.hue, amount(c)));
  return rgb_of(c, chroma);
}

Outputs adjust_saturation(Context& c) {
  Chroma chroma = chroma_of(c, c.input(0));
  Value* saturation = ratio(c, chroma.range, chroma.largest);
  chroma.range = c.mul(unit_clip(c, c.mul(saturation, amount(c))), chroma.largest);
  return rgb_of(c, chroma);
}

Outputs adjust_contrast(Context& c) {
  Value* mean = c.reduce("ReduceMean", c.input(0), {-3, -2}, true);
  Value* deviation = c.sub(c.input(0), mean);
  return c.add(c.mul(deviation, amount(c)), mean);
}

}  // namespace

Family color_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AdjustContrastv2", adjust_contrast},
      {"AdjustHue", adjust_hue},
      {"AdjustSaturation", adjust_saturation},
      {"HSVToRGB", hsv_to_rgb},
      {"RGBToHSV", rgb_to_hsv},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
