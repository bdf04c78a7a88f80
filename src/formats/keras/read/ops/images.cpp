// Resizing and cropping of images, as tf.image does them, and the layers that augment images in training.
#include <algorithm>
#include <array>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "builder/resize.hpp"
#include "formats/keras/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/rounding.hpp"
#include "support/text.hpp"

namespace netgraft::keras {
namespace {

/// Runs `work` on [N, H, W, C], whatever the format and with or without a batch.
Value* on_images(Context& c, Value* x, const auto& work) {
  const Format format(c, 2);
  const bool is_single = x->rank() == 3;
  x = format.checked(is_single ? c.unsqueeze(x, {0}) : x);
  x = format.channels_first ? c.channels_first(work(c.channels_last(x))) : work(x);
  return is_single ? c.squeeze(x, {0}) : x;
}

/// Whether a later operator rounds the result, perhaps after clipping or scaling it.
bool is_rounded_later(const Node& node, int depth = 3) {
  return std::ranges::any_of(node.output()->uses(), [&](const Use& use) {
    const Node& user = *use.user;
    const std::string op = lowercase(user.op.substr(user.op.find('.') + 1));
    if (op == "round" || op == "floor" || op == "ceil") return true;
    if (op == "cast") return user.attributes.text("dtype", "").contains("int");
    const bool passes_on = op.starts_with("clip") || op == "multiply" || op == "add" || op == "rescaling";
    return passes_on && depth > 0 && is_rounded_later(user, depth - 1);
  });
}

/// tf.image.resize, whose result is float32 unless it is `nearest`.
Value* resized(Context& c, Value* x, Value* sizes, const std::string& method, bool antialias = false) {
  const Attributes centred{{"half_pixel_centers", 1}};
  if (method == "nearest") return tf_op(c, "ResizeNearestNeighbor", {x, sizes}, centred);
  if (method == "area") return tf_op(c, "ResizeArea", {x, sizes});
  if (!antialias && method == "bilinear") {
    const bool is_restored = is_keras_3(c) && !is_float(x->dtype());
    Attributes attributes = centred;
    attributes.set({tensorflow::kIsRounded, is_restored || is_rounded_later(c.source())});
    return tf_op(c, "ResizeBilinear", {x, sizes}, attributes);
  }
  if (!antialias && method == "bicubic") return tf_op(c, "ResizeBicubic", {x, sizes}, centred);
  const std::string kernel = method == "bilinear" ? "triangle" : method == "bicubic" ? "keyscubic" : method;
  Value* scales = c.op("Div", {c.cast(sizes, DType::Float32), c.cast(c.sizes_of(x, {1, 2}), DType::Float32)});
  return tf_op(c, "ScaleAndTranslate", {x, sizes, scales, c.fill(c.ints({2}), c.scalar_like(scales, 0))},
               {{"kernel_type", kernel}, {"antialias", antialias}});
}

/// Keras 3 gives a resized image its type back.
Value* restored(Builder& b, Value* image, DType dtype) {
  if (image->dtype() == dtype || is_float(dtype)) return b.cast(image, dtype);
  image = b.op("Round", {image});
  if (bit_width(dtype) >= 32 && !is_unsigned(dtype)) return b.cast(image, dtype);
  const double count = std::ldexp(1, bit_width(dtype));
  const double lowest = is_unsigned(dtype) ? 0 : -count / 2;
  return b.cast(clipped(b, image, lowest, lowest + count - 1), dtype);
}

Value* middle(Builder& b, Value* x, Value* sizes) {
  Value* starts = b.div(b.sub(b.sizes_of(x, {1, 2}), sizes), b.integer(2));
  return b.op("Slice", {x, starts, b.add(starts, sizes), b.ints({1, 2})});
}

/// The height that fits the width of `x`, and the width that fits its height, at the ratio of `target`.
Value* sizes_at_ratio(Builder& b, Value* x, const Ints& target) {
  return b.div(b.mul(b.sizes_of(x, {2, 1}), b.ints(target)), b.ints({target[1], target[0]}));
}

Value* cropped_to_ratio(Builder& b, Value* x, const Ints& target) {
  Value* sizes = b.op("Min", {b.sizes_of(x, {1, 2}), sizes_at_ratio(b, x, target)});
  return middle(b, x, b.op("Max", {sizes, b.integer(1)}));
}

Value* padded_to_ratio(Builder& b, Value* x, const Ints& target, double filler) {
  Value* lack = b.op("Sub", {sizes_at_ratio(b, x, target), b.sizes_of(x, {1, 2})});
  Value* side = b.div(b.op("Max", {lack, b.integer(0)}), b.integer(2));
  return b.op("Pad",
              {x, b.concat({b.ints({0}), side, b.ints({0, 0}), side, b.ints({0})}, 0), b.scalar_like(x, filler)});
}

Ints checked_size(Ints size) {
  require(std::ranges::min(size) > 0 && std::ranges::max(size) <= INT32_MAX, "its size is out of range");
  return size;
}

Ints height_and_width(Context& c) { return checked_size({c.int_attr("height"), c.int_attr("width")}); }

Value* fitted(Context& c, Value* images, const Ints& size) {
  c.choice_attr("fill_mode", {"constant"});
  const double filler = number(c, "fill_value", 0);
  const bool pads = c.flag("pad_to_aspect_ratio");
  return on_images(c, images, [&](Value* x) {
    if (c.flag("crop_to_aspect_ratio")) x = cropped_to_ratio(c, x, size);
    if (pads) x = padded_to_ratio(c, x, size, filler);
    return resized(c, x, c.ints(size), c.text_attr("interpolation"), c.flag("antialias"));
  });
}

Outputs resizing(Context& c) {
  Value* y = fitted(c, is_keras_3(c) ? raw_input(c) : real_input(c), height_and_width(c));
  return is_keras_3(c) ? restored(c, y, raw_input(c)->dtype()) : c.cast(y, compute_dtype(c));
}

Outputs resize_operator(Context& c) {
  Value* x = first(c);
  return restored(c, fitted(c, x, checked_size(integers(c, "size", 2))), x->dtype());
}

Outputs tensorflow_resize(Context& c) {
  require(!c.flag("preserve_aspect_ratio"), "preserve_aspect_ratio is not supported");
  return on_images(c, first(c), [&](Value* x) {
    return resized(c, x, tensor(c, "size", DType::Int64), c.text_attr("method", "bilinear"), c.flag("antialias"));
  });
}

Value* zoomed_to_fill(Context& c, Value* x, const Ints& size) {
  return c.cast(resized(c, cropped_to_ratio(c, x, size), c.ints(size), "bilinear"), x->dtype());
}

/// An image that is too small is enlarged.
Outputs center_crop(Context& c) {
  const Ints size = height_and_width(c);
  return on_images(c, real_input(c), [&](Value* x) {
    Value* spare = c.reduce("ReduceMin", c.sub(c.sizes_of(x, {1, 2}), c.ints(size)), {0}, false);
    // This needs the context, so it is built outside its branch. It is valid for any size.
    Value* zoomed = zoomed_to_fill(c, x, size);
    return conditional(
        c, compare(c, "Less", spare, 0), [&](Builder&) { return Values{zoomed}; },
        [&](Builder& b) { return Values{middle(b, x, b.ints(size))}; })[0];
  });
}

Outputs random_crop(Context& c) {
  const Ints size = height_and_width(c);
  return on_images(c, is_keras_3(c) ? raw_input(c) : real_input(c), [&](Value* x) {
    if (!is_keras_3(c)) return zoomed_to_fill(c, x, size);
    require(x->dim(1) == size[0] && x->dim(2) == size[1],
            "releases of Keras 3 disagree on what it does in inference; replace it with CenterCrop or Resizing");
    return x;
  });
}

Outputs up_sampling(Context& c) {
  const Format format(c, spatial_rank(c));
  const Ints factors = checked_size(integers(c, "size", format.rank));
  Value* x = format.checked(input(c));
  if (const std::string method = c.text_attr("interpolation", "nearest"); method != "nearest") {
    return on_images(c, x, [&](Value* image) {
      Value* y = resized(c, image, c.mul(c.sizes_of(image, {1, 2}), c.ints(factors)), method);
      return is_keras_3(c) ? restored(c, y, x->dtype()) : y;
    });
  }
  if (format.rank == 2 && is_float(x->dtype()) && x->dtype() != DType::Float64) {
    Value* planes = format.to_onnx(c, x);
    Value* sizes = c.mul(c.sizes_of(planes, {2, 3}), c.ints(factors));
    return format.from_onnx(c, resize_to(c, planes, sizes, {Interpolation::Nearest, Sampling::Asymmetric}));
  }
  for (int64_t i = 0; i < format.rank; ++i) x = repeat_each(c, x, c.ints({factors[i]}), format.spatial_axes()[i]);
  return x;
}

/// Its config says what it does in training. In Keras 3 only some of these give the image the layer's type.
template <bool casts>
Outputs augmentation(Context& c) {
  for (const Attribute& attribute : c.source().attributes) c.ignore(attribute.name);
  Weights(c).finish();
  return casts || !is_keras_3(c) ? real_input(c) : raw_input(c);
}

Outputs random_size(Context& c) {
  augmentation<true>(c);
  return input(c);
}

}  // namespace

Family image_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AugMix", augmentation<true>},
      {"CenterCrop", center_crop},
      {"CutMix", augmentation<true>},
      {"MixUp", augmentation<false>},
      {"RandAugment", augmentation<true>},
      {"RandomBrightness", augmentation<false>},
      {"RandomColorDegeneration", augmentation<false>},
      {"RandomColorJitter", augmentation<false>},
      {"RandomContrast", augmentation<false>},
      {"RandomCrop", random_crop},
      {"RandomElasticTransform", augmentation<true>},
      {"RandomErasing", augmentation<true>},
      {"RandomFlip", augmentation<true>},
      {"RandomGaussianBlur", augmentation<true>},
      {"RandomGrayscale", augmentation<false>},
      {"RandomHeight", random_size},
      {"RandomHue", augmentation<false>},
      {"RandomInvert", augmentation<false>},
      {"RandomPerspective", augmentation<true>},
      {"RandomPosterization", augmentation<false>},
      {"RandomRotation", augmentation<true>},
      {"RandomSaturation", augmentation<false>},
      {"RandomSharpness", augmentation<true>},
      {"RandomShear", augmentation<true>},
      {"RandomTranslation", augmentation<true>},
      {"RandomWidth", random_size},
      {"RandomZoom", augmentation<true>},
      {"Resizing", resizing},
      {"Solarization", augmentation<true>},
      {"UpSampling1D", up_sampling},
      {"UpSampling2D", up_sampling},
      {"UpSampling3D", up_sampling},
      {"ops.Resize", resize_operator},
      {"tf.image.resize", tensorflow_resize},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
