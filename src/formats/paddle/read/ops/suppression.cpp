// Choosing among overlapping boxes.
#include <cfloat>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/boxes.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "formats/paddle/read/ops/batches.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

Value* as_column(Builder& b, Value* x, DType dtype) { return b.unsqueeze(b.cast(x, dtype), {1}); }

void require_plain_boxes(const Value* boxes) {
  require(boxes->dtype() == DType::Float32 && !boxes->dim(-1).differs_from(4),
          "only float32 boxes of four numbers are supported, not {}", boxes->type.to_string());
}

void require_steady_threshold(double eta, double overlap) {
  require(eta >= 1 || overlap <= 0.5, "an eta below 1 lowers the overlap threshold as it goes, which ONNX can't");
}

Suppression limits_of(Context& c) {
  return {.score_threshold = c.real_attr("score_threshold"),
          .candidates_per_class = c.int_attr("nms_top_k"),
          .results_per_image = c.int_attr("keep_top_k"),
          .background = c.int_attr("background_label", 0),
          .counts_last_pixel = !c.flag("normalized", true),
          .needs_contact = true};
}

Detections taken(Builder& b, Detections found, Value* places) {
  for (Value** field : {&found.images, &found.classes, &found.indices, &found.scores, &found.boxes}) {
    *field = b.gather(*field, places);
  }
  return found;
}

/// Rows of (class, score, box), the number of each box in the whole batch, and how many rows each image has.
Values results_of(Builder& b, const Detections& found, Value* box_numbers, Value* batch) {
  Value* rows = b.concat(
      {as_column(b, found.classes, DType::Float32), as_column(b, found.scores, DType::Float32), found.boxes}, 1);
  return {rows, as_column(b, box_numbers, DType::Int32), rows_per_image(b, found.images, batch)};
}

Values results_for_images(Builder& b, const Detections& found, Value* scores) {
  Value* numbers = b.add(b.mul(found.images, size_of(b, scores, 2)), found.indices);
  return results_of(b, found, numbers, size_of(b, scores, 0));
}

/// The second stage of a detector has scores [R, C] and boxes [R, C, 4] for the regions of all images together.
/// Its results are in the order of the regions, not of their scores.
Values suppress_regions(Context& c, const Suppression& options) {
  Value* scores = c.input(1);
  Value* regions = size_of(c, scores, 0);
  Value* classes = size_of(c, scores, 1);
  Value* batch = c.integer(1);
  Value* by_image = c.unsqueeze(c.transpose(scores, {1, 0}), {0});
  Value* boxes = c.unsqueeze(c.transpose(c.input(0), {1, 0, 2}), {0});
  if (Value* counts = c.optional_input(2); counts != nullptr && counts->dim(0) != 1) {
    batch = size_of(c, counts, 0);
    Value* is_own = c.op("Equal", {positions(c, batch, 2), repeated_positions(c, c.cast(counts, DType::Int64))});
    by_image = c.where(is_own, by_image, c.real(-FLT_MAX));
    boxes = c.op("Expand", {boxes, c.concat({as_index_list(c, batch), c.ints({1, 1, 1})}, 0)});
  } else if (counts == nullptr) {
    require_one_image(model_images(c));
  }
  Detections found = suppress_per_class(c, boxes, by_image, options);
  Value* group = c.add(c.mul(found.images, classes), found.classes);
  found = taken(c, found, sorting_order(c, c.add(c.mul(group, regions), found.indices)));
  return results_of(c, found, c.add(c.mul(found.indices, classes), found.classes), batch);
}

Outputs multiclass_nms(Context& c) {
  require_plain_boxes(c.input(0));
  Suppression options = limits_of(c);
  options.overlap = c.real_attr("nms_threshold", 0.3);
  require_steady_threshold(c.real_attr("nms_eta", 1), options.overlap);
  if (c.input(1)->rank() == 2) return suppress_regions(c, options);
  return results_for_images(c, suppress_per_class(c, c.input(0), c.input(1), options), c.input(1));
}

