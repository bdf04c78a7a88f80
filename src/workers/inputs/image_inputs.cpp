#include "workers/inputs/image_inputs.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/kernels/kernels.hpp"
#include "platform/error.hpp"
#include "workers/images.hpp"

namespace netgraft {
namespace {

using enum ImageLayout;
using Pixel = std::array<double, Image::kChannels>;

/// The pixels along one axis that make one of the result.
struct Taps {
  int64_t first = 0;
  Reals weights;
};

/// Linear interpolation. When shrinking, the triangle widens so that every pixel counts.
std::vector<Taps> taps_for(int64_t from, int64_t to) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double radius = std::max(step, 1.0);
  std::vector<Taps> all(to);
  for (int64_t i = 0; i < to; ++i) {
    const double center = ((static_cast<double>(i) + 0.5) * step) - 0.5;
    Taps& taps = all[i];
    taps.first = std::max<int64_t>(std::llround(std::floor(center - radius)) + 1, 0);
    const int64_t end = std::min<int64_t>(std::llround(std::ceil(center + radius)), from);
    double total = 0;
    for (int64_t k = taps.first; k < end; ++k) {
      taps.weights.push_back(1 - (std::abs(static_cast<double>(k) - center) / radius));
      total += taps.weights.back();
    }
    for (double& weight : taps.weights) weight /= total;
  }
  return all;
}

std::vector<Pixel> resized_row(const Image& image, const Taps& rows, const std::vector<Taps>& columns) {
  std::vector<Pixel> blended(image.width);
  for (int64_t k = 0; k < std::ssize(rows.weights); ++k) {
    for (int64_t x = 0; x < image.width; ++x) {
      for (int64_t c = 0; c < Image::kChannels; ++c)
        blended[x][c] += rows.weights[k] * image.sample(rows.first + k, x, c);
    }
  }
  std::vector<Pixel> row;
  for (const Taps& taps : columns) {
    Pixel& pixel = row.emplace_back();
    for (int64_t k = 0; k < std::ssize(taps.weights); ++k) {
      for (int64_t c = 0; c < Image::kChannels; ++c) pixel[c] += taps.weights[k] * blended[taps.first + k][c];
    }
  }
  return row;
}

/// By the weights of ITU-R BT.601, in a form that leaves a grey pixel exactly as it is.
double luminance(const Pixel& pixel) {
  return pixel[1] + (0.299 * (pixel[0] - pixel[1])) + (0.114 * (pixel[2] - pixel[1]));
}

bool counts_channels(Dim size) { return size == 1 || size == 3 || size == 4; }

double for_channel(const Reals& values, int64_t channel, double fallback) {
  return values.empty() ? fallback : values[values.size() == 1 ? 0 : channel];
}

}  // namespace

ImageInput::ImageInput(const Value& input, const std::optional<Shape>& given, ImageOptions options)
    : options_(std::move(options)), dtype_(input.dtype()) {
  const Shape shape = given.value_or(input.type.shape.value_or(Shape()));
  require(input.type.is_tensor() && (is_float(dtype_) || is_integer(dtype_)) && shape.size() >= 3 && shape.size() <= 4,
          "it is {}, but images need numbers in 3 or 4 dimensions; give its data as .npy files",
          input.type.to_string());
  require(!std::ranges::contains(shape, Dim(0)), "its shape {} has no room for an image", to_string(shape));
  find_axes(input, shape);
  size_t axis = 0;
  if (has_batch_axis_) batch_size_ = shape[axis++].constant().value_or(1);
  if (has_channel_axis_) channels_ = (layout_ == ChannelsFirst ? shape[axis++] : shape.back()).constant().value_or(3);
  height_ = shape[axis].constant();
  width_ = shape[axis + 1].constant();
  require(counts_channels(channels_),
          "its shape {} has {} channels, and an image has 1, 3 or 4; give its data as .npy files", to_string(shape),
          channels_);
  require_suitable_options();
}

