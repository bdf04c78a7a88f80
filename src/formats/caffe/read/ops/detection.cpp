// The head of SSD.
#include <algorithm>
#include <array>
#include <cmath>

#include "builder/boxes.hpp"
#include "builder/statistics.hpp"
#include "formats/caffe/read/ops/families.hpp"

namespace netgraft::caffe {
namespace {

/// The priors of one cell, in pixels around its centre.
Value* prior_shapes(Layer& l) {
  const Reals smallest = l.reals_param("min_size");
  const Reals largest = l.reals_param("max_size");
  require(!smallest.empty() && (largest.empty() || largest.size() == smallest.size()),
          "it needs a 'min_size', and either no 'max_size' or one for each");
  const Reals ratios = distinct_ratios(l.reals_param("aspect_ratio"), l.flag("flip", true));
  Reals boxes;
  for (size_t i = 0; i < smallest.size(); ++i) {
    // SSD holds both sizes in integers, and its models were trained that way.
    const double size = std::trunc(smallest[i]);
    require(size > 0 && (largest.empty() || largest[i] > smallest[i]), "its sizes should be 1 <= min_size < max_size");
    add_centred_box(boxes, size, size);
    if (!largest.empty()) {
      const double middle = std::sqrt(size * std::trunc(largest[i]));
      add_centred_box(boxes, middle, middle);
    }
    for (const double ratio : ratios) add_centred_box(boxes, size * std::sqrt(ratio), size / std::sqrt(ratio));
  }
  return box_list(l, boxes);
}

/// (width, height, width, height), from one parameter or a pair. Null if there is neither.
Value* stated_extent(Layer& l, std::string_view both, const std::string& stem) {
  const bool has_pair = l.has(stem + "_h") || l.has(stem + "_w");
  if (!has_pair && !l.has(both)) return nullptr;
  const double width = l.real_param(has_pair ? stem + "_w" : both);
  const double height = l.real_param(has_pair ? stem + "_h" : both);
  require(width > 0 && height > 0, "'{}' should be positive", both);
  return l.reals({4}, {width, height, width, height});
}

Value* extent_of(Layer& l, Value* image) { return l.cast(l.sizes_of(image, {3, 2, 3, 2}), DType::Float32); }

/// [1, 2, 4 * P]: the boxes as fractions of the image, and below them their variances.
Outputs prior_box(Layer& l) {
  Value* features = l.image();
  Value* extent = stated_extent(l, "img_size", "img");
  if (extent == nullptr) extent = extent_of(l, l.image(1));
  Value* step = stated_extent(l, "step", "step");
  if (step == nullptr) step = l.div(extent, extent_of(l, features));
  Value* boxes = l.div(boxes_on_grid(l, features, prior_shapes(l), step, l.real_param("offset", 0.5)), extent);
  if (l.flag("clip")) boxes = l.op("Min", {l.op("Max", {boxes, l.real(0)}), l.real(1)});

  Reals variances = l.reals_param("variance");
  if (variances.size() <= 1) variances = Reals(4, variances.empty() ? 0.1 : variances[0]);
  require(variances.size() == 4, "it has {} variances, but needs one or four", variances.size());
  Value* spread = l.op("Expand", {l.reals({4}, variances), l.shape_of(boxes)});
  return l.concat({l.reshape(boxes, Ints{1, 1, -1}), l.reshape(spread, Ints{1, 1, -1})}, 1);
}

/// [N, P, 4], or [N, C, P, 4] where each class has boxes of its own.
Value* decoded_boxes(Layer& l, int64_t classes) {
  Value* table = l.bottom(2);
  require(table->rank() >= 3, "its priors have shape {}, but should be [1, 2, 4 * P]", to_string(table->shape()));
  const auto row = [&](int64_t index) {
    return l.reshape(l.slice(table, {{0, 0, 1}, {1, index, index + 1}}), Ints{-1, 4});
  };
  Value* priors = row(0);
  const bool is_shared = l.flag("share_location", true);
  const auto require_width = [&](size_t bottom, int64_t each) {
    const Dim width = product(sizes_between(l.bottom(bottom), 1));
    require((width - (priors->dim(0) * each)).constant().value_or(0) == 0,
            "bottom {} has {} values for an image, but there are {} priors of {} each", bottom, width, priors->dim(0),
            each);
  };
  require_width(0, is_shared ? 4 : 4 * classes);
  require_width(1, classes);

  Value* deltas = is_shared ? l.reshape(l.bottom(), Ints{0, -1, 4})
                            : l.transpose(l.reshape(l.bottom(), Ints{0, -1, classes, 4}), {0, 2, 1, 3});
  if (!l.flag("variance_encoded_in_target")) deltas = l.mul(deltas, row(1));
  const std::string_view code = l.enum_param("code_type", {"CORNER", "CENTER_SIZE", "CORNER_SIZE"}, "CORNER", 1);
  if (code == "CENTER_SIZE") return decode_boxes(l, priors, deltas);
  if (code == "CORNER_SIZE") deltas = l.mul(deltas, l.concat(Values(2, box_sizes(l, priors)), 1));
  return l.add(deltas, priors);
}

/// Where nothing at all was found, SSD gives a row for each image: its number and six times -1.
Value* or_fillers(Layer& l, Value* rows, Value* batch) {
  Value* is_empty = l.cast(l.op("Equal", {l.sizes_of(rows, {0}), l.integer(0)}), DType::Int64);
  Value* images = l.op("Range", {l.integer(0), l.squeeze(l.mul(batch, is_empty), {0}), l.integer(1)});
  Value* fillers = l.add(l.mul(as_column(l, images), l.reals({7}, {1, 0, 0, 0, 0, 0, 0})),
                         l.reals({7}, {0, -1, -1, -1, -1, -1, -1}));
  return l.concat({rows, fillers}, 0);
}

/// [1, 1, K, 7], with rows of (image, class, score, left, top, right, bottom).
Outputs detection_output(Layer& l) {
  // These write and show the results.
  l.ignore_starting_with("save_");
  l.ignore_starting_with("visualize");
  require(l.bottoms().size() == 3 || l.bottom(3)->rank() == 4, "a fourth bottom can only be the image to draw on");
  const int64_t classes = l.positive_param("num_classes");
  Suppression options{.overlap = l.real_param("nms_param_nms_threshold", 0.3),
                      .candidates_per_class = l.int_param("nms_param_top_k", -1),
                      .results_per_image = l.int_param("keep_top_k", -1),
                      .background = l.int_param("background_label_id", 0)};
  if (l.has("confidence_threshold")) options.score_threshold = l.real_param("confidence_threshold");
  require(l.real_param("nms_param_eta", 1) == 1 || options.overlap <= 0.5,
          "an 'eta' below 1 lowers the overlap threshold as it goes, which ONNX's suppression can't");
  require(options.candidates_per_class != 0 && options.results_per_image != 0, "with a top_k of 0 it finds nothing");

  Value* boxes = decoded_boxes(l, classes);
  if (l.flag("clip")) boxes = l.clip(boxes, l.real(0), l.real(1));
  Value* scores = l.transpose(l.reshape(l.bottom(1), Ints{0, -1, classes}), {0, 2, 1});
  const Detections found = suppress_per_class(l, boxes, scores, options);
  Value* rows =
      l.concat({as_column(l, found.images), as_column(l, found.classes), as_column(l, found.scores), found.boxes}, 1);
  // OpenCV lists an image's detections by falling score, whatever their class.
  Value* by_score = best_of_last_axis(l, found.scores, -1)[1];
  rows = l.gather(rows, l.gather(by_score, sorting_order(l, l.gather(found.images, by_score))));
  Value* batch = l.sizes_of(l.bottom(), {0});
  const int64_t limit = options.results_per_image;
  return l.unsqueeze(limit < 0 ? or_fillers(l, rows, batch) : padded_to(l, rows, l.mul(batch, l.integer(limit))),
                     {0, 1});
}

}  // namespace

Family detection_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"DetectionOutput", layer<detection_output, 3, 4>},
      {"PriorBox", layer<prior_box, 2>},
  });
  return kTranslators;
}

Value* as_column(Layer& l, Value* x) { return l.unsqueeze(l.cast(x, DType::Float32), {1}); }

Value* padded_to(Layer& l, Value* rows, Value* count) {
  Value* shape = l.concat({count, l.sizes_of(rows, {1})}, 0);
  Value* pads = l.concat({l.ints({0, 0}), l.sub(shape, l.shape_of(rows))}, 0);
  return l.reshape(l.op("Pad", {rows, pads}), shape);
}

}  // namespace netgraft::caffe
