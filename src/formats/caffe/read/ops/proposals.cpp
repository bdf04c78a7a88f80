// Faster R-CNN's proposals.
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>

#include "builder/boxes.hpp"
#include "formats/caffe/read/ops/families.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::caffe {
namespace {

/// With the settings of py-faster-rcnn's test configuration.
struct ProposalSettings {
  double stride = 16;
  double base_size = 16;
  double smallest = 16;
  Reals ratios{0.5, 1, 2};
  Reals scales{8, 16, 32};
  Suppression suppression{.overlap = 0.7,
                          .score_threshold = -FLT_MAX,
                          .candidates_per_class = 6000,
                          .results_per_image = 300,
                          .counts_last_pixel = true};
  /// numpy rounds a half to the even neighbour, and the C++ forks round it up.
  bool rounds_to_even = false;
};

Value* anchor_shapes(Layer& l, const ProposalSettings& settings) {
  const auto rounded = [&](double size) { return settings.rounds_to_even ? std::nearbyint(size) : std::round(size); };
  Reals boxes;
  for (const double ratio : settings.ratios) {
    require(ratio > 0, "its ratios should be positive");
    const double width = rounded(settings.base_size / std::sqrt(ratio));
    for (const double scale : settings.scales) {
      add_centred_box(boxes, (width * scale) - 1, (rounded(width * ratio) * scale) - 1, (settings.base_size - 1) / 2);
    }
  }
  return box_list(l, boxes);
}

/// From scores, deltas and (height, width, scale) of the image, to regions [K, 5] and their scores [K, 1].
Values propose(Layer& l, const ProposalSettings& settings) {
  Value* shapes = anchor_shapes(l, settings);
  const int64_t count = shapes->dim(0).value();
  const auto fits = [](const Value* x, int64_t channels) {
    return x->dim(0).constant().value_or(1) == 1 && x->dim(1).constant().value_or(channels) == channels;
  };
  require(fits(l.image(0), 2 * count) && fits(l.image(1), 4 * count),
          "with {} anchors it needs one image of {} scores and {} deltas, but has {} and {}", count, 2 * count,
          4 * count, to_string(l.bottom(0)->shape()), to_string(l.bottom(1)->shape()));
  Value* anchors = l.reshape(boxes_on_grid(l, l.bottom(), shapes, l.real(settings.stride), 0), Ints{1, -1, 4});
  Value* deltas = l.reshape(l.channels_last(l.bottom(1)), Ints{1, -1, 4});
  Value* boxes = decode_boxes(l, extend_boxes(l, anchors, 1), deltas);

  Value* info = l.reshape(l.bottom(2), Ints{-1});
  Value* last_pixel = l.affine(l.gather(info, l.ints({1, 0, 1, 0})), 1, -1);
  boxes = l.op("Max", {l.op("Min", {boxes, last_pixel}), l.real(0)});
  // A fourth number is the scale of the width, where that has one of its own.
  Value* scale = l.gather(info, l.ints({info->dim(0).constant().value_or(3) > 3 ? 3 : 2, 2}));
  Value* spare = l.sub(l.affine(box_sizes(l, boxes), 1, 1), l.affine(scale, settings.smallest));
  Value* is_small = l.op("Less", {l.unsqueeze(l.reduce("ReduceMin", spare, {2}, false), {1}), l.real(0)});
  Value* scores = l.reshape(l.channels_last(l.slice(l.bottom(), 1, count)), Ints{1, 1, -1});
  const Detections found =
      suppress_per_class(l, boxes, l.where(is_small, l.real(-FLT_MAX), scores), settings.suppression);
  return {l.concat({as_column(l, found.images), found.boxes}, 1), as_column(l, found.scores)};
}

/// The layer of the C++ forks, with as many rows as it may give.
Outputs proposal(Layer& l) {
  ProposalSettings settings;
  settings.stride = l.real_param("feat_stride", settings.stride);
  settings.base_size = l.real_param("base_size", settings.base_size);
  settings.smallest = l.real_param("min_size", settings.smallest);
  if (l.has("ratio")) settings.ratios = l.reals_param("ratio");
  if (l.has("scale")) settings.scales = l.reals_param("scale");
  Suppression& options = settings.suppression;
  options.overlap = l.real_param("nms_thresh", options.overlap);
  options.candidates_per_class = l.positive_param("pre_nms_topn", options.candidates_per_class);
  options.results_per_image = l.positive_param("post_nms_topn", options.results_per_image);
  Values tops = propose(l, settings);
  for (Value*& top : tops) top = padded_to(l, top, l.ints({options.results_per_image}));
  return tops;
}

/// Reads YAML such as `'feat_stride': 16 \n'scales': !!python/tuple [4, 8]`, in which all values are numbers.
std::map<std::string, Reals> numbers_by_key(std::string text) {
  std::ranges::replace_if(
      text, [](char letter) { return std::string_view("'\":,[]{}()\n\r\t").contains(letter); }, ' ');
  std::map<std::string, Reals> found;
  std::string key;
  for (const std::string_view word : netgraft::split(text, ' ')) {
    if (word.empty() || word == "-" || word == "!!python/tuple") continue;
    const auto number = parse_real(word);
    if (!number) key = word;
    Reals& values = found[key];
    if (number) values.push_back(*number);
  }
  return found;
}

Outputs python_proposal(Layer& l) {
  l.ignore("module");  // Where the class is found. Its name is in the layer's type.
  l.ignore("layer");
  ProposalSettings settings{.rounds_to_even = true};
  for (const auto& [key, values] : numbers_by_key(l.text_param("param_str"))) {
    const bool is_list = key == "scales" || key == "ratios";
    require(is_list ? !values.empty() : key == "feat_stride" && values.size() == 1,
            "'{}' in its param_str is not supported", key);
    if (is_list) (key == "scales" ? settings.scales : settings.ratios) = values;
    if (!is_list) settings.stride = values[0];
  }
  log::warning(
      "The Python layer '{}' takes its limits from a configuration that is not in the model. Using py-faster-rcnn's: "
      "6000 boxes before suppression at 0.7, 300 after, none below 16 pixels. To change them, make it a Proposal layer",
      l.origin->name);
  return propose(l, settings);
}

}  // namespace

Family proposal_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Proposal", layer<proposal, 3>},
      {"Python_ProposalLayer", layer<python_proposal, 3>},
  });
  return kTranslators;
}

}  // namespace netgraft::caffe
