// Resizing and sampling of images.
#include "builder/resize.hpp"

#include <cmath>

#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

/// The sizes of the result, if Paddle would sample at the same places as ONNX. It takes its step from the sizes.
Value* spatial_sizes_of_resize(Mapping& c) {
  Value* x = c.input();
  const Shape& to = c.output()->shape();
  if (x->rank() != 4 || !is_float(x->dtype()) || x->dim(0) != to[0] || x->dim(1) != to[1] || c.attributes.has("axes"))
    return nullptr;
  if (c.attributes.flag("antialias") || c.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    return nullptr;
  if (c.node.input(3) != nullptr && product(c.input(3)->shape()) != 0) return c.slice(c.input(3), 0, 2);
  if (!c.input(2)->constant) return nullptr;
  Values sizes;
  for (const int64_t axis : {2, 3}) {
    const double scale = c.input(2)->constant->reals().at(axis);
    const auto from = x->dim(axis).constant();
    if (from ? to[axis].constant() != *from * scale : scale != std::floor(scale)) return nullptr;
    sizes.push_back(from ? c.ints({to[axis].value()}) : times(c, c.sizes_of(x, {axis}), scale));
  }
  return c.concat(sizes, 0);
}

Outputs resize(Mapping& c) {
  Value* sizes = spatial_sizes_of_resize(c);
  const bool has_sizes = c.node.input(3) != nullptr && product(c.input(3)->shape()) != 0;
  require(sizes != nullptr || has_sizes || c.input()->rank() != 4 ||
              c.attributes.text("coordinate_transformation_mode", "") != "align_corners",
          "ONNX and its runtimes disagree on aligned corners with scales that give no whole sizes");
  if (sizes == nullptr) return decomposed();
  const std::string mode = c.attributes.text("mode", "nearest");
  const std::string sampling = c.attributes.text("coordinate_transformation_mode", "half_pixel");
  const Shape wanted = *elements_of(sizes);
  const auto is_long = [](Dim size) { return size.constant() > 1; };
  const auto is_power_of_two = [](double scale) {
    return scale >= 1 && std::exp2(std::round(std::log2(scale))) == scale;
  };
  const auto scales = exact_scales(c.input(), sizes);
  const bool repeats = mode == "nearest" && scales && std::ranges::all_of(*scales, is_power_of_two) &&
                       (c.attributes.text("nearest_mode", "round_prefer_floor") == "floor"
                            ? sampling == "asymmetric"
                            : c.attributes.text("nearest_mode", "") != "ceil" &&
                                  (sampling == "half_pixel" || sampling == "pytorch_half_pixel"));
  // Paddle samples an axis of one element at its start.
  const bool is_centred = sampling == "pytorch_half_pixel" ||
                          (sampling == "half_pixel" &&
                           (std::ranges::all_of(wanted, is_long) || (scales && std::ranges::min(*scales) >= 1)));
  if (!repeats && (mode != "linear" || (!is_centred && sampling != "asymmetric" && sampling != "align_corners")))
    return decomposed();
  const auto size = [&](size_t index) { return sizes->constant ? wanted[index].value() : -1; };
  return c.emit(repeats ? "nearest_interp" : "bilinear_interp", {c.input(), c.sizes(sizes)},
                {{"out_h", size(0)},
                 {"out_w", size(1)},
                 {"interp_method", std::string(repeats ? "nearest" : "bilinear")},
                 {"align_corners", !repeats && sampling == "align_corners"},
                 {"align_mode", !repeats && sampling == "asymmetric"}});
}

}  // namespace

Mappers resize_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Resize", resize},
      {"AffineGrid GridSample", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
