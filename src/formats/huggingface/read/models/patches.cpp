#include "formats/huggingface/read/models/patches.hpp"

#include "builder/indexing.hpp"

namespace netgraft::huggingface {
namespace {

Ints height_and_width(const Config& config, std::string_view key, int64_t usual) {
  constexpr int64_t kLargestImage = 1 << 16;
  Ints sizes = config.is_list(key) ? config.integers(key) : Ints(2, config.size(key, usual));
  if (sizes.size() != 2 || std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > kLargestImage)
    config.refuse(key, "it must be a size, or a height and a width");
  return sizes;
}

}  // namespace

Patches::Patches(const Config& config, int64_t usual_patch)
    : image(height_and_width(config, "image_size", 224)),
      patch(height_and_width(config, "patch_size", usual_patch)),
      channels(config.size("num_channels", 3)) {
  if (count() == 0) config.refuse("patch_size", "the image is smaller");
}

Value* Patches::input(Network& net, Dim batch) const {
  return net.input("pixel_values", DType::Float32, {batch, channels, image[0], image[1]});
}

Value* Patches::embed(Network& net, Value* pixels, const std::string& name, int64_t width, Bias bias) const {
  return net.convolution(pixels, name, width, patch, {{"strides", patch}}, bias);
}

Value* as_tokens(Builder& b, Value* grid) { return b.transpose(merge_axes(b, grid, 2, 4), {0, 2, 1}); }

Value* with_class_token(Builder& b, Value* tokens, Value* token) {
  Value* shape = b.concat({b.sizes_of(tokens, {0}), b.ints({1, 1})}, 0);
  return b.concat({b.op("Expand", {token, shape}), tokens}, 1);
}

}  // namespace netgraft::huggingface
