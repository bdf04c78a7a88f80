// How vision transformers make tokens of an image.
#pragma once

#include "formats/huggingface/read/network.hpp"

namespace netgraft::huggingface {

struct Patches {
  /// Reads image_size, patch_size and num_channels.
  Patches(const Config& config, int64_t usual_patch);

  int64_t count() const { return (image[0] / patch[0]) * (image[1] / patch[1]); }
  /// The input pixel_values, of the size that the model was trained at.
  Value* input(Network& net, Dim batch) const;
  /// [batch, width, rows, columns]
  Value* embed(Network& net, Value* pixels, const std::string& name, int64_t width, Bias bias) const;

  /// Height and width.
  Ints image;
  Ints patch;
  int64_t channels;
};

/// From what Patches::embed() gives to [batch, patches, width].
Value* as_tokens(Builder& b, Value* grid);
/// Puts one learned token in front.
Value* with_class_token(Builder& b, Value* tokens, Value* token);

}  // namespace netgraft::huggingface