void ImageInput::find_axes(const Value& input, const Shape& shape) {
  const bool may_be_first = counts_channels(shape[shape.size() - 3]);
  const bool may_be_last = counts_channels(shape.back());
  has_batch_axis_ = shape.size() == 4;
  std::optional<ImageLayout> layout = options_.layout;
  if (!layout && shape.size() == 3 && !may_be_first && !may_be_last) {
    has_batch_axis_ = true;
    has_channel_axis_ = false;
    return;
  }
  if (!layout && may_be_first != may_be_last) layout = may_be_first ? ChannelsFirst : ChannelsLast;
  if (!layout && input.has_rank() && input.rank() == 4) layout = layout_of_input(input);
  require(layout.has_value(), "it is not clear where its shape {} has the channels; say so with --image-layout",
          to_string(shape));
  layout_ = *layout;
}

void ImageInput::require_suitable_options() const {
  require(
      options_.scale || !is_float(dtype_),
      "it is {}, so say how pixels become its values: --image-scale 1/255 gives 0 to 1, and --image-scale 1 gives 0 "
      "to 255. --image-mean and --image-std then normalise them",
      dtype_);
  for (const Reals* values : {&options_.means, &options_.deviations}) {
    require(values->size() <= 1 || std::ssize(*values) == channels_,
            "--image-mean and --image-std take one number, or one for each of its {} channels, not {}", channels_,
            values->size());
  }
  if (is_float(dtype_)) return;
  const double limit = std::ldexp(1.0, is_unsigned(dtype_) ? bit_width(dtype_) : bit_width(dtype_) - 1);
  for (int64_t channel = 0; channel < channels_; ++channel) {
    for (const double pixel : {0.0, 255.0}) {
      const double value = normalized(pixel, channel);
      require(value < limit && value >= (is_unsigned(dtype_) ? 0 : -limit),
              "the pixel {} would become {}, which {} can't hold; set --image-scale and --image-mean to suit it", pixel,
              value, dtype_);
    }
  }
}

double ImageInput::normalized(double pixel, int64_t channel) const {
  const double centered = (pixel * options_.scale.value_or(1)) - for_channel(options_.means, channel, 0);
  const double value = centered / for_channel(options_.deviations, channel, 1);
  return is_float(dtype_) ? value : std::round(value);
}

Tensor ImageInput::read(std::span<const Path> files) const {
  Image image = read_image(files[0]);
  const int64_t height = height_.value_or(image.height);
  const int64_t width = width_.value_or(image.width);
  Ints shape{batch_size_, height, width, channels_};
  std::string content(byte_size(dtype_, shape), '\0');
  char* place = content.data();
  for (size_t i = 0; i < files.size(); ++i) {
    if (i > 0) image = read_image(files[i]);
    const std::vector<Taps> columns = taps_for(image.width, width);
    for (const Taps& rows : taps_for(image.height, height)) {
      Reals values;
      for (Pixel pixel : resized_row(image, rows, columns)) {
        if (channels_ == 1) pixel[0] = luminance(pixel);
        if (channels_ > 1 && options_.is_bgr) std::swap(pixel[0], pixel[2]);
        for (int64_t channel = 0; channel < channels_; ++channel) values.push_back(normalized(pixel[channel], channel));
      }
      encode(values, dtype_, place);
      place += values.size() * bit_width(dtype_) / 8;
    }
  }
  Tensor batch = Tensor::from_bytes(dtype_, shape, Bytes::owning(std::move(content)));
  if (layout_ == ChannelsFirst) batch = transposed(batch, {0, 3, 1, 2});
  shape = batch.shape();
  if (!has_channel_axis_) shape.erase(shape.begin() + 1);
  if (!has_batch_axis_) shape.erase(shape.begin());
  return batch.reshaped(shape);
}

}  // namespace netgraft