/// Where the first version finds nothing at all, it gives [[-1]].
Outputs multiclass_nms_with_filler(Context& c) {
  Value* rows = multiclass_nms(c).values[0];
  const auto filler = [](Builder& b) { return Values{b.unsqueeze(floats(b, {-1}), {0})}; };
  return conditional(c, compare(c, "Equal", size_of(c, rows, 0), 0), filler, [&](Builder&) { return Values{rows}; });
}

/// The factor for each of the [N, C, K, 4] boxes, which are in order of falling score: the least that a better box
/// leaves it, where a box that is itself covered counts less.
Value* decay_of(Context& c, Value* boxes, double last_pixel) {
  Value* count = size_of(c, boxes, 2);
  Value* is_better = c.op("Greater", {positions(c, count, 1), positions(c, count)});
  Value* pairs = overlap_of(c, c.unsqueeze(boxes, {-2}), c.unsqueeze(boxes, {-3}), last_pixel);
  Value* overlap = c.where(is_better, pairs, c.real(0));
  Value* covered = c.unsqueeze(c.reduce("ReduceMax", overlap, {3}, false), {2});
  const double sigma = c.real_attr("gaussian_sigma", 2);
  Value* one = c.real(1);
  Value* decay = c.flag("use_gaussian")
                     ? c.op("Exp", {times(c, c.op("Sub", {c.mul(covered, covered), c.mul(overlap, overlap)}), sigma)})
                     : c.op("Div", {c.sub(one, overlap), c.sub(one, covered)});
  // Identical boxes give 0 / 0, which Paddle passes over.
  Value* counts = c.op("And", {is_better, c.op("Less", {decay, one})});
  return c.reduce("ReduceMin", c.where(counts, decay, one), {3}, false);
}

/// Lowers scores instead of dropping boxes. Each image's results are in order of falling score.
Outputs matrix_nms(Context& c) {
  require_plain_boxes(c.input(0));
  const Suppression options = limits_of(c);
  Value* scores = c.input(1);
  const Values candidates = best_of_last_axis(c, scores, options.candidates_per_class);
  Value* boxes = gather_batched(c, c.input(0), candidates[1], 1, 1);
  Value* decayed = c.mul(decay_of(c, boxes, options.counts_last_pixel ? 1 : 0), candidates[0]);
  Value* is_class =
      c.op("Not", {c.op("Equal", {positions(c, size_of(c, scores, 1), 1), c.integer(options.background)})});
  Value* stays = c.op("And", {compare(c, "Greater", candidates[0], options.score_threshold.value_or(0)),
                              compare(c, "Greater", decayed, c.real_attr("post_threshold", 0))});
  Value* standing = c.op("Where", {c.op("And", {stays, is_class}), decayed, c.real(-FLT_MAX)});
  const Values best = best_of_last_axis(c, merge_axes(c, standing, 1, 3), options.results_per_image);

  Value* places = c.op("NonZero", {compare(c, "Greater", best[0], -FLT_MAX)});
  Value* pairs = c.transpose(places, {1, 0});
  Value* images = c.gather(places, c.integer(0));
  Value* within = c.op("GatherND", {best[1], pairs});
  Value* sources = stacked_last(c, {images, within});
  const Detections found{.images = images,
                         .classes = c.div(within, size_of(c, boxes, 2)),
                         .indices = c.op("GatherND", {merge_axes(c, candidates[1], 1, 3), sources}),
                         .scores = c.op("GatherND", {best[0], pairs}),
                         .boxes = c.op("GatherND", {merge_axes(c, boxes, 1, 3), sources})};
  return results_for_images(c, found, scores);
}

/// The boxes are in order of falling score already.
Outputs nms(Context& c) {
  require_plain_boxes(c.input(0));
  Value* scores = c.op("Neg", {c.cast(positions(c, size_of(c, c.input(0), 0)), DType::Float32)});
  Value* boxes = c.unsqueeze(c.input(0), {0});
  const Suppression options{.overlap = c.real_attr(either_name(c, "threshold", "iou_threshold"))};
  return suppress_per_class(c, boxes, c.unsqueeze(scores, {0, 1}), options).indices;
}

