// Pooling, and the layers that enlarge an image again.
//
// ONNX's ceil_mode changed its meaning between opsets and matches Caffe in none of the older ones. So windows are
// always counted by rounding down, after as much padding at the end as gives Caffe's count.
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "builder/pooling.hpp"
#include "builder/resize.hpp"
#include "builder/tensors.hpp"
#include "builder/windows.hpp"
#include "formats/caffe/read/ops/families.hpp"

namespace netgraft::caffe {
namespace {

bool takes_maximum(Layer& l) {
  const std::string_view method = l.enum_param("pool", {"MAX", "AVE", "STOCHASTIC"}, "MAX");
  require(method != "STOCHASTIC", "stochastic pooling is not supported");
  return method == "MAX";
}

struct Pooling {
  Window window;  ///< With the padding that the layer states.
  Ints overhang;  ///< How far the last window of each axis may reach past that.
  /// Whether a last window may cover nothing, which takes a stride longer than the kernel and no padding at all.
  bool may_be_empty = false;
};

Pooling pooling_of(Layer& l, int64_t rank) {
  Window window = plain_window(l.spatial_param("kernel_size", "kernel", rank));
  window.strides = l.spatial_param("stride", "stride", rank, 1);
  const Ints pads = l.spatial_param("pad", "pad", rank, 0);
  for (size_t i = 0; i < window.pads.size(); ++i) window.pads[i] = pads[i % rank];
  const bool is_ceil = l.enum_param("round_mode", {"CEIL", "FLOOR"}, "CEIL") == "CEIL";
  const bool rounds_up = l.flag("ceil_mode", true) && is_ceil;

  Pooling pooling{.window = *portable_window(l.bottom(), window)};
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t kernel = window.kernel[i];
    require(pads[i] < kernel, "its padding of {} should be less than its kernel of {}", pads[i], kernel);
    int64_t overhang = rounds_up ? window.strides[i] - 1 : 0;
    // With any padding, Caffe drops a last window that starts past the image.
    if (pads != Ints(rank, 0)) overhang = std::min(overhang, kernel - 1 - pads[i]);
    const Dim room = l.bottom()->dim(kFirstSpatialAxis + i) + (2 * pads[i]) - kernel;
    require((room + overhang).constant().value_or(0) >= 0, "its kernel is larger than its bottom of shape {}",
            to_string(l.bottom()->shape()));
    if (const auto needed = floor_mod(-room, window.strides[i]).constant())
      overhang = *needed <= overhang ? *needed : 0;
    pooling.overhang.push_back(overhang);
    pooling.may_be_empty = pooling.may_be_empty || overhang >= kernel;
  }
  return pooling;
}

Window with_overhang(Window window, const Ints& overhang) {
  for (size_t i = 0; i < overhang.size(); ++i) window.pads[overhang.size() + i] += overhang[i];
  return window;
}

Value* spatial_sizes(Layer& l, Value* x) { return l.sizes_of(x, axis_range(kFirstSpatialAxis, x->rank())); }

Outputs maximum(Layer& l, const Pooling& pooling) {
  const Window window = with_overhang(pooling.window, pooling.overhang);
  const Values found = max_pool_from_lowest(l, l.bottom(), window, l.is_top_used(1));
  if (found[1] == nullptr) return found[0];
  return {found[0], l.cast(found[1], DType::Float32)};
}

/// The stated padding counts towards the divisor, and the overhang doesn't.
Value* average(Layer& l, const Pooling& pooling) {
  require(!pooling.may_be_empty,
          "its stride is longer than its kernel, so that the last window can lie outside its bottom of shape {}, where "
          "Caffe divides by zero; choose a size that fits with --input-shapes",
          to_string(l.bottom()->shape()));
  return average_with_padding(l, l.bottom(), with_overhang(pooling.window, pooling.overhang));
}

Outputs global_pooling(Layer& l, int64_t rank, bool is_maximum) {
  l.ignore("round_mode");  // Nothing is rounded.
  l.ignore("ceil_mode");
  require(l.spatial_param("pad", "pad", rank, 0) == Ints(rank, 0) &&
              l.spatial_param("stride", "stride", rank, 1) == Ints(rank, 1),
          "global pooling takes no padding or stride");
  Value* pooled = l.op(is_maximum ? "GlobalMaxPool" : "GlobalAveragePool", l.bottoms());
  if (!is_maximum || !l.is_top_used(1)) return pooled;
  Value* mask = l.op("ArgMax", {l.reshape(l.bottom(), Ints{0, 0, -1})}, {{"axis", 2}, {"keepdims", 0}});
  return {pooled, l.unsqueeze(l.cast(mask, DType::Float32), axis_range(kFirstSpatialAxis, pooled->rank()))};
}

Outputs pooling(Layer& l) {
  const int64_t rank = l.bottom()->rank() - kFirstSpatialAxis;
  require(rank > 0, "its bottom of shape {} has no spatial axes", to_string(l.bottom()->shape()));
  const bool is_maximum = takes_maximum(l);
  if (l.flag("global_pooling")) return global_pooling(l, rank, is_maximum);
  return is_maximum ? maximum(l, pooling_of(l, rank)) : average(l, pooling_of(l, rank));
}

/// Pads the image evenly to `bins` by `bins` equal cells, and reduces each. Unlike a kernel, their size may be free.
Value* pool_into_bins(Layer& l, int64_t bins, bool is_maximum) {
  Value* x = l.image();
  for (const Dim size : sizes_between(x, kFirstSpatialAxis)) {
    const Dim cell = ceil_div(size, bins);
    require(!size.is_constant() || ceil_div((cell * bins) - size, 2).value() < cell.value(),
            "a size of {} is too small for {} bins", size, bins);
  }
  Value* sizes = spatial_sizes(l, x);
  Value* cell = l.div(l.add(sizes, l.integer(bins - 1)), l.integer(bins));
  Value* missing = l.sub(l.mul(cell, l.integer(bins)), sizes);
  Value* after = l.div(missing, l.integer(2));
  Value* pads = l.concat({l.ints({0, 0}), l.sub(missing, after), l.ints({0, 0}), after}, 0);
  Value* padded = l.op("Pad", {x, pads, is_maximum ? l.real(-FLT_MAX) : nullptr});
  Value* cells = l.concat({l.ints({0, 0, bins}), l.slice(cell, 0, 0, 1), l.ints({bins}), l.slice(cell, 0, 1, 2)}, 0);
  return l.reduce(is_maximum ? "ReduceMax" : "ReduceMean", l.op("Reshape", {padded, cells}), {3, 5}, false);
}

Outputs pyramid_pooling(Layer& l) {
  constexpr int64_t kMostLevels = 16;
  const int64_t levels = l.positive_param("pyramid_height");
  require(levels <= kMostLevels, "a pyramid of height {} is too high", levels);
  const bool is_maximum = takes_maximum(l);
  Value* apex = l.op(is_maximum ? "GlobalMaxPool" : "GlobalAveragePool", {l.image()});
  if (levels == 1) return apex;
  Values parts{l.as_matrix(apex, 1)};
  for (int64_t level = 1; level < levels; ++level) {
    parts.push_back(l.as_matrix(pool_into_bins(l, int64_t{1} << level, is_maximum), 1));
  }
  return l.concat(parts, 1);
}

/// SegNet's Upsample: each element goes back to where the pooling that made the mask found it.
Value* unpool(Layer& l) {
  Value* x = l.image();
  require_same_shape(x, l.bottom(1));
  Value* sizes = l.mul(spatial_sizes(l, x), l.ints(l.spatial_param("scale", "scale", 2, 2)));
  sizes = l.sub(sizes, l.ints({l.flag("pad_out_h") ? 1 : 0, l.flag("pad_out_w") ? 1 : 0}));
  if (l.has("upsample_h") || l.has("upsample_w")) {
    sizes = l.ints({l.positive_param("upsample_h"), l.positive_param("upsample_w")});
  }
  return max_unpool(l, x, l.bottom(1), sizes);
}

/// With one bottom it is YOLO's, which repeats each element. Those forks differ on the default scale.
Outputs upsample(Layer& l) {
  if (l.bottoms().size() == 2) return unpool(l);
  const double scale = l.real_param("scale");
  require(scale >= 1 && scale == std::floor(scale), "its scale should be a whole number, not {}", scale);
  return resize_by(l, l.image(), {scale, scale}, {Interpolation::Nearest, Sampling::Asymmetric});
}

Value* interpolated_sizes(Layer& l, Value* x) {
  const bool has_model = l.bottoms().size() == 2;
  require(l.flag("use_blob_size", has_model) == has_model, "'use_blob_size' goes with a second bottom");
  const bool has_factor = l.has("shrink_factor") || l.has("zoom_factor");
  const bool has_size = l.has("height") || l.has("width");
  require(int{has_factor} + int{has_size} + int{has_model} == 1,
          "it should get its size from exactly one of: factors, 'height' and 'width', or a second bottom");
  if (has_size) return l.ints({l.positive_param("height"), l.positive_param("width")});
  if (!has_factor) return spatial_sizes(l, l.image(1));
  Value* gaps = l.sub(spatial_sizes(l, x), l.integer(1));
  gaps = l.div(gaps, l.integer(l.positive_param("shrink_factor", 1)));
  return l.add(l.mul(gaps, l.integer(l.positive_param("zoom_factor", 1))), l.integer(1));
}

/// DeepLab's and PSPNet's.
Outputs interpolate(Layer& l) {
  const int64_t before = l.int_param("pad_beg", 0);
  const int64_t after = l.int_param("pad_end", 0);
  require(before <= 0 && after <= 0, "its padding can only be negative, which crops");
  Value* x = l.image();
  const int64_t end = after == 0 ? INT64_MAX : after;
  if (before != 0 || after != 0) x = l.slice(x, {{2, -before, end}, {3, -before, end}});
  return resize_to(l, x, interpolated_sizes(l, x), {Interpolation::Linear, Sampling::AlignCorners});
}

}  // namespace

Family pooling_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Interp", layer<interpolate, 1, 2>},
      {"Pooling", layer<pooling>},
      {"SPP", layer<pyramid_pooling>},
      {"Upsample", layer<upsample, 1, 2>},
  });
  return kTranslators;
}

}  // namespace netgraft::caffe
