#include "passes/opset/resample.hpp"

#include <algorithm>
#include <cmath>

#include "builder/resize.hpp"
#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

Value* as_real(Builder& b, Value* x) { return b.cast(x, DType::Float32); }
Value* clamped(Builder& b, Value* x, Value* low, Value* high) { return b.op("Min", {b.op("Max", {x, low}), high}); }

/// One axis of a Resize, as real scalars. The region is null unless the node crops.
struct Stretch {
  int64_t axis;
  Value* from;
  Value* to;
  Value* scale;
  Value* region_start;
  Value* region_end;
};

void keep_aspect_ratio(Builder& b, std::vector<Stretch>& stretches, std::string_view policy) {
  require(policy == "not_larger" || policy == "not_smaller", "there is no policy '{}'", policy);
  Value* scale = stretches.at(0).scale;
  for (size_t i = 1; i < stretches.size(); ++i)
    scale = b.op(policy == "not_larger" ? "Min" : "Max", {scale, stretches[i].scale});
  for (Stretch& stretch : stretches) {
    stretch.scale = scale;
    stretch.to = b.op("Floor", {b.add(b.mul(stretch.from, scale), b.real(0.5))});
  }
}

std::vector<Stretch> stretches_of(const Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  Value* scales = resize_operand(node, 2);
  Value* sizes = resize_operand(node, 3);
  require((scales != nullptr) != (sizes != nullptr), "it must have either scales or sizes");
  const bool crops = node.attributes.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  require(!crops || sizes != nullptr, "runtimes disagree on the size of a crop that is given by scales");
  const std::string policy =
      scales != nullptr ? "stretch" : node.attributes.text("keep_aspect_ratio_policy", "stretch");
  const Ints axes = normalize_axes(node.attributes.ints("axes", axis_range(0, x->rank())), x->rank());
  const auto entry = [&](Value* list, size_t index) {
    return as_real(b, take(b, list, b.integer(static_cast<int64_t>(index))));
  };
  const auto wanted = elements_of(sizes);
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch stretch{.axis = axes[i], .from = as_real(b, size_of(b, x, axes[i]))};
    stretch.to = sizes != nullptr ? entry(sizes, i) : nullptr;
    stretch.scale = sizes != nullptr ? b.div(stretch.to, stretch.from) : entry(scales, i);
    if (sizes == nullptr) stretch.to = b.op("Floor", {b.mul(stretch.from, stretch.scale)});
    if (crops) {
      stretch.region_start = entry(node.required_input(1), i);
      stretch.region_end = entry(node.input(1), axes.size() + i);
    }
    const bool whole =
        !crops || (constant_scalar(stretch.region_start) == 0 && constant_scalar(stretch.region_end) == 1);
    const bool unscaled = constant_scalar(stretch.scale) == 1 || (wanted && wanted->at(i) == x->dim(axes[i]));
    if (!whole || !unscaled || policy != "stretch") stretches.push_back(stretch);
  }
  if (policy != "stretch") keep_aspect_ratio(b, stretches, policy);
  return stretches;
}

/// Where in the input each element of the output lies.
Value* source_coordinates(Builder& b, const Stretch& stretch, std::string_view mode) {
  Value* positions = float_range(b, b.cast(stretch.to, DType::Int64));
  Value* half = b.real(0.5);
  Value* one = b.real(1);
  if (mode == "asymmetric") return b.div(positions, stretch.scale);
  Value* last = b.sub(stretch.from, one);
  Value* intervals = b.op("Max", {b.sub(stretch.to, one), one});
  Value* several = b.op("Greater", {stretch.to, one});
  if (mode == "align_corners") return b.div(b.mul(positions, last), intervals);
  if (mode == "tf_crop_and_resize") {
    Value* spread = b.div(b.mul(b.mul(positions, b.sub(stretch.region_end, stretch.region_start)), last), intervals);
    Value* middle = b.mul(b.add(stretch.region_start, stretch.region_end), half);
    Value* start = choose(b, several, stretch.region_start, middle);
    return b.add(b.mul(start, last), spread);
  }
  Value* centres = b.div(b.add(positions, half), stretch.scale);
  if (mode == "tf_half_pixel_for_nn") return centres;
  if (mode == "half_pixel") return b.sub(centres, half);
  if (mode == "pytorch_half_pixel") return choose(b, several, b.sub(centres, half), positions);
  require(mode == "half_pixel_symmetric", "there is no coordinate transformation '{}'", mode);
  Value* lost = b.sub(one, b.div(stretch.to, b.mul(stretch.scale, stretch.from)));
  return b.sub(b.add(b.mul(b.mul(stretch.from, half), lost), centres), half);
}

