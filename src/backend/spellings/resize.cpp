// Tells which kind of sampling a Resize is.
#include "builder/resize.hpp"
#include <cmath>
#include "backend/spellings.hpp"

namespace netgraft::spellings {
namespace {

/// The sizes of the result, if a kernel that takes its step from them samples at the same places as ONNX.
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

}  // namespace

Value* plain_resize(Mapping& c, Value* (*resize)(Mapping&, Value* sizes, Sampling)) {
  Value* sizes = spatial_sizes_of_resize(c);
  const bool has_sizes = c.node.input(3) != nullptr && product(c.input(3)->shape()) != 0;
  require(sizes != nullptr || has_sizes || c.input()->rank() != 4 ||
              c.attributes.text("coordinate_transformation_mode", "") != "align_corners",
          "ONNX and its runtimes disagree on aligned corners with scales that give no whole sizes");
  if (sizes == nullptr) return nullptr;
  const std::string mode = c.attributes.text("mode", "nearest");
  const std::string sampling = c.attributes.text("coordinate_transformation_mode", "half_pixel");
  const Shape wanted = *elements_of(sizes);
  const auto is_long = [](Dim size) { return size.constant() > 1; };
  const auto scales = exact_scales(c.input(), sizes);
  if (mode == "nearest") {
    const std::string rounding = c.attributes.text("nearest_mode", "round_prefer_floor");
    const bool repeats = rounding == "floor"
                             ? sampling == "asymmetric"
                             : rounding != "ceil" && (sampling == "half_pixel" || sampling == "pytorch_half_pixel");
    const auto is_power_of_two = [](double scale) {
      return scale >= 1 && std::exp2(std::round(std::log2(scale))) == scale;
    };
    return repeats && scales && std::ranges::all_of(*scales, is_power_of_two) ? resize(c, sizes, Sampling::Repeats)
                                                                              : nullptr;
  }
  if (mode != "linear") return nullptr;
  if (sampling == "asymmetric" || sampling == "align_corners")
    return resize(c, sizes, sampling == "asymmetric" ? Sampling::Starts : Sampling::Corners);
  // The two differ for an axis that ends up with one element.
  const bool is_long_enough = std::ranges::all_of(wanted, is_long) || (scales && std::ranges::min(*scales) >= 1);
  if (sampling == "pytorch_half_pixel")
    return resize(c, sizes, is_long_enough ? Sampling::Centres : Sampling::CentresOrStart);
  return sampling == "half_pixel" ? resize(c, sizes, is_long_enough ? Sampling::Centres : Sampling::CentresOnly)
                                  : nullptr;
}

Mappers resize_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"AffineGrid GridSample", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::spellings
