// Suppressing boxes, and pooling regions.
#include "builder/boxes.hpp"
#include "builder/control_flow.hpp"
#include "builder/statistics.hpp"
#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

/// A loop over images and classes. Paddle fails on empty tensors, so each class gives at least one row, with a flag.
Outputs suppress(Mapping& c) {
  const auto overlap = c.node.input(3) != nullptr ? constant_scalar(c.input(3)) : 0;
  require(overlap.has_value(), "for Paddle its iou_threshold must be known when converting");
  Value* boxes = spellings::corners_of(c);
  Value* scores = merge_axes(c, c.input(1), 0, 2);
  Value* classes = size_of(c, c.input(1), 1);
  Value* most = c.node.input(2) != nullptr ? as_index(c, c.input(2)) : c.integer(0);
  const auto is_unfinished = [&](Builder& b, const Values& state) {
    return b.op("Less", {state[0], size_of(b, scores, 0)});
  };
  const auto step = [&](Builder& b, const Values& state) {
    Value* image = b.div(state[0], classes);
    Value* own = b.gather(scores, state[0]);
    Value* count = b.shape_of(own);
    const auto passes = [&](Value* x) {
      return c.node.input(4) != nullptr ? b.op("Greater", {x, as_scalar(b, c.input(4))})
                                        : b.op("Not", {b.op("IsNaN", {x})});
    };
    if (c.node.input(4) != nullptr)
      count = b.op("Max", {b.reduce("ReduceSum", b.cast(passes(own), DType::Int64), {0}, true), b.ints({1})});
    const Values best = extremes(b, own, count, 0, true);
    Value* kept = emit(b, {{DType::Int64, unknown_shape(1)}}, "nms", {b.gather(b.gather(boxes, image), best[1])},
                       {{"threshold", *overlap}})[0];
    Value* is_valid =
        b.op("And", {passes(b.gather(best[0], kept)), b.op("Less", {positions(b, size_of(b, kept, 0)), most})});
    const Values columns{image, floor_modulo(b, state[0], classes), b.gather(best[1], kept),
                         b.cast(is_valid, DType::Int64)};
    return Values{b.add(state[0], b.integer(1)),
                  b.concat({state[1], stacked_last(b, broadcast_together(b, columns))}, 0)};
  };
  Value* rows = while_loop(c, {c.integer(0), c.unsqueeze(c.ints({0, 0, 0, 0}), {0})}, is_unfinished, step)[1];
  const Values parts = c.split(rows, 1, {3, 1});
  return c.gather(parts[0], places_where(c, c.squeeze(parts[1], {1})));
}

/// Paddle wants the regions in the order of their images, and how many each image has.
Value* by_image(Mapping& c, std::string_view op, Value* boxes, Value* images, const Attributes& attributes) {
  Value* x = c.input();
  if (x->dim(0) == 1) return c.emit(op, {x, boxes, c.cast(c.sizes_of(boxes, {0}), DType::Int32)}, attributes);
  Value* order = sorting_order(c, images);
  Value* is_own = one_hot_mask(c, images, size_of(c, x, 0), -1);
  Value* counts = c.cast(c.reduce("ReduceSum", c.cast(is_own, DType::Int64), {0}, false), DType::Int32);
  return c.op("Gather", {c.emit(op, {x, c.gather(boxes, order), counts}, attributes), sorting_order(c, order)});
}

Outputs roi_align(Mapping& c) {
  const Attributes& given = c.attributes;
  require(given.text("mode", "avg") == "avg", "Paddle has only the mode 'avg'");
  const int64_t samples = given.integer("sampling_ratio", 0);
  return by_image(c, "roi_align", c.input(1), c.input(2),
                  {{"pooled_height", given.integer("output_height", 1)},
                   {"pooled_width", given.integer("output_width", 1)},
                   {"spatial_scale", given.real("spatial_scale", 1)},
                   {"sampling_ratio", samples > 0 ? samples : -1},
                   {"aligned", given.text("coordinate_transformation_mode", "half_pixel") == "half_pixel"}});
}

Outputs roi_pool(Mapping& c) {
  const Values parts = c.split(c.input(1), 1, {1, 4});
  const Ints sizes = c.attributes.ints("pooled_shape");
  return by_image(c, "roi_pool", parts[1], c.cast(c.squeeze(parts[0], {1}), DType::Int64),
                  {{"pooled_height", sizes.at(0)},
                   {"pooled_width", sizes.at(1)},
                   {"spatial_scale", c.attributes.real("spatial_scale", 1)}});
}

}  // namespace

Mappers detection_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"NonMaxSuppression", suppress},
      {"RoiAlign", roi_align},
      {"MaxRoiPool", roi_pool},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
