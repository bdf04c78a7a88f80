#include "formats/caffe/read/feeds.hpp"

#include <algorithm>
#include <set>

#include "platform/error.hpp"

namespace netgraft::caffe {
namespace {

/// Caffe has no free sizes, but tools that wrap it write -1 or 0 for one.
Shape shape_from(std::span<const int64_t> sizes) {
  Shape shape;
  for (const int64_t size : sizes) shape.push_back(size > 0 ? Dim(size) : Dim::unknown());
  return shape;
}

std::vector<Shape> shapes_in(const TextField& message, std::string_view key) {
  std::vector<Shape> shapes;
  for (const TextField* shape : message.all(key)) {
    shape->require_only({"dim"});
    shapes.push_back(shape_from(shape->integers_of("dim")));
  }
  return shapes;
}

/// Such a list has one item for all tops, or one for each.
template <typename T>
const T& for_top(const std::vector<T>& items, size_t top, size_t tops, std::string_view what) {
  require(items.size() == 1 || items.size() == tops, "'{}' is given {} times for {} tops", what, items.size(), tops);
  return items[items.size() == 1 ? 0 : top];
}

std::vector<Feed> feeds_of_shapes(const Strings& tops, const std::vector<Shape>& shapes) {
  std::vector<Feed> feeds;
  for (size_t i = 0; i < tops.size(); ++i) {
    feeds.push_back({.name = tops[i]});
    if (!shapes.empty()) feeds.back().shape = for_top(shapes, i, tops.size(), "shape");
  }
  return feeds;
}

std::vector<Feed> dummy_feeds(const TextField& block, const Strings& tops) {
  block.require_only({"data_filler", "shape", "num", "channels", "height", "width"});
  std::vector<Feed> feeds = feeds_of_shapes(tops, shapes_in(block, "shape"));
  const auto fillers = block.all("data_filler");
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (!feeds[i].shape) {
      Ints sizes;
      for (const char* axis : {"num", "channels", "height", "width"}) {
        sizes.push_back(for_top(block.integers_of(axis), i, tops.size(), axis));
      }
      feeds[i].shape = shape_from(sizes);
    }
    const TextField filler = fillers.empty() ? TextField() : *for_top(fillers, i, tops.size(), "data_filler");
    if (filler.text_of("type", "constant") != "constant" || !to_ints(*feeds[i].shape)) continue;
    filler.require_only({"type", "value", "min", "max", "mean", "std", "sparse", "variance_norm"});
    feeds[i].constant = filler.find("value") != nullptr ? filler.reals_of("value")[0] : 0;
  }
  return feeds;
}

/// What the prototxt says of the images that a data layer delivers. The rest is in its data set.
std::optional<Shape> image_shape(const TextField& layer, const LayerDefinition& defined) {
  const Attributes& stated = defined.parameters;
  if (defined.type == "MemoryData") {
    return shape_from(Ints{stated.integer("batch_size"), stated.integer("channels"), stated.integer("height"),
                           stated.integer("width")});
  }
  const bool lists_files = defined.type == "ImageData";
  if (!lists_files && defined.type != "Data" && defined.type != "WindowData" && defined.type != "AnnotatedData") {
    return std::nullopt;
  }
  const TextField& transform = layer.message("transform_param");
  const int64_t crop = transform.integer_of("crop_size").value_or(stated.integer("crop_size", 0));
  const auto size = [&](const std::string& axis) {
    const int64_t resized =
        transform.message("resize_param").integer_of(axis).value_or(stated.integer("new_" + axis, 0));
    return crop > 0 ? Dim(crop) : resized > 0 ? Dim(resized) : Dim::named(axis);
  };
  const int64_t means = std::ssize(transform.all("mean_value"));
  const Dim channels = lists_files ? Dim(stated.flag("is_color", true) ? 3 : 1)
                       : means > 1 ? Dim(means)
                                   : Dim::named("channels");
  return Shape{Dim::named("batch"), channels, size("height"), size("width")};
}

}  // namespace

LayerDefinition declared_inputs(const TextField& file) {
  LayerDefinition inputs{.name = "input", .type = "Input", .tops = file.texts_of("input")};
  const size_t count = inputs.tops.size();
  const Ints dims = file.integers_of("input_dim");
  std::vector<Shape> shapes = shapes_in(file, "input_shape");
  require(dims.empty() || shapes.empty(), "it has both 'input_shape' and 'input_dim'; keep one of them");
  require(dims.empty() || dims.size() == 4 * count, "it has {} 'input_dim' fields for {} inputs, but each takes four",
          dims.size(), count);
  require(shapes.empty() || shapes.size() == count, "it has {} 'input_shape' fields for {} inputs", shapes.size(),
          count);
  for (size_t first = 0; first < dims.size(); first += 4)
    shapes.push_back(shape_from(std::span(dims).subspan(first, 4)));
  inputs.feeds = feeds_of_shapes(inputs.tops, shapes);
  return inputs;
}

void find_feeds(const TextField& layer, LayerDefinition& defined) {
  if (!defined.bottoms.empty() || defined.tops.empty()) return;
  if (defined.type == "Input") {
    layer.message("input_param").require_only({"shape"});
    defined.feeds = feeds_of_shapes(defined.tops, shapes_in(layer.message("input_param"), "shape"));
  } else if (defined.type == "DummyData") {
    defined.feeds = dummy_feeds(layer.message("dummy_data_param"), defined.tops);
  } else if (defined.type.ends_with("Data") || defined.type.starts_with("Python")) {
    defined.is_data_layer = true;
    defined.feeds = feeds_of_shapes(defined.tops, {});
    const std::optional<Shape>& images = defined.feeds[0].shape = image_shape(layer, defined);
    if (images && defined.feeds.size() > 1 && defined.type != "AnnotatedData")
      defined.feeds[1].shape = {images->front()};
  }
}

void feed_dummy_data_if_alone(std::vector<LayerDefinition>& layers) {
  const auto has_input = [](const LayerDefinition& layer) {
    return std::ranges::any_of(layer.feeds, [](const Feed& feed) { return !feed.constant; });
  };
  if (std::ranges::any_of(layers, has_input)) return;
  for (LayerDefinition& layer : layers) {
    for (Feed& feed : layer.feeds) feed.constant.reset();
  }
}

void assume_images(std::vector<LayerDefinition>& layers) {
  std::set<std::string_view> convolved;
  for (const LayerDefinition& layer : layers) {
    if (layer.type != "Convolution" || layer.parameters.has("axis")) continue;
    convolved.insert(layer.bottoms.begin(), layer.bottoms.end());
  }
  for (LayerDefinition& layer : layers) {
    for (Feed& feed : layer.feeds) {
      if (feed.shape || !convolved.contains(feed.name)) continue;
      const auto size = [&](const char* axis) { return Dim::named(fmt::format("{}_{}", feed.name, axis)); };
      feed.shape = {size("batch"), size("channels"), size("height"), size("width")};
    }
  }
}

}  // namespace netgraft::caffe
