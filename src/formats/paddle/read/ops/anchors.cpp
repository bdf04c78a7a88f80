// Laying out and decoding the boxes of detectors.
#include <algorithm>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/boxes.hpp"
#include "builder/indexing.hpp"
#include "formats/paddle/read/ops/batches.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

Value* float_input(Context& c, size_t index) { return c.cast(c.input(index), DType::Float32); }

/// Boxes are computed in float32, and the results have the type of the first operand.
template <Outputs (*translate)(Context&)>
Outputs in_float32(Context& c) {
  Outputs results = translate(c);
  for (Value*& result : results.values) result = c.cast(result, c.input(0)->dtype());
  return results;
}

/// (width, height, width, height)
Value* extent_of(Builder& b, Value* image) { return b.cast(b.sizes_of(image, {3, 2, 3, 2}), DType::Float32); }

/// The boxes, and the variances in their shape.
Outputs with_variances(Context& c, Value* boxes) {
  const Reals variances = numbers_attr(c, "variances");
  require(variances.size() == 4, "it has {} variances, but needs four", variances.size());
  return {boxes, c.op("Expand", {floats(c, variances), c.shape_of(boxes)})};
}

/// Without both steps, the image is divided evenly among the cells.
Value* step_of(Context& c) {
  const double width = c.real_attr("step_w", 0);
  const double height = c.real_attr("step_h", 0);
  if (width != 0 && height != 0) return floats(c, {width, height, width, height});
  return c.op("Div", {extent_of(c, c.input(1)), extent_of(c, c.input(0))});
}

Outputs prior_box(Context& c) {
  const Reals smallest = numbers_attr(c, "min_sizes");
  const Reals largest = numbers_attr(c, "max_sizes");
  require(!smallest.empty() && (largest.empty() || largest.size() == smallest.size()),
          "it needs min_sizes, and either no max_sizes or one for each");
  const Reals ratios = distinct_ratios(numbers_attr(c, "aspect_ratios"), c.flag("flip", true));
  const bool squares_come_first = c.flag("min_max_aspect_ratios_order");
  Reals shapes;
  for (size_t i = 0; i < smallest.size(); ++i) {
    const auto add_large_square = [&] {
      if (!largest.empty())
        add_centred_box(shapes, std::sqrt(smallest[i] * largest[i]), std::sqrt(smallest[i] * largest[i]));
    };
    add_centred_box(shapes, smallest[i], smallest[i]);
    if (squares_come_first) add_large_square();
    for (const double ratio : ratios)
      add_centred_box(shapes, smallest[i] * std::sqrt(ratio), smallest[i] / std::sqrt(ratio));
    if (!squares_come_first) add_large_square();
  }
  Value* step = step_of(c);
  Value* boxes = boxes_on_grid(c, c.input(0), box_list(c, shapes), step, c.real_attr("offset", 0.5));
  boxes = c.div(boxes, extent_of(c, c.input(1)));
  return with_variances(c, c.flag("clip", true) ? c.clip(boxes, c.real(0), c.real(1)) : boxes);
}

/// Each size is repeated density times density within a cell. The places are whole pixels apart.
Outputs density_prior_box(Context& c) {
  const Reals sizes = numbers_attr(c, "fixed_sizes");
  const Ints densities = c.ints_attr("densities");
  require(!sizes.empty() && sizes.size() == densities.size(), "it needs one density for each of its fixed_sizes");
  Value* step = step_of(c);
  Value* span = c.op("Floor", {c.reduce("ReduceMean", step, {0}, false)});
  Values parts;
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(densities[i] > 0 && densities[i] <= 1000, "density {} is out of range", densities[i]);
    Reals shapes;
    Reals places;
    for (const double ratio : numbers_attr(c, "fixed_ratios")) {
      for (int64_t cell = 0; cell < densities[i] * densities[i]; ++cell) {
        const auto [row, column] = std::div(cell, densities[i]);
        const Reals centre{static_cast<double>(column) + 0.5, static_cast<double>(row) + 0.5};
        places.insert(places.end(), {centre[0], centre[1], centre[0], centre[1]});
        add_centred_box(shapes, sizes[i] * std::sqrt(ratio), sizes[i] / std::sqrt(ratio));
      }
    }
    Value* shift = c.op("Floor", {c.div(span, c.real(static_cast<double>(densities[i])))});
    Value* centres = c.op("Sub", {c.mul(box_list(c, places), shift), times(c, span, 0.5)});
    parts.push_back(c.add(centres, box_list(c, shapes)));
  }
  Value* boxes = boxes_on_grid(c, c.input(0), c.concat(parts, 0), step, c.real_attr("offset", 0.5));
  const Values corners = c.split(c.div(boxes, extent_of(c, c.input(1))), -1, {2, 2});
  boxes = c.concat({c.op("Max", {corners[0], c.real(0)}), c.op("Min", {corners[1], c.real(1)})}, -1);
  if (c.flag("clip", true)) boxes = c.clip(boxes, c.real(0), c.real(1));
  return with_variances(c, c.flag("flatten_to_2d") ? c.reshape(boxes, Ints{-1, 4}) : boxes);
}

