// What detectors share: laying out, decoding and suppressing boxes.
// A box is (left, top, right, bottom) on a tensor's last axis, in float32.
#pragma once

#include <optional>

#include "builder/builder.hpp"

namespace netgraft {

/// Appends the four numbers of a box around (centre, centre).
void add_centred_box(Reals& boxes, double width, double height, double centre = 0);
/// A constant [K, 4].
Value* box_list(Builder& b, const Reals& boxes);
/// The aspect ratios other than 1 without repetitions, each followed by its inverse if `flips`.
Reals distinct_ratios(const Reals& stated, bool flips);
/// The largest `limit` values in order, and their places. A negative limit, or too large a one, means all.
Values best_of_last_axis(Builder& b, Value* x, int64_t limit);

/// Adds `amount` to right and bottom. Where a box includes its last pixel, +1 gives its true extent and -1 undoes that.
Value* extend_boxes(Builder& b, Value* boxes, double amount);

/// `deltas` shift each prior's centre by (dx, dy) times its size, and scale its size by exp(dw, dh). They broadcast.
Value* decode_boxes(Builder& b, Value* priors, Value* deltas);

/// The width and height of each box.
Value* box_sizes(Builder& b, Value* boxes);

/// Intersection over union, without the last axis. The two broadcast, and an inverted box overlaps nothing.
Value* overlap_of(Builder& b, Value* first, Value* second, double last_pixel = 0);

/// [H, W, A, 4]: the `shapes` [A, 4] moved to (column + offset, row + offset) * step for each cell of `features`
/// [N, C, H, W]. `step` broadcasts against a box.
Value* boxes_on_grid(Builder& b, Value* features, Value* shapes, Value* step, double offset);

struct Suppression {
  /// A box goes if its intersection over union with a better one of its class is more than this.
  double overlap = 0.5;
  /// Only scores above this count.
  std::optional<double> score_threshold;
  /// How many of each class enter, and how many of each image are left. Negative means all.
  int64_t candidates_per_class = -1;
  int64_t results_per_image = -1;
  /// The class to leave out, if there is one of that number.
  int64_t background = -1;
  /// Whether a box's width is right - left + 1.
  bool counts_last_pixel = false;
  /// With that, whether boxes that are less than a pixel apart overlap nothing, although their last pixels do.
  bool needs_contact = false;
};

/// One row for each detection, ordered by image, then by class, then by falling score.
struct Detections {
  Value* images;   ///< int64 [K]
  Value* classes;  ///< int64 [K]
  Value* indices;  ///< int64 [K]: among the image's P boxes.
  Value* scores;   ///< [K]
  Value* boxes;    ///< [K, 4]
};

/// Greedy non-maximum suppression within each class. `scores` is [N, C, P], and `boxes` is [N, P, 4],
/// or [N, C, P, 4] where each class has its own. An inverted box overlaps nothing. Needs opset 11.
Detections suppress_per_class(Builder& b, Value* boxes, Value* scores, const Suppression& options);

}  // namespace netgraft
