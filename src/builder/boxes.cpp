#include "builder/boxes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "builder/arithmetic.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

/// The smaller of a size and a limit. Min took integers only from opset 12 on.
Value* at_most(Builder& b, Value* size, int64_t limit) {
  if (limit < 0) return size;
  Value* most = b.ints({limit});
  return b.where(b.op("Less", {size, most}), size, most);
}

/// Zeros in the shape of `like`, with ones at `positions` of the last axis.
Value* marked(Builder& b, Value* like, Value* positions) {
  return b.op("ScatterElements",
              {b.fill(b.shape_of(like), b.real(0)), positions, b.fill(b.shape_of(positions), b.real(1))},
              {{"axis", like->rank() - 1}});
}

/// ONNX would swap the corners of an inverted box, which gives it an area.
Value* without_inversions(Builder& b, Value* boxes) {
  const Values corners = b.split(boxes, -1, {2, 2});
  return b.concat({corners[0], b.op("Max", corners)}, -1);
}

/// These three take boxes [G, K, 4] and falling scores [G, K]. This one marks the survivors with ones.
Value* mark_survivors(Builder& b, Value* boxes, Value* scores, const Suppression& options) {
  Value* per_group = b.sizes_of(scores, {1});
  Value* selected =
      b.op("NonMaxSuppression", {without_inversions(b, extend_boxes(b, boxes, options.counts_last_pixel ? 1 : 0)),
                                 b.unsqueeze(scores, {1}), per_group, b.real(std::min(options.overlap, 1.0)),
                                 options.score_threshold ? b.real(*options.score_threshold) : nullptr});
  Value* group_start = b.mul(b.gather(selected, b.integer(0), 1), per_group);
  Value* kept = b.add(group_start, b.gather(selected, b.integer(2), 1));
  return marked(b, b.reshape(scores, Ints{-1}), kept);
}

/// The same for boxes that need contact, in a loop that takes the best box left in each group.
Value* mark_survivors_in_turn(Builder& b, Value* boxes, Value* is_candidate, double overlap) {
  const auto any_left = [](Builder& inner, const Values& state) { return any_true(inner, state[0], {0, 1}, false); };
  const auto take_best = [&](Builder& inner, const Values& state) {
    Value* is_left = state[0];
    Value* best = inner.op("ArgMax", {inner.cast(is_left, DType::Float32)}, {{"axis", 1}});
    Value* is_best = inner.op("Equal", {positions(inner, size_of(inner, is_left, 1)), best});
    Value* overlaps = overlap_of(inner, gather_batched(inner, boxes, best, 1, 1), boxes, 1);
    Value* leaves = inner.op("Or", {is_best, compare(inner, "Greater", overlaps, overlap)});
    Value* survives = inner.cast(inner.op("And", {is_left, is_best}), DType::Float32);
    return Values{inner.op("And", {is_left, inner.op("Not", {leaves})}), inner.add(state[1], survives)};
  };
  Value* no_marks = b.fill(b.shape_of(is_candidate), b.real(0));
  return b.reshape(while_loop(b, {is_candidate, no_marks}, any_left, take_best)[1], Ints{-1});
}

/// NonMaxSuppression knows nothing of contact. But the last pixels of two boxes that lack it exceed the threshold only
/// if both are very thin, so the loop is seldom needed.
Value* mark_survivors_with_contact(Builder& b, Value* boxes, Value* scores, const Suppression& options) {
  const double thickest = options.overlap > 0 ? (1 / options.overlap) - 1 : std::numeric_limits<float>::max();
  Value* is_candidate = compare(b, "Greater", scores, options.score_threshold.value_or(-INFINITY));
  Value* is_thin = compare(b, "Less", b.reduce("ReduceMin", box_sizes(b, boxes), {2}, false), thickest);
  Value* thin_boxes = b.reduce("ReduceSum", b.cast(b.op("And", {is_candidate, is_thin}), DType::Float32), {1}, false);
  Value* marks = mark_survivors(b, boxes, scores, options);
  return conditional(
      b, any_true(b, compare(b, "Greater", thin_boxes, 1), {0}, false),
      [&](Builder& inner) { return Values{mark_survivors_in_turn(inner, boxes, is_candidate, options.overlap)}; },
      [&](Builder&) { return Values{marks}; })[0];
}

/// Clears all but the best `limit` marks in each row.
Value* limited(Builder& b, Value* marks, Value* scores, int64_t limit) {
  if (limit < 0) return marks;
  Value* standing = b.where(b.cast(marks, DType::Bool), scores, b.real(std::numeric_limits<float>::lowest()));
  return b.mul(marks, marked(b, marks, best_of_last_axis(b, standing, limit)[1]));
}

}  // namespace

void add_centred_box(Reals& boxes, double width, double height, double centre) {
  boxes.insert(boxes.end(), {centre - (width / 2), centre - (height / 2), centre + (width / 2), centre + (height / 2)});
}

Value* box_list(Builder& b, const Reals& boxes) {
  return b.constant(Tensor::of_reals(DType::Float32, {std::ssize(boxes) / 4, 4}, boxes));
}

