#include <cmath>

#include "builder/control_flow.hpp"
#include "formats/tflite/write/mapping.hpp"

namespace netgraft::tflite {
namespace {

/// TFLite's operator takes one image and one class.
Outputs suppress(Mapping& c) {
  const auto overlap = c.node.input(3) != nullptr ? constant_scalar(c.input(3)) : 0;
  require(overlap.has_value(), "for TFLite its iou_threshold must be known when converting");
  // It also drops a box whose overlap equals the threshold, and takes none above 1.
  require(*overlap < 1, "TFLite needs an iou_threshold below 1");
  Value* threshold =
      c.real(std::max(std::nextafter(static_cast<float>(*overlap), 1.0F), std::numeric_limits<float>::min()));
  Value* least_score = c.node.input(4) != nullptr ? as_scalar(c, c.input(4)) : c.real(-HUGE_VAL);
  Value* boxes = spellings::corners_of(c);
  Value* scores = merge_axes(c, c.input(1), 0, 2);
  Value* classes = size_of(c, c.input(1), 1);
  Value* most =
      c.op("Min", {c.node.input(2) != nullptr ? as_index(c, c.input(2)) : c.integer(0), size_of(c, boxes, 1)});
  most = c.cast(c.op("Max", {most, c.integer(0)}), DType::Int32);

  const auto rows_for = [&](Builder& b, Value* number) {
    Value* image = b.cast(b.div(b.cast(number, DType::Int32), b.cast(classes, DType::Int32)), DType::Int64);
    const Shape room{most->constant ? Dim(most->constant->ints()[0]) : Dim::unknown()};
    const Values found = emit_in(kDomain, b, {{DType::Int32, room}, {DType::Int32, Shape()}}, "NON_MAX_SUPPRESSION_V4",
                                 {b.gather(boxes, image), b.gather(scores, number), most, threshold, least_score}, {});
    Value* kept = b.op("Slice", {found[0], b.ints({0}), as_index_list(b, found[1])});
    return stacked_last(b,
                        broadcast_together(b, {image, floor_modulo(b, number, classes), b.cast(kept, DType::Int64)}));
  };
  if (scores->dim(0) == 1) return rows_for(c, c.integer(0));
  const auto is_unfinished = [&](Builder& b, const Values& state) {
    return b.op("Less", {state[0], size_of(b, scores, 0)});
  };
  const auto step = [&](Builder& b, const Values& state) {
    return Values{b.add(state[0], b.integer(1)), b.concat({state[1], rows_for(b, state[0])}, 0)};
  };
  // The rows grow from a spare one.
  return c.slice(while_loop(c, {c.integer(0), c.unsqueeze(c.ints({0, 0, 0}), {0})}, is_unfinished, step)[1], 0, 1);
}

}  // namespace

Mappers detection_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({{"NonMaxSuppression", suppress}});
  return kMappers;
}

}  // namespace netgraft::tflite