Value* nearest_positions(Builder& b, Value* coordinates, std::string_view mode) {
  if (mode == "floor") return b.op("Floor", {coordinates});
  if (mode == "ceil") return b.op("Ceil", {coordinates});
  if (mode == "round_prefer_ceil") return b.op("Floor", {b.add(coordinates, b.real(0.5))});
  require(mode == "round_prefer_floor", "there is no nearest mode '{}'", mode);
  return b.op("Ceil", {b.sub(coordinates, b.real(0.5))});
}

Value* cubic_weights(Builder& b, Value* distances, double a) {
  const auto polynomial = [&](const Reals& coefficients) {
    Value* sum = b.real(coefficients[0]);
    for (size_t i = 1; i < coefficients.size(); ++i) sum = b.add(b.mul(sum, distances), b.real(coefficients[i]));
    return sum;
  };
  Value* far = b.where(b.op("Less", {distances, b.real(2)}), polynomial({a, -5 * a, 8 * a, -4 * a}), b.real(0));
  return b.where(b.op("Less", {distances, b.real(1)}), polynomial({a + 2, -(a + 3), 0, 1}), far);
}

/// Two matrices with a row for each element of the output.
struct Taps {
  Value* positions;
  Value* weights;
};

Taps filter_taps(Builder& b, const Attributes& attributes, const Stretch& stretch, Value* coordinates) {
  const bool cubic = attributes.text("mode") == "cubic";
  double narrowing = 1;
  if (attributes.flag("antialias")) {
    const auto scale = constant_scalar(stretch.scale);
    require(scale > 1e-4,
            "antialiasing needs a scale that is known when converting; fix the dimensions with --input-shapes");
    narrowing = std::min(*scale, 1.0);
  }
  const auto reach = static_cast<int64_t>(std::ceil((cubic ? 2 : 1) / narrowing));
  Value* centres = b.unsqueeze(coordinates, {1});
  Value* offsets = as_real(b, b.ints(axis_range(1 - reach, reach + 1)));
  Value* positions = b.add(b.op("Floor", {centres}), offsets);
  Value* distances = b.op("Abs", {b.sub(positions, centres)});
  if (narrowing < 1) distances = b.mul(distances, b.real(narrowing));
  Value* weights = cubic ? cubic_weights(b, distances, attributes.real("cubic_coeff_a", -0.75))
                         : b.op("Max", {b.sub(b.real(1), distances), b.real(0)});
  if (attributes.flag("exclude_outside")) {
    Value* inside = b.op("And", {b.op("Greater", {positions, b.real(-1)}), b.op("Less", {positions, stretch.from})});
    weights = b.mul(weights, as_real(b, inside));
  }
  if (narrowing < 1 || attributes.flag("exclude_outside"))
    weights = b.div(weights, b.reduce("ReduceSum", weights, {1}, true));
  return {positions, weights};
}

Value* resample_axis(Crossing& b, const Attributes& attributes, Value* x, const Stretch& stretch) {
  const int64_t rank = x->rank();
  Value* last = b.sub(stretch.from, b.real(1));
  const auto look_up = [&](Value* positions) {
    return take(b, x, b.cast(clamped(b, positions, b.real(0), last), DType::Int64), stretch.axis);
  };
  Value* coordinates = source_coordinates(b, stretch, attributes.text("coordinate_transformation_mode", "half_pixel"));
  const std::string mode = attributes.text("mode", "nearest");
  Value* y = nullptr;
  if (mode == "nearest") {
    y = look_up(nearest_positions(b, coordinates, attributes.text("nearest_mode", "round_prefer_floor")));
  } else {
    require(mode == "linear" || mode == "cubic", "there is no mode '{}'", mode);
    require(is_float(known_dtype(x)), "it can't interpolate {} in this way", x->dtype());
    const Taps taps = filter_taps(b, attributes, stretch, coordinates);
    Value* weights = aligned(b, b.cast(taps.weights, x->dtype()), stretch.axis, rank + 1, 2);
    y = b.reduce("ReduceSum", b.mul(look_up(taps.positions), weights), {stretch.axis + 1}, false);
  }
  if (stretch.region_start == nullptr) return y;
  Value* outside = b.op("Or", {b.op("Less", {coordinates, b.real(0)}), b.op("Greater", {coordinates, last})});
  return b.where(aligned(b, outside, stretch.axis, rank), number(b, x, attributes.real("extrapolation_value", 0)), y);
}

