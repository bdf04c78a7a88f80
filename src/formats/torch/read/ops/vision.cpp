// torchvision's operators.
#include "builder/deformable.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Result suppress(Call& c) {
  const Values operands{c.unsqueeze(c.operand("dets", DType::Float32), {0}),
                        c.unsqueeze(c.operand("scores", DType::Float32), {0, 1}), c.ints({INT32_MAX}),
                        c.unsqueeze(c.operand("iou_threshold", DType::Float32), {0})};
  return c.gather(c.op("NonMaxSuppression", operands), c.integer(2), 1);
}

/// A region is its image's number, and then a box.
Result roi_align(Call& c) {
  Value* regions = c.tensor("rois");
  const Attributes attributes{
      {"coordinate_transformation_mode", std::string(c.flag("aligned") ? "half_pixel" : "output_half_pixel")},
      {"output_height", c.int_arg("pooled_height")},
      {"output_width", c.int_arg("pooled_width")},
      {"sampling_ratio", std::max<int64_t>(c.int_arg("sampling_ratio"), 0)},
      {"spatial_scale", c.real_arg("spatial_scale")}};
  return c.op("RoiAlign", {c.self(), c.slice(regions, 1, 1), c.cast(c.gather(regions, c.integer(0), 1), DType::Int64)},
              attributes);
}

Result roi_pool(Call& c) {
  const Attributes attributes{{"pooled_shape", Ints{c.int_arg("pooled_height"), c.int_arg("pooled_width")}},
                              {"spatial_scale", c.real_arg("spatial_scale")}};
  return {c.op("MaxRoiPool", {c.self(), c.tensor("rois")}, attributes), nullptr};
}

Result deformable_convolution(Call& c) {
  Value* weight = c.tensor("weight");
  const auto pair = [&](std::string_view name) {
    return Ints{c.int_arg(fmt::format("{}_h", name)), c.int_arg(fmt::format("{}_w", name))};
  };
  const Ints pads = pair("pad");
  const Window window{{weight->dim(2).value(), weight->dim(3).value()},
                      pair("stride"),
                      pair("dilation"),
                      {pads[0], pads[1], pads[0], pads[1]}};
  const Deformation deformation{c.tensor("offset"), c.flag("use_mask") ? c.tensor("mask") : nullptr,
                                c.int_arg("offset_groups")};
  Value* y = convolve_deformably(c, c.self(), weight, deformation, window, c.int_arg("groups"));
  return c.add(y, along_channels(c, c.tensor("bias"), y));
}

}  // namespace

Family vision_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"torchvision::nms", "dets, scores, iou_threshold", suppress},
      {"torchvision::roi_align", "input, rois, spatial_scale, pooled_height, pooled_width, sampling_ratio, aligned",
       roi_align},
      {"torchvision::roi_pool", "input, rois, spatial_scale, pooled_height, pooled_width", roi_pool},
      {"torchvision::deform_conv2d",
       "input, weight, offset, ~mask, bias, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups, "
       "offset_groups, use_mask",
       deformable_convolution},
  });
  return kOperators;
}

}  // namespace netgraft::torch
