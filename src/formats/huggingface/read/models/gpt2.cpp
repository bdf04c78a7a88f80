#include <fmt/format.h>

#include <cmath>

#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/heads.hpp"

namespace netgraft::huggingface {
namespace {

DecoderSizes gpt2_sizes(const Config& config) {
  const int64_t width = config.size("hidden_size", config.size("n_embd", 768));
  const int64_t heads = config.size("num_attention_heads", config.size("n_head", 12));
  config.ignore({"n_ctx", "n_special", "predict_special_tokens"});
  return {.layers = count_in(config, "num_hidden_layers", count_in(config, "n_layer", 12)),
          .heads = heads,
          .groups = heads,
          .head_size = head_size_of(width, heads),
          .width = width,
          .vocabulary = config.size("vocab_size", 50257),
          .context = config.size("max_position_embeddings", config.size("n_positions", 1024))};
}

void build_gpt2(Network& net) {
  Builder& b = net.b;
  const Config& config = net.config;
  const DecoderSizes sizes = gpt2_sizes(config);
  const int64_t width = sizes.width;
  const double epsilon = config.real("layer_norm_epsilon", 1e-5);
  const Step activate = activation(net, config, "activation_function", "gelu_new");
  const WordScores scores{"lm_head", "wte", sizes.vocabulary, true};
  scores.tie(net);

  DecoderInputs inputs = decoder_inputs(net, sizes);
  Value* bias = mask_bias(b, inputs.visibility);
  Value* x = b.op("Add", {net.embedding(inputs.ids, "wte", sizes.vocabulary, width),
                          net.embedding(inputs.places, "wpe", sizes.context, width)});
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    const std::string name = fmt::format("h.{}.", layer);
    double scale = config.flag("scale_attn_weights", true) ? 1 / std::sqrt(sizes.head_size) : 1;
    if (config.flag("scale_attn_by_inverse_layer_idx", false)) scale /= static_cast<double>(layer + 1);
    Values parts =
        net.transposed_linears(net.layer_norm(x, name + "ln_1", epsilon), name + "attn.c_attn", Ints(3, width));
    for (Value*& part : parts) part = into_heads(b, part, sizes.head_size);
    Value* mixed =
        attention(net, name + "attn", parts[0], inputs.cache.extended(b, {parts[1], parts[2]}), {bias, scale});
    x = b.add(x, net.transposed_linears(mixed, name + "attn.c_proj", {width})[0]);

    Value* normalized = net.layer_norm(x, name + "ln_2", epsilon);
    Value* wide =
        activate(net.transposed_linears(normalized, name + "mlp.c_fc", {config.size("n_inner", 4 * width)})[0]);
    x = b.add(x, net.transposed_linears(wide, name + "mlp.c_proj", {width})[0]);
  }
  finish_decoder(
      net, net.layer_norm(x, "ln_f", epsilon), inputs, [&](Value* y) { return scores(net, y); }, "classifier");
}

}  // namespace

Architectures gpt2_family() { return {{"gpt2", build_gpt2, {"transformer."}}}; }

}  // namespace netgraft::huggingface