/// [N, K, 1]: whether each of the [N, K, 4] boxes is large enough. `info` is [N, 1, 2 or 3].
Value* is_usable_proposal(Context& c, Value* boxes, Value* info, double last_pixel) {
  Value* size = box_sizes(c, boxes);
  // The first version measures in the image before it was scaled.
  Value* measured = c.source_op() == "generate_proposals" ? c.div(size, c.gather(info, c.ints({2}), 2)) : size;
  const double least = std::max(c.real_attr("min_size"), 1.0);
  Value* fits = compare(c, "GreaterOrEqual", c.add(measured, c.real(last_pixel)), least);
  return all_true(c, fits, {2}, true);
}

/// From scores [N, A, H, W], deltas, the images' sizes, anchors and variances to regions, their scores and their
/// counts.
Outputs generate_proposals(Context& c) {
  const double last_pixel = c.flag("pixel_offset", true) ? 1 : 0;
  const auto limit = [&](std::string_view name, std::string_view old_name) {
    const int64_t stated = c.int_attr(either_name(c, name, old_name));
    return stated > 0 ? stated : -1;
  };
  const Values best =
      best_of_last_axis(c, merge_axes(c, c.channels_last(c.input(0)), 1, 4), limit("pre_nms_top_n", "pre_nms_topN"));
  const auto of_best = [&](size_t index) { return c.gather(c.reshape(c.input(index), Ints{-1, 4}), best[1]); };
  Value* deltas = gather_batched(c, c.reshape(c.channels_last(c.input(1)), Ints{0, -1, 4}), best[1], 1, 1);
  const double most_growth = std::log(1000.0 / 16);
  deltas = c.op("Min", {c.mul(deltas, of_best(4)), floats(c, {FLT_MAX, FLT_MAX, most_growth, most_growth})});
  Value* boxes = extend_boxes(c, decode_boxes(c, extend_boxes(c, of_best(3), last_pixel), deltas), -last_pixel);
  Value* info = c.unsqueeze(c.input(2), {1});
  Value* edges = c.sub(c.gather(info, c.ints({1, 0, 1, 0}), 2), c.real(last_pixel));
  boxes = c.op("Max", {c.op("Min", {boxes, edges}), c.real(0)});

  // An image with no usable box gets one of zeros.
  Value* is_usable = is_usable_proposal(c, boxes, info, last_pixel);
  Value* has_any = any_true(c, is_usable, {1}, true);
  Value* is_filler =
      c.op("And", {c.op("Not", {has_any}), compare(c, "Equal", positions(c, size_of(c, boxes, 1), 1), 0)});
  Value* others = c.op("Where", {is_filler, c.real(0), c.real(-FLT_MAX)});
  Value* scores = c.transpose(c.where(is_usable, c.unsqueeze(best[0], {2}), others), {0, 2, 1});
  const Suppression options{.overlap = c.real_attr("nms_thresh"),
                            .score_threshold = -FLT_MAX,
                            .results_per_image = limit("post_nms_top_n", "post_nms_topN"),
                            .counts_last_pixel = last_pixel != 0,
                            .needs_contact = true};
  require(options.overlap > 0, "without a positive nms_thresh its results are in no defined order");
  require_steady_threshold(c.real_attr("eta", 1), options.overlap);
  const Detections found = suppress_per_class(c, c.where(has_any, boxes, c.real(0)), scores, options);
  return {found.boxes, c.unsqueeze(found.scores, {1}), rows_per_image(c, found.images, size_of(c, boxes, 0))};
}

}  // namespace

Family suppression_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"generate_proposals", "generate_proposals generate_proposals_v2", generate_proposals,
       "Scores BboxDeltas ImShape|ImInfo Anchors Variances", "RpnRois RpnRoiProbs RpnRoisNum"},
      {"matrix_nms", "matrix_nms", matrix_nms, "BBoxes Scores", "Out Index RoisNum"},
      {"", "multiclass_nms", multiclass_nms_with_filler, "BBoxes Scores"},
      {"multiclass_nms3", "multiclass_nms2 multiclass_nms3", multiclass_nms, "BBoxes Scores RoisNum",
       "Out Index NmsRoisNum"},
      {"nms", "nms", nms, "Boxes", "KeepBoxesIdxs"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
