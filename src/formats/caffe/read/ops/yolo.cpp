// MobileNet-YOLO's decoding and suppression.
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/boxes.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/caffe/read/ops/families.hpp"

namespace netgraft::caffe {
namespace {

/// [boxes, 4 + classes]: corners as shares of the image, and then scores. `anchors` is [A, 2], in cells.
Value* yolo_candidates(Layer& l, Value* map, Value* anchors, int64_t classes) {
  const Ints fields{2, 2, 1, classes};
  require(map->dim(0) == 1, "it mixes the boxes of all images, so the batch must be 1; pass --batch-size 1");
  Value* cells = split_axis(l, l.transpose(l.squeeze(map, {0}), {1, 2, 0}), 2, anchors->dim(0).value(), 5 + classes);
  const Values parts = l.split(cells, 3, fields);
  const Values places = grid_of(l, {positions(l, size_of(l, map, 2)), positions(l, size_of(l, map, 3))});
  Value* corners = l.unsqueeze(l.cast(stacked_last(l, {places[1], places[0]}), DType::Float32), {2});
  Value* extent = l.cast(l.sizes_of(map, {3, 2}), DType::Float32);
  Value* centres = l.div(l.add(corners, l.op("Sigmoid", {parts[0]})), extent);
  Value* reach = times(l, l.div(l.mul(l.op("Exp", {parts[1]}), anchors), extent), 0.5);
  Value* scores = l.op("Mul", {l.op("Sigmoid", {parts[3]}), l.op("Sigmoid", {parts[2]})});
  return merge_axes(l, l.concat({l.sub(centres, reach), l.add(centres, reach), scores}, 3), 0, 3);
}

/// Boxes suppress each other whatever their classes, so each enters with its best one.
Outputs yolo_detections(Layer& l) {
  const int64_t classes = l.positive_param("num_classes");
  const int64_t per_cell = l.positive_param("num_box", 3);
  const Reals sizes = l.reals_param("biases");
  const Ints masks = l.ints_param("mask");
  const Ints strides = l.ints_param("anchors_scale");
  const int64_t maps = std::ssize(l.bottoms());
  require(
      l.int_param("mask_group_num", 2) == maps && std::ssize(strides) >= maps && std::ssize(masks) / maps >= per_cell,
      "its masks and scales don't fit {} bottoms", maps);
  Values candidates;
  for (int64_t map = 0; map < maps; ++map) {
    Reals anchors;
    for (const int64_t mask : std::span(masks).subspan(map * (masks.size() / maps), per_cell)) {
      require(mask >= 0 && mask < std::ssize(sizes) / 2 && strides[map] > 0, "its mask {} has no anchor", mask);
      for (const int64_t side : {0, 1}) anchors.push_back(sizes[(2 * mask) + side] / static_cast<double>(strides[map]));
    }
    candidates.push_back(yolo_candidates(l, l.image(map), l.reals({per_cell, 2}, anchors), classes));
  }
  const Values parts = l.split(l.concat(candidates, 0), 1, {4, classes});
  const Suppression options{.overlap = l.real_param("nms_threshold", 0.45),
                            .score_threshold = l.real_param("confidence_threshold", 0.01)};
  Value* scores = l.unsqueeze(l.reduce("ReduceMax", parts[1], {1}, false), {0, 1});
  const Detections found = suppress_per_class(l, l.unsqueeze(parts[0], {0}), scores, options);
  Value* labels =
      l.add(l.op("ArgMax", {l.gather(parts[1], found.indices)}, {{"axis", 1}, {"keepdims", 0}}), l.integer(1));
  Value* rows =
      l.concat({as_column(l, found.images), as_column(l, labels), as_column(l, found.scores), found.boxes}, 1);
  // Where there is nothing, one row says so.
  rows = l.concat({rows, l.reals({1, 7}, {0, -1, -1, -1, -1, -1, -1})}, 0);
  Value* count = l.op("Max", {l.sizes_of(found.scores, {0}), l.ints({1})});
  return l.unsqueeze(l.op("Slice", {rows, l.ints({0}), count, l.ints({0})}), {0, 1});
}

}  // namespace

Family yolo_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Yolov3DetectionOutput", layer<yolo_detections, 1, kAnyNumber>},
  });
  return kTranslators;
}

}  // namespace netgraft::caffe
