// Cutting boxes out of images, and drawing boxes to cut.
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"
#include "formats/tensorflow/read/ops/random.hpp"

namespace netgraft::tensorflow {
namespace {

Value* as_float32(Builder& b, Value* x) { return b.cast(x, DType::Float32); }

/// Where the crops sample one axis of the image, as [boxes, height, 1] or [boxes, 1, width].
struct Samples {
  Value* is_outside;
  Value* place;  ///< 0 where it is outside.
};

/// The arithmetic is in TensorFlow's order, since the last bit decides whether a sample on the edge is outside.
Samples samples_along(Context& c, Value* image, Value* boxes, int64_t axis) {
  Value* first = c.gather(boxes, c.ints({axis}), 1);
  Value* last = c.gather(boxes, c.ints({axis + 2}), 1);
  Value* edge = as_float32(c, c.op("Sub", {size_of(c, image, axis + 1), c.integer(1)}));
  Value* count = list_item(c, c.input(3), axis);
  Value* intervals = as_float32(c, c.sub(count, c.integer(1)));
  Value* place = c.mul(c.mul(c.add(first, last), c.real(0.5)), edge);
  if (constant_scalar(count) != 1) {
    Value* step = c.div(c.mul(c.sub(last, first), edge), intervals);
    Value* spread = c.op("Add", {c.mul(first, edge), c.mul(as_float32(c, positions(c, count)), step)});
    place = count->constant ? spread : c.where(compare(c, "Greater", intervals, 0), spread, place);
  }
  place = c.unsqueeze(place, {2 - axis});
  Value* is_outside = c.op("Or", {compare(c, "Less", place, 0), c.op("Greater", {place, edge})});
  return {is_outside, c.where(is_outside, c.real(0), place)};
}

/// RoiAlign clamps samples near the edge, and GridSample blends them with its padding, so the pixels are gathered.
Outputs crop_and_resize(Context& c) {
  Value* image = of_rank(c, c.input(0), 4);
  Value* boxes = of_rank(c, c.input(1), 2);
  const Samples y = samples_along(c, image, boxes, 0);
  const Samples x = samples_along(c, image, boxes, 1);
  Value* pixels = merge_axes(c, image, 0, 3);
  Value* owner = c.unsqueeze(c.cast(of_rank(c, c.input(2), 1), DType::Int64), {1, 2});
  Value* first_row = c.mul(owner, size_of(c, image, 1));
  const auto whole = [&](std::string_view rounding, Value* place) {
    return c.cast(c.op(rounding, {place}), DType::Int64);
  };
  const auto row_start = [&](Value* row) { return c.op("Mul", {c.add(first_row, row), size_of(c, image, 2)}); };
  const auto read = [&](Value* start, Value* column) { return as_float32(c, c.gather(pixels, c.add(start, column))); };

  Value* crops = nullptr;
  if (c.choice_attr("method", {"bilinear", "nearest"}) == "nearest") {
    const auto nearest = [&](Value* place) { return c.cast(round_half_up(c, place), DType::Int64); };
    Value* start = row_start(nearest(y.place));
    crops = read(start, nearest(x.place));
  } else {
    const auto blend = [&](const Values& ends, Value* place) {
      Value* share = c.unsqueeze(c.sub(place, c.op("Floor", {place})), {3});
      return c.add(ends[0], c.mul(c.sub(ends[1], ends[0]), share));
    };
    const auto across = [&](std::string_view rounding) {
      Value* start = row_start(whole(rounding, y.place));
      return blend({read(start, whole("Floor", x.place)), read(start, whole("Ceil", x.place))}, x.place);
    };
    crops = blend({across("Floor"), across("Ceil")}, y.place);
  }
  Value* is_outside = c.unsqueeze(c.op("Or", {y.is_outside, x.is_outside}), {3});
  return c.where(is_outside, c.real(c.real_attr("extrapolation_value", 0)), crops);
}

std::pair<double, double> range_attr(Context& c, std::string_view name, Reals fallback) {
  const Reals range = c.has_attr(name) ? c.reals_attr(name) : std::move(fallback);
  require(range.size() == 2 && range[0] > 0 && range[1] > 0, "its {} should be two positive numbers", name);
  return {range[0], range[1]};
}

/// One row for each attempt at a random crop. All numbers are whole, in float32.
struct Attempts {
  Value* sizes;    ///< [K, 2]
  Value* is_void;  ///< [K, 1]
};

/// `chances` are two columns of uniform numbers, for the aspect ratio and the height.
Attempts draw_sizes(Context& c, Value* image, const Values& chances) {
  const auto [narrowest, widest] = range_attr(c, "aspect_ratio_range", {0.75, 1.33F});
  const auto [least_share, most_share] = range_attr(c, "area_range", {0.05F, 1});
  const Values room = c.split(image, 0, {1, 1});
  Value* ratio = c.op("Add", {c.mul(chances[0], c.real(widest - narrowest)), c.real(narrowest)});
  const auto area_at = [&](double share) { return c.mul(c.mul(c.real(share), room[1]), room[0]); };
  Value* least_area = area_at(least_share);
  Value* most_area = area_at(most_share);
  const auto height_for = [&](Value* area) { return c.op("Round", {c.op("Sqrt", {c.div(area, ratio)})}); };
  const auto width_at = [&](Value* height) { return c.op("Round", {c.mul(height, ratio)}); };
  const auto is_wide = [&](Value* height) { return c.op("Greater", {width_at(height), room[1]}); };
  const auto is_small = [&](Value* height) { return c.op("Less", {c.mul(width_at(height), height), least_area}); };
  const auto is_large = [&](Value* height) { return c.op("Greater", {c.mul(width_at(height), height), most_area}); };

  Value* fitting = c.op("Floor", {c.div(c.add(room[1], c.real(0.5)), ratio)});
  fitting = c.sub(fitting, as_float32(c, is_wide(fitting)));
  Value* tallest = c.op("Min", {height_for(most_area), fitting, room[0]});
  Value* shortest = c.op("Min", {height_for(least_area), tallest});
  Value* choices = c.op("Add", {c.sub(tallest, shortest), c.real(1)});
  Value* height = c.add(shortest, c.op("Floor", {c.mul(chances[1], choices)}));
  // An area that rounding has put out of range gets one correction each way.
  height = c.add(height, as_float32(c, is_small(height)));
  height = c.sub(height, as_float32(c, is_large(height)));
  Value* sizes = c.concat({height, width_at(height)}, 1);
  Value* faults = c.concat({is_small(height), is_large(height), c.op("Greater", {sizes, image})}, 1);
  return {sizes, any_true(c, faults, {1}, true)};
}

/// [K, 1]: whether each crop holds enough of at least one object.
Value* covers_an_object(Context& c, Value* image, Value* starts, Value* sizes) {
  Value* objects = c.reshape(c.input(1), Ints{-1, 4});
  if (c.flag("use_image_if_no_bounding_boxes")) {
    // Beside other objects this one is empty, and so doesn't count.
    Value* is_alone = as_float32(c, compare(c, "Equal", size_of(c, objects, 0), 0));
    objects = c.concat({objects, c.mul(as_float32(c, c.unsqueeze(c.ints({0, 0, 1, 1}), {0})), is_alone)}, 0);
  }
  const Values corners = c.split(c.op("Floor", {c.mul(objects, c.concat({image, image}, 0))}), 1, {2, 2});
  Value* extent = c.op("Sub", {c.op("Min", {c.unsqueeze(c.add(starts, sizes), {1}), corners[1]}),
                               c.op("Max", {c.unsqueeze(starts, {1}), corners[0]})});
  Value* covered = c.reduce("ReduceProd", c.op("Relu", {extent}), {2}, false);
  Value* area = c.reduce("ReduceProd", c.sub(corners[1], corners[0]), {1}, false);
  Value* least = c.optional_input(2) != nullptr ? c.input(2) : c.real(c.real_attr("min_object_covered", 0.1F));
  Value* is_enough =
      c.op("And", {c.op("GreaterOrEqual", {c.div(covered, area), least}), compare(c, "Greater", area, 0)});
  return any_true(c, is_enough, {1}, true);
}

/// All attempts are made at once, and the first good one wins. The whole image stands after the last.
Outputs sample_box(Context& c) {
  Value* image = as_float32(c, c.gather(c.input(0), c.ints({0, 1})));
  const int64_t count = c.int_attr("max_attempts", 100);
  require(count > 0, "its max_attempts should be positive");
  const Values chances = c.split(draw(c, "RandomUniform", c.ints({count, 4}), DType::Float32), 1, {1, 1, 2});
  const Attempts attempts = draw_sizes(c, image, chances);
  Value* starts = c.op("Floor", {c.mul(chances[2], c.sub(image, attempts.sizes))});
  Value* is_good = c.op("And", {c.op("Not", {attempts.is_void}), covers_an_object(c, image, starts, attempts.sizes)});
  Value* marks = c.pad(as_float32(c, is_good), {0, 0, 1, 0}, "constant", c.real(1));
  Value* winner = c.squeeze(c.op("ArgMax", {marks}, {{"axis", 0}}), {0, 1});
  Value* start = c.gather(c.pad(starts, {0, 0, 1, 0}), winner);
  Value* size = c.gather(c.concat({attempts.sizes, c.unsqueeze(image, {0})}, 0), winner);
  const auto with_channels = [&](Value* pair, int64_t channels) {
    return c.cast(c.concat({c.cast(pair, DType::Int64), c.ints({channels})}, 0), c.input(0)->dtype());
  };
  Value* box = c.concat({c.div(start, image), c.div(c.add(start, size), image)}, 0);
  return {with_channels(start, 0), with_channels(size, -1), c.unsqueeze(box, {0, 1})};
}

}  // namespace

Family crop_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"CropAndResize", crop_and_resize},
      {"SampleDistortedBoundingBox", sample_box},
      {"SampleDistortedBoundingBoxV2", sample_box},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
