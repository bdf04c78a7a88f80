// The custom operators that LiteRT and MediaPipe come with.
#include <array>
#include <cmath>

#include "builder/indexing.hpp"
#include "builder/pooling.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"
#include "formats/tflite/read/ops/call.hpp"

namespace netgraft::tflite {
namespace {

/// A FlexBuffer may have a whole number for a real one.
double number_option(Context& c, const char* name) {
  const AttributeValue* value = c.source().attributes.find(name);
  return value != nullptr && std::holds_alternative<int64_t>(*value) ? static_cast<double>(c.int_attr(name))
                                                                     : c.real_attr(name);
}

/// From shifts and anchors, which are (y, x, height, width), to [boxes, 4] as (top, left, bottom, right).
Value* decoded_boxes(Call& call) {
  Context& c = call.c;
  const Reals divisors{number_option(c, "y_scale"), number_option(c, "x_scale"), number_option(c, "h_scale"),
                       number_option(c, "w_scale")};
  // Key points may follow the four.
  Value* codes = c.slice(c.squeeze(tensorflow::of_rank(c, call.real(0), 3), {0}), 1, 0, 4);
  const Values shifts = c.split(c.div(codes, c.constant(Tensor::of_reals(DType::Float32, {4}, divisors))), 1, {2, 2});
  const Values anchors = c.split(call.real(2), 1, {2, 2});
  Value* centres = c.add(c.mul(shifts[0], anchors[1]), anchors[0]);
  Value* halves = c.mul(c.op("Exp", {shifts[1]}), times(c, anchors[1], 0.5));
  return c.concat({c.sub(centres, halves), c.add(centres, halves)}, 1);
}

/// Gives boxes, classes, scores and their count, all as floats, and filled up with zeros.
Outputs detection_postprocess(Call& call) {
  constexpr int64_t kMostDetections = 1 << 20;
  Context& c = call.c;
  const int64_t class_count = c.int_attr("num_classes");
  const int64_t most = c.int_attr("max_detections");
  const int64_t per_box = c.int_attr("max_classes_per_detection");
  const int64_t per_class = c.int_attr("detections_per_class", 100);
  require(class_count > 0 && per_class > 0 && most > 0 && per_box > 0 && most <= kMostDetections / per_box,
          "its counts must be from 1 to {}", kMostDetections);
  Value* boxes = decoded_boxes(call);
  // Columns before the classes are background.
  Value* scores = c.slice(c.squeeze(tensorflow::of_rank(c, call.real(1), 3), {0}), 1, -class_count);
  // A score that equals the threshold stays.
  Value* least_score = c.real(std::nextafter(static_cast<float>(number_option(c, "nms_score_threshold")), -HUGE_VALF));
  Value* overlap = c.real(number_option(c, "nms_iou_threshold"));
  const auto suppress = [&](Value* by_class, int64_t count) {
    return c.op("NonMaxSuppression",
                {c.unsqueeze(boxes, {0}), c.unsqueeze(by_class, {0}), c.ints({count}), overlap, least_score});
  };

  Values found;
  Value* count = nullptr;
  if (c.flag("use_regular_nms")) {
    Value* by_class = c.transpose(scores, {1, 0});
    Value* pairs = c.slice(suppress(by_class, std::min(per_class, most)), 1, 1);
    count = c.op("Min", {c.sizes_of(pairs, {0}), c.ints({most})});
    const Values best = extremes(c, c.op("GatherND", {by_class, pairs}), count, 0, true);
    pairs = c.gather(pairs, best[1]);
    found = {c.gather(boxes, c.gather(pairs, c.integer(1), 1)), c.gather(pairs, c.integer(0), 1), best[0]};
  } else {
    const int64_t kept = std::min(per_box, class_count);
    const Values best = extremes(c, scores, c.ints({kept}), 1, true);
    Value* chosen = c.gather(suppress(c.transpose(c.slice(best[0], 1, 0, 1), {1, 0}), most), c.integer(2), 1);
    count = c.sizes_of(chosen, {0});
    found = {c.op("Tile", {c.unsqueeze(c.gather(boxes, chosen), {1}), c.ints({1, kept, 1})}), c.gather(best[1], chosen),
             c.gather(best[0], chosen)};
    for (Value*& rows : found) rows = merge_axes(c, with_length(c, rows, 1, c.integer(per_box)), 0, 2);
  }
  for (Value*& rows : found) {
    const Ints shape = rows->rank() == 2 ? Ints{1, most * per_box, 4} : Ints{1, most * per_box};
    rows = c.reshape(with_length(c, c.cast(rows, DType::Float32), 0, c.integer(most * per_box)), shape);
  }
  found.push_back(c.cast(count, DType::Float32));
  return found;
}

/// MediaPipe's parameters start with the padding and the strides, width first.
Window mediapipe_window(const Ints& parameters, const Ints& kernel) {
  constexpr int64_t kSame = 1;
  constexpr int64_t kValid = 2;
  require(parameters.size() >= 3 && (parameters[0] == kSame || parameters[0] == kValid) && parameters[1] > 0 &&
              parameters[2] > 0,
          "its options are not MediaPipe's");
  Window window = plain_window(kernel);
  window.strides = {parameters[2], parameters[1]};
  if (parameters[0] == kSame) window.auto_pad = "SAME_UPPER";
  return window;
}

Outputs transposed_convolution_with_bias(Call& call) {
  Context& c = call.c;
  Value* x = c.channels_first(tensorflow::of_rank(c, call.real(0), 4));
  Value* weights = call.transposed(1, {3, 0, 1, 2});
  const Window window = mediapipe_window(c.ints_attr("parameters"), {weights->dim(2).value(), weights->dim(3).value()});
  Value* sizes = c.mul(c.sizes_of(x, {2, 3}), c.ints(window.strides));
  if (!window.pads_automatically()) sizes = c.add(sizes, c.sub(c.ints(window.kernel), c.ints(window.strides)));
  return c.channels_last(convolve_transposed(c, x, weights, call.real(2), window, 1, sizes));
}

/// These two work on windows that tile the image. A place counts along the rows of its window.
Window tiling_window(Context& c) {
  const Ints parameters = c.ints_attr("parameters");
  require(parameters.size() >= 6 && parameters[5] == 0, "its options are not MediaPipe's, or have an activation");
  const Window window = mediapipe_window(parameters, {parameters[4], parameters[3]});
  require(window.kernel == window.strides && std::ranges::max(window.kernel) <= 64,
          "its strides must be the size of its window, and at most 64");
  return window;
}

Outputs max_pooling_with_places(Call& call) {
  Context& c = call.c;
  Value* x = c.channels_first(tensorflow::of_rank(c, call.real(0), 4));
  const auto window = portable_window(x, tiling_window(c));
  require(window && !window->pads_automatically(), "with SAME padding it needs a fixed size; give --input-shapes");
  const Values found = max_pool_with_places(c, x, *window, true);
  Value* width = size_of(c, x, 3);
  const auto within_window = [&](Value* place, size_t axis) {
    return c.op("Mod", {c.add(place, c.integer(window->pads[axis])), c.integer(window->kernel[axis])});
  };
  Value* rows = c.mul(within_window(c.div(found[1], width), 0), c.integer(window->kernel[1]));
  Value* places = c.add(rows, within_window(c.op("Mod", {found[1], width}), 1));
  return {c.channels_last(found[0]), c.channels_last(c.cast(places, DType::Float32))};
}

Outputs max_unpooling(Call& call) {
  Context& c = call.c;
  const Ints kernel = tiling_window(c).kernel;
  const auto spread = [&](size_t index) {
    return c.unsqueeze(c.channels_first(tensorflow::of_rank(c, call.real(index), 4)), {3, 5});
  };
  Value* all_places = c.reshape(c.ints(axis_range(0, kernel[0] * kernel[1])), Ints{kernel[0], 1, kernel[1]});
  Value* y = c.op("Where", {c.op("Equal", {c.cast(spread(1), DType::Int64), all_places}), spread(0), c.real(0)});
  return c.channels_last(merge_axes(c, merge_axes(c, y, 4, 6), 2, 4));
}

Outputs mfcc(Call& call) {
  Attributes attributes = call.options({"filterbank_channel_count", "dct_coefficient_count"});
  // The kernel reads them as integers.
  for (const char* name : {"upper_frequency_limit", "lower_frequency_limit"})
    attributes.set({name, std::trunc(number_option(call.c, name))});
  return call.tf("Mfcc", {call.real(0), as_scalar(call.c, call.c.input(1))}, attributes);
}

}  // namespace

Family custom_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AudioSpectrogram", on_reals<as_tf<"AudioSpectrogram", "window_size", "stride", "magnitude_squared">>},
      {"Convolution2DTransposeBias", on_reals<transposed_convolution_with_bias>},
      {"MaxPoolingWithArgmax2D", on_reals<max_pooling_with_places>},
      {"MaxUnpooling2D", on_reals<max_unpooling>},
      {"Mfcc", on_reals<mfcc>},
      {"TFLite_Detection_PostProcess", on_reals<detection_postprocess>},
  });
  return kTranslators;
}

}  // namespace netgraft::tflite
