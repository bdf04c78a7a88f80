// Llama's relatives. Each states its defaults, and reads the keys that only it has.
#include <cmath>

#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/layer_types.hpp"
#include "formats/huggingface/read/models/llama_decoder.hpp"

namespace netgraft::huggingface {
namespace {
namespace llama {

void read_attention_bias(Llama& model, const Config& config) {
  model.projection_bias = model.output_bias = bias_if(config.flag("attention_bias", false));
}

std::optional<int64_t> window_in(const Config& config, std::optional<int64_t> usual) {
  if (config.has("sliding_window")) return config.size("sliding_window", 1);
  return config.is_null("sliding_window") ? std::nullopt : usual;
}

/// Qwen's counts only if another key says so.
std::optional<int64_t> switched_window_in(const Config& config) {
  config.ignore({"sliding_window"});
  return config.flag("use_sliding_window", false) ? window_in(config, 4096) : std::nullopt;
}

void slide_all(Llama& model, std::optional<int64_t> window) {
  model.window = window;
  for (LlamaLayer& layer : model.layers) layer.slides = window.has_value();
}

void slide_some(Llama& model, const Config& config, std::optional<int64_t> window,
                const std::function<bool(int64_t)>& usual) {
  model.window = window;
  const std::vector<bool> slides = sliding_layers(config, model.sizes.layers, usual);
  for (size_t layer = 0; layer < slides.size(); ++layer) model.layers[layer].slides = slides[layer];
}

void slide_as_qwen(Llama& model, const Config& config) {
  const int64_t first = config.integer("max_window_layers", 28);
  const auto window = switched_window_in(config);
  slide_some(model, config, window, [&](int64_t layer) { return window && layer >= first; });
}

void build_llama(Network& net) {
  Llama model(net, {.inner_width = 11008, .context = 2048});
  read_attention_bias(model, net.config);
  model.feed_forward_bias = bias_if(net.config.flag("mlp_bias", false));
  model.build(net);
}

void build_mistral(Network& net) {
  Llama model(net, {.inner_width = 14336, .groups = 8, .context = 131072});
  slide_all(model, window_in(net.config, 4096));
  model.build(net);
}

void build_mixtral(Network& net) {
  const Config& config = net.config;
  Llama model(net, {.inner_width = 14336, .groups = 8, .context = 131072, .epsilon = 1e-5, .rotary_base = 1e6});
  slide_all(model, window_in(config, std::nullopt));
  model.experts = {.name = "block_sparse_moe",
                   .names = {"w1", "w3", "w2"},
                   .count = count_in(config, "num_experts", count_in(config, "num_local_experts", 8)),
                   .chosen = config.size("num_experts_per_tok", 2),
                   .inner_width = model.inner_width,
                   .renormalizes = true};
  for (LlamaLayer& layer : model.layers) layer.has_experts = true;
  model.build(net);
}

void build_qwen2(Network& net) {
  Llama model(net, {.vocabulary = 151936, .inner_width = 22016, .groups = 32, .context = 32768});
  model.projection_bias = Bias::Yes;
  slide_as_qwen(model, net.config);
  model.build(net);
}

void build_qwen3(Network& net) {
  Llama model(net, {.vocabulary = 151936, .inner_width = 22016, .groups = 32, .head_size = 128, .context = 32768});
  read_attention_bias(model, net.config);
  model.normalizes_heads = true;
  slide_as_qwen(model, net.config);
  model.build(net);
}

void build_qwen3_moe(Network& net) {
  const Config& config = net.config;
  Llama model(net,
              {.vocabulary = 151936, .width = 2048, .inner_width = 6144, .layers = 24, .groups = 4, .context = 32768});
  read_attention_bias(model, config);
  model.normalizes_heads = true;
  config.ignore({"max_window_layers"});
  slide_all(model, switched_window_in(config));
  model.experts = {.name = "mlp",
                   .count = count_in(config, "num_experts", count_in(config, "num_local_experts", 128)),
                   .chosen = config.size("num_experts_per_tok", 8),
                   .inner_width = config.size("moe_intermediate_size", 768),
                   .renormalizes = config.flag("norm_topk_prob", false)};
  const int64_t period = config.size("decoder_sparse_step", 1);
  const Ints dense = config.integers("mlp_only_layers");
  for (int64_t layer = 0; layer < model.sizes.layers; ++layer)
    model.layers[layer].has_experts = (layer + 1) % period == 0 && !std::ranges::contains(dense, layer);
  model.build(net);
}

void build_phi3(Network& net) {
  Llama model(net, {.vocabulary = 32064, .width = 3072, .inner_width = 8192, .context = 4096, .epsilon = 1e-5});
  model.joins_projections = true;
  model.rotary.is_phi = true;
  model.rotary.original_context = model.rotary.original_context.value_or(4096);
  // Phi-4-mini has them, and no code reads them.
  net.config.ignore({"full_attn_mod", "interpolate_factor"});
  slide_all(model, window_in(net.config, std::nullopt));
  model.build(net);
}

void build_smollm3(Network& net) {
  const Config& config = net.config;
  Llama model(net, {.vocabulary = 128256,
                    .width = 2048,
                    .inner_width = 11008,
                    .layers = 36,
                    .heads = 16,
                    .groups = 4,
                    .context = 32768,
                    .rotary_base = 2e6,
                    .is_tied = true});
  read_attention_bias(model, config);
  model.feed_forward_bias = bias_if(config.flag("mlp_bias", false));
  // Despite its name, the list has 1 for a layer that rotates.
  const Ints rotates = config.integers("no_rope_layers");
  const int64_t period = config.size("no_rope_layer_interval", 4);
  if (!rotates.empty() && rotates.size() < model.layers.size())
    config.refuse("no_rope_layers", "there are more layers");
  for (int64_t layer = 0; layer < model.sizes.layers; ++layer)
    model.layers[layer].rotates = rotates.empty() ? (layer + 1) % period != 0 : rotates[layer] != 0;
  config.ignore({"max_window_layers"});
  const auto window = window_in(config, std::nullopt);
  const bool uses_window = config.flag("use_sliding_window", false) && window;
  slide_some(model, config, window, [&](int64_t layer) { return uses_window && !model.layers[layer].rotates; });
  model.build(net);
}

std::optional<double> cap_in(const Config& config, std::string_view key, std::optional<double> usual) {
  if (!config.has(key)) return config.is_null(key) ? std::nullopt : usual;
  if (config.real(key, 0) <= 0) config.refuse(key, "it must be above 0, or null");
  return config.real(key, 0);
}

/// Every `period`-th layer sees all tokens.
Llama gemma(Network& net, int64_t usual_vocabulary, int64_t usual_context, int64_t period) {
  const Config& config = net.config;
  Llama model(net, {.vocabulary = usual_vocabulary,
                    .width = 2304,
                    .inner_width = 9216,
                    .layers = 26,
                    .heads = 8,
                    .groups = 4,
                    .head_size = 256,
                    .context = usual_context,
                    .is_tied = true,
                    .activation_key = "hidden_activation",
                    .activation = "gelu_pytorch_tanh"});
  config.ignore({"hidden_act", "sliding_window_size"});
  read_attention_bias(model, config);
  model.is_gemma = true;
  const double divisor = config.real("query_pre_attn_scalar", 256);
  if (divisor <= 0) config.refuse("query_pre_attn_scalar", "it must be above 0");
  model.scoring.scale = 1 / std::sqrt(divisor);
  slide_some(model, config, window_in(config, 4096), [&](int64_t layer) { return (layer + 1) % period != 0; });
  return model;
}

void build_gemma2(Network& net) {
  Llama model = gemma(net, 256000, 8192, 2);
  model.scoring.cap = cap_in(net.config, "attn_logit_softcapping", 50);
  model.logit_cap = cap_in(net.config, "final_logit_softcapping", 30);
  model.build(net);
}

void build_gemma3(Network& net) {
  const Config& config = net.config;
  Llama model = gemma(net, 262208, 131072, config.size("sliding_window_pattern", 6));
  model.normalizes_heads = true;
  model.logit_cap = cap_in(config, "final_logit_softcapping", std::nullopt);
  model.sees_both_sides = config.flag("use_bidirectional_attention", false);
  const Config by_type = config.section("rope_parameters");
  model.sliding_rotary = model.rotary;
  model.sliding_rotary->parameters = by_type.section(kSlidingAttention);
  model.sliding_rotary->base = config.real("rope_local_base_freq", 1e4);
  model.rotary.parameters = by_type.section(kFullAttention).updated_with(config.section("rope_scaling"));
  model.rotary.base = config.real("rope_theta", 1e6);
  model.build(net);
}

}  // namespace llama
}  // namespace

Architectures llama_family() {
  const Strings prefixes{"model.", "transformer."};
  return {
      {"gemma2", llama::build_gemma2, prefixes},       {"gemma3_text", llama::build_gemma3, prefixes},
      {"llama", llama::build_llama, prefixes},         {"mistral", llama::build_mistral, prefixes},
      {"mixtral", llama::build_mixtral, prefixes},     {"phi3", llama::build_phi3, prefixes},
      {"qwen2", llama::build_qwen2, prefixes},         {"qwen3", llama::build_qwen3, prefixes},
      {"qwen3_moe", llama::build_qwen3_moe, prefixes}, {"smollm3", llama::build_smollm3, prefixes},
  };
}

}  // namespace netgraft::huggingface