Outputs anchor_generator(Context& c) {
  const Reals stride = c.has_attr("stride") ? numbers_attr(c, "stride") : Reals{16, 16};
  require(stride.size() == 2 && std::ranges::min(stride) > 0, "it needs two positive strides");
  Reals shapes;
  for (const double ratio : numbers_attr(c, "aspect_ratios")) {
    const double width = std::round(std::sqrt(stride[0] * stride[1] / ratio));
    for (const double size : numbers_attr(c, "anchor_sizes")) {
      add_centred_box(shapes, (size / stride[0] * width) - 1, (size / stride[1] * std::round(width * ratio)) - 1);
    }
  }
  // A cell's centre lies `offset` of the way from its first pixel to its last.
  const double offset = c.real_attr("offset", 0.5);
  Value* centred = c.sub(box_list(c, shapes), c.real(offset));
  Value* step = floats(c, {stride[0], stride[1], stride[0], stride[1]});
  return with_variances(c, boxes_on_grid(c, c.input(0), centred, step, offset));
}

/// [targets, priors, 4]. A target's centre doesn't count its last pixel, though a prior's does.
Value* encode_boxes(Builder& b, Value* priors, Value* targets, double last_pixel) {
  targets = b.unsqueeze(targets, {1});
  const auto centre = [&](Value* boxes) { return times(b, sum_of(b, b.split(boxes, -1, {2, 2})), 0.5); };
  Value* size = box_sizes(b, priors);
  Value* shift = b.div(b.op("Sub", {centre(targets), centre(priors)}), size);
  Value* growth = b.div(box_sizes(b, extend_boxes(b, targets, last_pixel)), size);
  return b.concat({shift, b.op("Log", {b.op("Abs", {growth})})}, -1);
}

Outputs box_coder(Context& c) {
  const double last_pixel = c.flag("box_normalized", true) ? 0 : 1;
  const Reals stated = numbers_attr(c, "variance");
  Value* variances = c.optional_input(1) != nullptr ? float_input(c, 1) : nullptr;
  if (variances == nullptr) variances = floats(c, stated.empty() ? Reals(4, 1) : stated);
  Value* priors = extend_boxes(c, float_input(c, 0), last_pixel);
  const bool varies_by_row = c.int_attr("axis", 0) == 1;
  if (c.choice_attr("code_type", {"encode_center_size", "decode_center_size"}).starts_with("encode")) {
    return c.div(encode_boxes(c, priors, float_input(c, 2), last_pixel), variances);
  }
  if (varies_by_row) {
    priors = c.unsqueeze(priors, {1});
    variances = c.unsqueeze(variances, {-2});
  }
  return extend_boxes(c, decode_boxes(c, priors, c.mul(float_input(c, 2), variances)), -last_pixel);
}

/// The second operand is (height, width, scale), and boxes are in the image before it was scaled.
Outputs box_clip(Context& c) {
  require_one_image(c.input(1));
  Value* info = flattened(c, float_input(c, 1));
  Value* extent = c.op("Div", {c.gather(info, c.ints({1, 0, 1, 0})), c.gather(info, c.ints({2}))});
  Value* last_pixel = c.op("Floor", {c.sub(extent, c.real(0.5))});
  Value* boxes = float_input(c, 0);
  if (boxes->dim(-1) != 4) boxes = c.reshape(boxes, Ints{-1, 4});
  boxes = c.op("Max", {c.op("Min", {boxes, last_pixel}), c.real(0)});
  return reshape_to(c, boxes, c.shape_of(c.input(0)));
}