Reals distinct_ratios(const Reals& stated, bool flips) {
  Reals ratios{1};
  for (const double ratio : stated) {
    require(ratio > 0, "its aspect ratios should be positive");
    if (std::ranges::any_of(ratios, [&](double known) { return std::abs(ratio - known) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (flips) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

Values best_of_last_axis(Builder& b, Value* x, int64_t limit) {
  return b.op_n("TopK", {x, at_most(b, b.sizes_of(x, {-1}), limit)}, 2, {{"axis", x->rank() - 1}});
}

Value* extend_boxes(Builder& b, Value* boxes, double amount) {
  if (amount == 0) return boxes;
  return b.add(boxes, b.constant(Tensor::of_reals(DType::Float32, {4}, Reals{0, 0, amount, amount})));
}

Value* box_sizes(Builder& b, Value* boxes) {
  const Values corners = b.split(boxes, -1, {2, 2});
  return b.sub(corners[1], corners[0]);
}

Value* overlap_of(Builder& b, Value* first, Value* second, double last_pixel) {
  const auto area = [&](Value* low, Value* high) {
    Value* size = b.sub(high, low);
    Value* is_inverted = compare(b, "Less", b.reduce("ReduceMin", size, {-1}, false), 0);
    Value* product = b.reduce("ReduceProd", b.add(size, b.real(last_pixel)), {-1}, false);
    return b.where(is_inverted, b.real(0), product);
  };
  const Values x = b.split(first, -1, {2, 2});
  const Values y = b.split(second, -1, {2, 2});
  Value* low = b.op("Max", {x[0], y[0]});
  Value* shared = area(low, b.op("Min", {x[1], y[1]}));
  Value* ratio = b.div(shared, b.sub(b.op("Add", {area(x[0], x[1]), area(y[0], y[1])}), shared));
  return b.op("Where", {compare(b, "Greater", shared, 0), ratio, b.real(0)});
}

Value* decode_boxes(Builder& b, Value* priors, Value* deltas) {
  Value* size = box_sizes(b, priors);
  Value* half_size = b.mul(size, b.real(0.5));
  Value* prior_centre = b.add(b.slice(priors, -1, 0, 2), half_size);
  const Values change = b.split(deltas, -1, {2, 2});
  Value* centre = b.add(b.mul(change[0], size), prior_centre);
  Value* reach = b.mul(b.op("Exp", {change[1]}), half_size);
  return b.concat({b.sub(centre, reach), b.add(centre, reach)}, -1);
}

Value* boxes_on_grid(Builder& b, Value* features, Value* shapes, Value* step, double offset) {
  const auto shifts = [&](int64_t axis, const Ints& layout, const Reals& coordinates) {
    Value* cells = b.add(b.cast(positions(b, size_of(b, features, axis)), DType::Float32), b.real(offset));
    return b.mul(b.reshape(cells, layout), b.constant(Tensor::of_reals(DType::Float32, {4}, coordinates)));
  };
  Value* centres = b.op("Add", {shifts(2, {-1, 1, 1, 1}, {0, 1, 0, 1}), shifts(3, {1, -1, 1, 1}, {1, 0, 1, 0})});
  return b.add(b.mul(centres, step), shapes);
}

Detections suppress_per_class(Builder& b, Value* boxes, Value* scores, const Suppression& options) {
  require(scores->rank() == 3, "its scores should have rank 3, not {}", scores->rank());
  require(options.overlap >= 0, "its overlap threshold {} is negative", options.overlap);
  Value* all_classes = b.sizes_of(scores, {1});
  Value* labels = positions(b, all_classes);
  if (options.background >= 0) {
    labels = b.concat({b.slice(labels, 0, 0, options.background), b.slice(labels, 0, options.background + 1)}, 0);
    require(labels->dim(0) != 0, "it has no class but the background");
    scores = b.gather(scores, labels, 1);
  }
  Value* classes = b.sizes_of(scores, {1});

  // The candidates are [N, classes, K], and each class of each image is suppressed as a batch item of its own.
  const Values candidates = best_of_last_axis(b, scores, options.candidates_per_class);
  Value* batch = b.sizes_of(scores, {0});
  Value* per_class = b.sizes_of(candidates[0], {2});
  Value* per_image = b.mul(per_class, classes);
  Value* lists = positions(b, batch, 2);
  if (boxes->rank() == 4) {
    lists = b.mul(lists, all_classes);
    lists = b.add(lists, b.unsqueeze(labels, {1}));
  }
  Value* rows = b.add(candidates[1], b.mul(lists, b.sizes_of(scores, {2})));
  Value* candidate_boxes = b.gather(b.reshape(boxes, Ints{-1, 4}), b.reshape(rows, Ints{-1}));
  Value* candidate_scores = b.reshape(candidates[0], Ints{-1});
  Value* groups = b.concat({b.mul(batch, classes), per_class}, 0);
  Value* grouped_boxes = b.reshape(candidate_boxes, b.concat({groups, b.ints({4})}, 0));
  const auto mark = options.counts_last_pixel && options.needs_contact ? mark_survivors_with_contact : mark_survivors;

  // Marks give the promised order, whichever order the runtime lists the survivors in.
  Value* images = b.concat({batch, per_image}, 0);
  Value* marks = b.reshape(mark(b, grouped_boxes, b.reshape(candidate_scores, groups), options), images);
  marks = limited(b, marks, b.reshape(candidate_scores, images), options.results_per_image);
  Value* found = places_where(b, b.reshape(marks, Ints{-1}));
  Value* group = b.div(found, b.squeeze(per_class, {0}));
  return {.images = b.div(group, classes),
          .classes = b.gather(labels, b.op("Mod", {group, classes})),
          .indices = b.gather(b.reshape(candidates[1], Ints{-1}), found),
          .scores = b.gather(candidate_scores, found),
          .boxes = b.gather(candidate_boxes, found)};
}

}  // namespace netgraft