/// Folds coordinates back into [low, low + span], as between two mirrors.
Value* reflected(Builder& b, Value* coordinates, Value* low, Value* span) {
  Value* period = b.op("Max", {b.add(span, span), b.real(1)});
  Value* distance = b.op("Abs", {b.sub(coordinates, low)});
  Value* phase = b.sub(distance, b.mul(b.op("Floor", {b.div(distance, period)}), period));
  return b.add(b.op("Min", {phase, b.sub(period, phase)}), low);
}

/// The indices that one axis of a GridSample reads, each with its weight. The weight is null for the nearest one.
std::vector<Taps> grid_taps(Builder& b, const Attributes& attributes, Value* normalized, Value* size) {
  const std::string padding = attributes.text("padding_mode", "zeros");
  require(padding == "zeros" || padding == "border" || padding == "reflection", "there is no padding mode '{}'",
          padding);
  const bool corners = attributes.flag("align_corners");
  Value* one = b.real(1);
  Value* last = b.sub(size, one);
  Value* low = b.real(corners ? 0 : -0.5);
  Value* span = corners ? last : size;
  Value* coordinates = b.mul(b.add(normalized, one), b.mul(span, b.real(0.5)));
  if (!corners) coordinates = b.add(coordinates, low);
  if (padding == "reflection") coordinates = reflected(b, coordinates, low, span);
  // The image has been given a border of zeros.
  const auto index = [&](Value* position) {
    return b.cast(
        padding == "zeros" ? b.add(clamped(b, position, b.real(-1), size), one) : clamped(b, position, b.real(0), last),
        DType::Int64);
  };
  if (attributes.text("mode", "linear") == "nearest") return {{index(b.op("Round", {coordinates})), nullptr}};
  Value* floor = b.op("Floor", {coordinates});
  Value* fraction = b.sub(coordinates, floor);
  return {{index(floor), b.sub(one, fraction)}, {index(b.add(floor, one)), fraction}};
}

/// Interpolates along the axes that `chosen` has no index for yet.
Value* blend_corners(Builder& b, Value* image, const std::vector<std::vector<Taps>>& taps, Values chosen) {
  if (chosen.size() == taps.size()) return b.op("GatherND", {image, b.concat(chosen, -1)}, {{"batch_dims", 1}});
  Value* sum = nullptr;
  chosen.push_back(nullptr);
  for (const Taps& tap : taps[chosen.size() - 1]) {
    chosen.back() = tap.positions;
    Value* term = blend_corners(b, image, taps, chosen);
    if (tap.weights != nullptr) term = b.mul(term, b.cast(tap.weights, image->dtype()));
    sum = sum != nullptr ? b.add(sum, term) : term;
  }
  return sum;
}

}  // namespace

Value* resize_operand(const Node& resize, size_t index) {
  Value* operand = resize.input(index);
  return operand != nullptr && operand->type.fixed_shape() != Ints{0} ? operand : nullptr;
}

void resize_by_gather(Node& node, Crossing& b) {
  Value* y = node.required_input(0);
  for (const Stretch& stretch : stretches_of(node, b)) y = resample_axis(b, node.attributes, y, stretch);
  b.replace(y);
}

void grid_sample_by_gather(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  Value* grid = node.required_input(1);
  const std::string mode = node.attributes.text("mode", "linear");
  require(mode == "nearest" || (mode.ends_with("linear") && is_float(known_dtype(x))), "it has no mode '{}' for {}",
          mode, x->dtype());
  require(known_dtype(grid) != DType::Float64, "its grid can't be float64");
  const int64_t rank = x->rank();
  require(rank > 2 && rank <= 6, "it can't sample a tensor of rank {}", rank);
  std::vector<std::vector<Taps>> taps;
  Ints border(2 * rank, 0);
  for (int64_t axis = 2; axis < rank; ++axis) {
    // The grid lists the last axis first.
    Value* normalized = as_real(b, b.slice(grid, rank - 1, rank - 1 - axis, rank - axis));
    taps.push_back(grid_taps(b, node.attributes, normalized, as_real(b, size_of(b, x, axis))));
    if (node.attributes.text("padding_mode", "zeros") == "zeros") border[axis] = border[rank + axis] = 1;
  }
  b.replace(b.channels_first(blend_corners(b, b.channels_last(b.pad(x, border)), taps, {})));
}

}  // namespace netgraft::opset
