// Non-maximum suppression. As in ONNX, both thresholds are strict and the corners of a box may come in any order.
#include <array>
#include <functional>
#include <limits>

#include "builder/arithmetic.hpp"
#include "builder/boxes.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"

namespace netgraft::tensorflow {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value* real_input(Context& c, size_t index, int64_t rank) {
  return c.cast(of_rank(c, c.input(index), rank), DType::Float32);
}
Value* count_input(Context& c, size_t index) { return as_index(c, c.input(index)); }

/// What choosing among one list of boxes takes, beside a measure of overlap.
struct Candidates {
  explicit Candidates(Context& c)
      : scores(real_input(c, 1, 1)),
        most(count_input(c, 2)),
        overlap_threshold(c.optional_input(3) != nullptr ? real_input(c, 3, 0)
                                                         : c.real(c.real_attr("iou_threshold", 0.5))),
        score_threshold(c.optional_input(4) != nullptr ? real_input(c, 4, 0)
                                                       : c.real(std::numeric_limits<float>::lowest())) {}
  Value* scores;
  Value* most;
  Value* overlap_threshold;
  Value* score_threshold;
};

/// The places of the chosen boxes and their scores, best first.
Values suppress(Builder& b, Value* boxes, const Candidates& all) {
  Value* rows = b.op("NonMaxSuppression", {b.unsqueeze(boxes, {0}), b.unsqueeze(all.scores, {0, 1}),
                                           as_index_list(b, all.most), all.overlap_threshold, all.score_threshold});
  Value* chosen = b.gather(rows, b.integer(2), 1);
  return {chosen, b.gather(all.scores, chosen)};
}

/// The scores of the boxes at `places`, once the one at `chosen` has been taken.
using Rescoring = std::function<Value*(Builder&, Value* scores, Value* places, Value* chosen)>;

/// The same in a Loop, for rules that ONNX's operator lacks.
Values choose_one_by_one(Builder& b, const Candidates& all, const Rescoring& rescore) {
  enum { kChosen, kChosenScores, kPlaces, kScores };
  const auto goes_on = [&](Builder& inner, const Values& state) {
    return inner.op("And", {inner.op("Less", {size_of(inner, state[kChosen], 0), all.most}),
                            compare(inner, "Greater", size_of(inner, state[kPlaces], 0), 0)});
  };
  const auto take_best = [&](Builder& inner, const Values& state) {
    // Decay raises a negative score, but TensorFlow leaves such a box where it stood in the queue.
    Value* standing = inner.op("Min", {state[kScores], inner.gather(all.scores, state[kPlaces])});
    Value* best = inner.op("ArgMax", {standing}, {{"axis", 0}});
    Value* chosen = inner.gather(state[kPlaces], best);
    Value* scores = rescore(inner, state[kScores], state[kPlaces], chosen);
    Value* left =
        places_where(inner, inner.op("And", {inner.op("Greater", {scores, all.score_threshold}),
                                             inner.op("Not", {inner.op("Equal", {state[kPlaces], chosen})})}));
    return Values{inner.concat({state[kChosen], chosen}, 0),
                  inner.concat({state[kChosenScores], inner.gather(state[kScores], best)}, 0),
                  inner.gather(state[kPlaces], left), inner.gather(scores, left)};
  };
  Value* places = places_where(b, b.op("Greater", {all.scores, all.score_threshold}));
  const Values initial{b.ints({}), b.cast(b.ints({}), DType::Float32), places, b.gather(all.scores, places)};
  const Values state = while_loop(b, initial, goes_on, take_best);
  return {state[kChosen], state[kChosenScores]};
}

/// Scores decay with overlap. The overlap threshold plays a part only in TFLite, which `also_suppresses`.
Values suppress_softly(Builder& b, Value* boxes, const Candidates& all, Value* sigma, bool also_suppresses) {
  const Values corners = b.split(boxes, 1, {2, 2});
  Value* upright = b.concat({b.op("Min", corners), b.op("Max", corners)}, 1);
  Value* rate = b.div(b.real(-0.5), sigma);
  return choose_one_by_one(b, all, [&](Builder& inner, Value* scores, Value* places, Value* chosen) {
    Value* others = inner.gather(upright, places);
    Value* overlap = overlap_of(inner, others, inner.gather(upright, chosen));
    Value* decayed = inner.mul(scores, inner.op("Exp", {inner.mul(inner.mul(rate, overlap), overlap)}));
    if (!also_suppresses) return decayed;
    return inner.where(inner.op("Greater", {overlap, all.overlap_threshold}), inner.real(-kInfinity), decayed);
  });
}

/// Appends the number of results, and pads them with zeros if the node says so.
Values counted(Context& c, Values results, Value* most) {
  Value* count = size_of(c, results[0], 0);
  if (c.flag("pad_to_max_output_size")) {
    Value* missing = as_index_list(c, c.sub(most, count));
    for (Value*& result : results) result = c.concat({result, c.fill(missing, c.scalar_like(result, 0))}, 0);
  }
  results.push_back(c.cast(count, DType::Int32));
  return results;
}

Outputs hard_suppression(Context& c) {
  const Candidates all(c);
  return counted(c, {c.cast(suppress(c, real_input(c, 0, 2), all)[0], DType::Int32)}, all.most);
}

Outputs hard_or_soft_suppression(Context& c) {
  const Candidates all(c);
  Value* boxes = real_input(c, 0, 2);
  Value* sigma = real_input(c, 5, 0);
  const bool also_suppresses = c.flag("also_suppresses");
  const DType dtype = c.input(1)->dtype();
  require(dtype == DType::Float32 || constant_scalar(sigma) == 0, "soft suppression in {} is not supported", dtype);
  const Values found = conditional(
      c, compare(c, "Greater", sigma, 0),
      [&](Builder& b) { return suppress_softly(b, boxes, all, sigma, also_suppresses); },
      [&](Builder& b) { return suppress(b, boxes, all); });
  return counted(c, {c.cast(found[0], DType::Int32), c.cast(found[1], dtype)}, all.most);
}

/// The matrix needn't be symmetric: a row is a candidate, and a column a box that was taken.
Outputs suppression_by_overlaps(Context& c) {
  const Candidates all(c);
  Value* overlaps = real_input(c, 0, 2);
  const Values found = choose_one_by_one(c, all, [&](Builder& b, Value* scores, Value* places, Value* chosen) {
    Value* overlap = b.gather(b.squeeze(b.gather(overlaps, chosen, 1), {1}), places);
    return b.op("Where", {b.op("Greater", {overlap, all.overlap_threshold}), b.real(-kInfinity), scores});
  });
  return c.cast(found[0], DType::Int32);
}

/// `scores` [N, C, P] with minus infinity for all that doesn't survive in its class, as [N, C * P].
Value* surviving_scores(Context& c, Value* boxes, Value* scores) {
  Value* count = size_of(c, scores, 2);
  Value* lists = scores;
  if (boxes->dim(2) == 1) {
    boxes = c.squeeze(boxes, {2});
  } else {
    // Each class of each image becomes a batch item of its own.
    Value* shape = c.concat({c.shape_of(scores), c.ints({4})}, 0);
    boxes = merge_axes(c, c.op("Expand", {c.transpose(boxes, {0, 2, 1, 3}), shape}), 0, 2);
    lists = c.unsqueeze(merge_axes(c, scores, 0, 2), {1});
  }
  Value* rows =
      c.op("NonMaxSuppression", {boxes, lists, as_index_list(c, c.input(2)), real_input(c, 4, 0), real_input(c, 5, 0)});
  const auto column = [&](int64_t index) { return c.gather(rows, c.integer(index), 1); };
  Value* list = c.op("Add", {c.op("Mul", {column(0), size_of(c, lists, 1)}), column(1)});
  Value* places = c.op("Add", {c.mul(list, count), column(2)});
  Value* by_image = merge_axes(c, scores, 1, 3);
  Value* flat = merge_axes(c, by_image, 0, 2);
  Value* nothing = c.op("Expand", {c.real(-kInfinity), c.shape_of(flat)});
  Value* kept = scatter_rows(c, nothing, places, c.gather(flat, places), "none");
  return reshape_to(c, kept, c.shape_of(by_image));
}

/// TensorFlow sorts the places that no box has taken among the detections, with a score and a class of -1. Returns
/// where each result stands among the `best` [N, K] of the `survivors`, and whether it is such a place.
Values with_vacancies(Context& c, Value* survivors, Value* best, Value* capacity) {
  const auto count_of = [&](Value* mask) { return c.reduce("ReduceSum", c.cast(mask, DType::Int64), {1}, true); };
  Value* vacancies = c.sub(capacity, count_of(compare(c, "Greater", survivors, -kInfinity)));
  Value* ahead = count_of(c.op("Not", {compare(c, "Less", best, -1)}));
  Value* place = positions(c, size_of(c, best, 1));
  Value* is_ahead = c.op("Less", {place, ahead});
  Value* is_before_rest = c.op("Less", {place, c.add(ahead, vacancies)});
  return {c.where(is_before_rest, place, c.sub(place, vacancies)),
          c.op("And", {is_before_rest, c.op("Not", {is_ahead})})};
}

/// From boxes [N, P, 1 or C, 4] and scores [N, P, C] to each image's best boxes, scores and classes, and their number.
Outputs combined_suppression(Context& c) {
  // One more box, of zeros and never chosen, pads the results and keeps the list from being empty.
  Value* boxes = c.pad(real_input(c, 0, 4), {0, 0, 0, 0, 0, 1, 0, 0});
  Value* scores = c.pad(real_input(c, 1, 3), {0, 0, 0, 0, 1, 0}, "constant", c.real(-kInfinity));
  scores = c.transpose(scores, {0, 2, 1});
  Value* batch = c.sizes_of(scores, {0});
  Value* classes = size_of(c, scores, 1);
  const auto lesser = [&](Value* x, Value* y) { return c.where(c.op("Less", {x, y}), x, y); };
  Value* total = count_input(c, 3);
  if (c.flag("pad_per_class")) total = lesser(total, c.mul(count_input(c, 2), classes));
  total = as_index_list(c, total);

  Value* filler = c.fill(c.concat({batch, total}, 0), c.real(-kInfinity));
  Value* survivors = surviving_scores(c, boxes, scores);
  Values best = c.op_n("TopK", {c.concat({survivors, filler}, 1), total}, 2);
  Value* is_valid = compare(c, "Greater", best[0], -kInfinity);
  Value* count = size_of(c, scores, 2);
  Value* is_box = is_valid;
  Value* is_vacant = nullptr;
  if (constant_scalar(c.input(5)).value_or(-kInfinity) < -1) {
    Value* capacity = c.mul(lesser(count_input(c, 2), c.sub(count, c.integer(1))), classes);
    const Values order = with_vacancies(c, survivors, best[0], capacity);
    for (Value*& part : best) part = gather_batched(c, part, order[0], 1, 1);
    is_vacant = c.op("And", {is_valid, order[1]});
    is_box = c.op("And", {is_valid, c.op("Not", {is_vacant})});
  }
  const auto filled = [&](Value* x) { return is_vacant != nullptr ? c.where(is_vacant, c.real(-1), x) : x; };

  Value* place = c.where(is_box, best[1], c.sub(count, c.integer(1)));
  Value* label = c.div(place, count);
  Value* row = c.sub(place, c.mul(label, count));
  Value* sets = size_of(c, boxes, 2);
  if (boxes->dim(2) != 1) row = c.op("Add", {c.mul(row, sets), floor_modulo(c, label, sets)});
  Value* found = gather_batched(c, merge_axes(c, boxes, 1, 3), row, 1, 1);
  return {c.flag("clip_boxes", true) ? clipped(c, found, 0, 1) : found, filled(c.where(is_valid, best[0], c.real(0))),
          filled(c.cast(label, DType::Float32)), c.reduce("ReduceSum", c.cast(is_valid, DType::Int32), {1}, false)};
}

}  // namespace

Family detection_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"CombinedNonMaxSuppression", combined_suppression},
      {"NonMaxSuppression", hard_suppression},
      {"NonMaxSuppressionV2", hard_suppression},
      {"NonMaxSuppressionV3", hard_suppression},
      {"NonMaxSuppressionV4", hard_suppression},
      {"NonMaxSuppressionV5", hard_or_soft_suppression},
      {"NonMaxSuppressionWithOverlaps", suppression_by_overlaps},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
