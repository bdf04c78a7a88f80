// Decodes JPEG and PNG files.
#pragma once

#include <cstdint>
#include <memory>

#include "platform/file_range.hpp"

namespace netgraft {

/// The pixels as the file stores them: neither a colour profile nor EXIF's orientation is applied.
struct Image {
  /// Red, green, blue and alpha, whatever the file has.
  static constexpr int64_t kChannels = 4;

  int64_t height = 0;
  int64_t width = 0;
  /// If so each sample takes two bytes, the high one first.
  bool has_16_bits = false;
  std::unique_ptr<uint8_t[]> samples;

  /// From 0 to 255, at either depth.
  double sample(int64_t row, int64_t column, int64_t channel) const {
    const int64_t index = (((row * width) + column) * kChannels) + channel;
    return has_16_bits ? ((samples[2 * index] * 256) + samples[(2 * index) + 1]) / 257.0 : samples[index];
  }
};

/// The content tells the format, since data sets hold PNG files that are named .jpg. Errors name the file.
Image read_image(const Path& path);

}  // namespace netgraft