/// `fields` is [N, A, H, W, 4]. The result is in pixels of the images, whose sizes are the second operand.
Value* yolo_boxes(Context& c, Value* fields, const Reals& anchors) {
  Value* x = c.input(0);
  const double scale = c.real_attr("scale_x_y", 1);
  Value* cells = c.cast(c.sizes_of(x, {3, 2}), DType::Float32);
  const Values grid = grid_of(c, {positions(c, size_of(c, x, 2)), positions(c, size_of(c, x, 3))});
  Value* corner = c.add(c.cast(stacked_last(c, {grid[1], grid[0]}), DType::Float32), c.real((1 - scale) / 2));
  const Values halves = c.split(fields, -1, {2, 2});
  Value* centre = c.div(c.add(times(c, c.op("Sigmoid", {halves[0]}), scale), corner), cells);
  Value* half_anchors = c.reshape(times(c, floats(c, anchors), 0.5), Ints{-1, 1, 1, 2});
  Value* input_size = times(c, cells, number_attr(c, "downsample_ratio", 32));
  Value* reach = c.op("Mul", {c.op("Exp", {halves[1]}), c.div(half_anchors, input_size)});
  Value* extent = c.unsqueeze(c.cast(c.gather(c.input(1), c.ints({1, 0}), 1), DType::Float32), {1, 2, 3});
  Values corners{c.mul(c.sub(centre, reach), extent), c.mul(c.add(centre, reach), extent)};
  if (c.flag("clip_bbox", true)) {
    corners = {c.op("Max", {corners[0], c.real(0)}), c.op("Min", {corners[1], c.sub(extent, c.real(1))})};
  }
  return c.concat(corners, -1);
}

/// Each anchor has channels for a box, a confidence and the classes. With iou_aware, one more for each comes first.
Outputs yolo_box(Context& c) {
  Value* x = float_input(c, 0);
  const Reals anchors = numbers_attr(c, "anchors");
  const int64_t count = std::ssize(anchors) / 2;
  const int64_t classes = c.int_attr("class_num");
  const int64_t leading = c.flag("iou_aware") ? count : 0;
  const double share = c.real_attr("iou_aware_factor", 0.5);
  require(x->rank() == 4 && count > 0 && anchors.size() % 2 == 0 &&
              !x->dim(1).differs_from(leading + (count * (classes + 5))),
          "shape {} doesn't fit {} anchors and {} classes", to_string(x->shape()), count, classes);
  Value* rows = c.transpose(split_axis(c, c.slice(x, 1, leading), 1, count, classes + 5), {0, 1, 3, 4, 2});
  const Values fields = c.split(rows, -1, {4, 1, classes});
  Value* confidence = c.op("Sigmoid", {fields[1]});
  if (leading > 0) {
    Value* overlap = c.op("Sigmoid", {c.unsqueeze(c.slice(x, 1, 0, leading), {-1})});
    confidence = c.op("Mul", {c.op("Pow", {confidence, c.real(1 - share)}), c.op("Pow", {overlap, c.real(share)})});
  }
  Value* is_weak = compare(c, "Less", confidence, c.real_attr("conf_thresh", 0.01));
  Values results{yolo_boxes(c, fields[0], anchors), c.mul(c.op("Sigmoid", {fields[2]}), confidence)};
  for (Value*& result : results) result = merge_axes(c, c.where(is_weak, c.real(0), result), 1, 4);
  return results;
}

}  // namespace

Family anchor_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"anchor_generator", "anchor_generator", in_float32<anchor_generator>, "Input", "Anchors Variances"},
      {"box_clip", "box_clip", in_float32<box_clip>, "Input ImInfo", "Output"},
      {"box_coder", "box_coder", in_float32<box_coder>, "PriorBox PriorBoxVar TargetBox", "OutputBox"},
      {"", "density_prior_box", in_float32<density_prior_box>, "Input Image", "Boxes Variances"},
      {"prior_box", "prior_box", in_float32<prior_box>, "Input Image", "Boxes Variances"},
      {"yolo_box", "yolo_box", in_float32<yolo_box>, "X ImgSize", "Boxes Scores"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
