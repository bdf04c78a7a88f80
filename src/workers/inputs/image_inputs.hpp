// Makes a model's input of image files.
#pragma once

#include <optional>
#include <span>

#include "platform/file_range.hpp"
#include "surgery/image_layout.hpp"

namespace netgraft {

/// A pixel from 0 to 255 becomes (pixel * scale - mean) / deviation.
struct ImageOptions {
  std::optional<double> scale;
  /// None, one for all channels, or one for each in the input's order.
  Reals means;
  Reals deviations;
  bool is_bgr = false;
  std::optional<ImageLayout> layout;

  bool operator==(const ImageOptions&) const = default;
};

/// How one input takes images.
class ImageInput {
 public:
  /// `given` may settle dynamic dimensions. Throws if the input takes no images, or the options leave open how.
  ImageInput(const Value& input, const std::optional<Shape>& given, ImageOptions options);

  int64_t batch_size() const { return batch_size_; }
  /// Of batch_size() files. A height or width that is still dynamic becomes that of the first.
  Tensor read(std::span<const Path> files) const;

 private:
  void find_axes(const Value& input, const Shape& shape);
  void require_suitable_options() const;
  double normalized(double pixel, int64_t channel) const;

  ImageOptions options_;
  DType dtype_;
  ImageLayout layout_ = ImageLayout::ChannelsFirst;
  bool has_batch_axis_ = true;
  bool has_channel_axis_ = true;
  int64_t batch_size_ = 1;
  int64_t channels_ = 1;
  std::optional<int64_t> height_;
  std::optional<int64_t> width_;
};

}  // namespace netgraft
