// ViT, and DINOv2, which takes images of any size.
#include <cmath>

#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/layers.hpp"
#include "formats/huggingface/read/models/patches.hpp"

namespace netgraft::huggingface {
namespace {
namespace vit {

constexpr const char* kProjection = "embeddings.patch_embeddings.projection";

Layers layers_in(Network& net, const std::string& first_norm, FeedForwardNames feed_forward, double usual_epsilon) {
  const Config& config = net.config;
  const Bias bias = bias_if(config.flag("qkv_bias", true));
  // They serve to train on masked images.
  config.ignore({"encoder_stride", "use_mask_token"});
  net.weights.excuse({"embeddings.mask_token"});
  return {.name = "encoder.layer",
          .attention = {"attention.attention.query", "attention.attention.key", "attention.attention.value",
                        "attention.output.dense", first_norm},
          .feed_forward = std::move(feed_forward),
          .count = count_in(config, "num_hidden_layers", 12),
          .heads = config.size("num_attention_heads", 12),
          .activate = activation(net, config, "hidden_act", "gelu"),
          .epsilon = config.real("layer_norm_eps", usual_epsilon),
          .normalizes_first = true,
          .projection_bias = bias,
          .key_bias = bias};
}

/// `pool` gives what the classifier reads.
void finish(Network& net, Value* hidden, const Step& pool) {
  if (net.goal.task == Task::Features) return net.output("last_hidden_state", hidden);
  if (net.goal.task != Task::Images) net.refuse_task();
  net.output("logits", net.linear(pool(hidden), "classifier", label_count(net.config)));
}

void build_vit(Network& net) {
  Builder& b = net.b;
  const Patches patches(net.config, 16);
  const int64_t width = net.config.size("hidden_size", 768);
  Layers layers = layers_in(net, "layernorm_before", {"intermediate.dense", "output.dense", "layernorm_after"}, 1e-12);
  layers.inner_width = net.config.size("intermediate_size", 3072);
  Value* x = as_tokens(b, patches.embed(net, patches.input(net, batch_size()), kProjection, width, Bias::Yes));
  x = with_class_token(b, x, net.weight("embeddings.cls_token", {1, 1, width}));
  x = b.add(x, net.weight("embeddings.position_embeddings", {1, patches.count() + 1, width}));
  finish(net, net.layer_norm(encode(net, layers, x, nullptr), "layernorm", layers.epsilon),
         [&](Value* y) { return token_at(b, y, 0); });
}

/// The learned positions are resized to the image's grid of patches.
Value* embed_any_size(Network& net, int64_t width) {
  Builder& b = net.b;
  const Patches patches(net.config, 14);
  const auto side = static_cast<int64_t>(std::sqrt(patches.count()));
  if (side * side != patches.count()) net.config.refuse("image_size", "its patches must make a square");
  Value* pixels = net.input("pixel_values", DType::Float32,
                            {batch_size(), patches.channels, Dim::named("height"), Dim::named("width")});
  Value* grid = patches.embed(net, pixels, kProjection, width, Bias::Yes);
  Value* table = net.weight("embeddings.position_embeddings", {1, patches.count() + 1, width});
  Value* learned = b.channels_first(b.reshape(b.slice(table, 1, 1), Ints{1, side, side, width}));
  Value* sizes = b.concat({b.ints({1, width}), b.sizes_of(grid, {2, 3})}, 0);
  Value* resized = b.op("Resize", {learned, nullptr, nullptr, sizes}, {{"mode", std::string("cubic")}});
  Value* token = b.add(net.weight("embeddings.cls_token", {1, 1, width}), b.slice(table, 1, 0, 1));
  return with_class_token(b, as_tokens(b, b.add(grid, resized)), token);
}

void build_dinov2(Network& net) {
  Builder& b = net.b;
  const Config& config = net.config;
  // They are for its use as a backbone.
  config.ignore({"apply_layernorm", "out_features", "out_indices", "reshape_hidden_states", "stage_names"});
  const int64_t width = config.size("hidden_size", 768);
  const double ratio = config.real("mlp_ratio", 4);
  if (ratio <= 0 || ratio > 1024) config.refuse("mlp_ratio", "it must be above 0, and at most 1024");
  Layers layers = layers_in(net, "norm1", {"mlp.fc1", "mlp.fc2", "norm2"}, 1e-6);
  layers.inner_width = static_cast<int64_t>(static_cast<double>(width) * ratio);
  const bool is_gated = config.flag("use_swiglu_ffn", false);

  Value* x = embed_any_size(net, width);
  for (int64_t index = 0; index < layers.count; ++index) {
    const Layer layer(net, layers, index);
    const auto scaled = [&](Value* y, const std::string& name) {
      return b.mul(y, net.weight(layer.module(name), {width}));
    };
    const auto gated = [&](Value* y) {
      const int64_t inner_width = ((layers.inner_width * 2 / 3) + 7) / 8 * 8;
      const Values parts = net.joined_linears(y, layer.module("mlp.weights_in."), Ints(2, inner_width));
      return net.linear(b.mul(activation_named(net, "silu")(parts[0]), parts[1]), layer.module("mlp.weights_out"),
                        width);
    };
    x = layer.residual(x, "norm1", [&](Value* y) {
      return scaled(layer.attend_to(y, layer.memory_of(y, layers.attention), layers.attention, nullptr),
                    "layer_scale1.lambda1");
    });
    x = layer.residual(x, "norm2", [&](Value* y) {
      return scaled(is_gated ? gated(y) : layer.expand_and_shrink(y), "layer_scale2.lambda1");
    });
  }
  finish(net, net.layer_norm(x, "layernorm", layers.epsilon), [&](Value* y) {
    return b.concat({token_at(b, y, 0), b.reduce("ReduceMean", b.slice(y, 1, 1), {1}, false)}, 1);
  });
}

}  // namespace vit
}  // namespace

Architectures vit_family() { return {{"dinov2", vit::build_dinov2, {"dinov2."}}, {"vit", vit::build_vit, {"vit."}}}; }

}  // namespace netgraft::huggingface
