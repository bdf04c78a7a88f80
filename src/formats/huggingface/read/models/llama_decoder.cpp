#include "formats/huggingface/read/models/llama_decoder.hpp"

#include <cmath>

#include "builder/tensors.hpp"
#include "formats/huggingface/read/heads.hpp"
#include "platform/error.hpp"
#include "support/indexed.hpp"

namespace netgraft::huggingface {
namespace {

DecoderSizes llama_sizes(const Config& config, const LlamaDefaults& defaults) {
  const int64_t heads = config.size("num_attention_heads", defaults.heads);
  const int64_t width = config.size("hidden_size", defaults.width);
  const int64_t groups = config.size("num_key_value_heads",
                                     config.is_null("num_key_value_heads") ? heads : defaults.groups.value_or(heads));
  if (heads % groups != 0)
    config.refuse("num_key_value_heads", fmt::format("{} heads can't share so many evenly", heads));
  return {.layers = count_in(config, "num_hidden_layers", defaults.layers),
          .heads = heads,
          .groups = groups,
          .head_size = config.size("head_dim", defaults.head_size.value_or(width / heads)),
          .width = width,
          .vocabulary = config.size("vocab_size", defaults.vocabulary),
          .context = config.size("max_position_embeddings", defaults.context)};
}

class LlamaBuilder {
 public:
  LlamaBuilder(Network& net, const Llama& model)
      : net_(net), b_(net.b), model_(model), sizes_(model.sizes), inputs_(decoder_inputs(net, sizes_)) {}

  void build() {
    const WordScores scores{"lm_head", "embed_tokens", sizes_.vocabulary, model_.is_usually_tied};
    scores.tie(net_);
    if (model_.sees_both_sides) {
      require(net_.goal.task != Task::Generation,
              "its attention sees both sides, so it can't generate; choose another --task");
      inputs_.visibility.most_distance.reset();
    }
    const Rotary rotary(net_, model_.rotary, inputs_.places);
    const Rotary sliding_rotary = model_.sliding_rotary ? Rotary(net_, *model_.sliding_rotary, inputs_.places) : rotary;
    Value* bias = mask_bias(b_, inputs_.visibility);
    Value* sliding_bias = model_.window ? mask_bias(b_, within(*model_.window)) : nullptr;

    Value* x = net_.embedding(inputs_.ids, scores.table, sizes_.vocabulary, sizes_.width);
    if (model_.is_gemma) x = times(b_, x, std::sqrt(sizes_.width));
    for (const auto& [index, layer] : indexed(model_.layers)) {
      require(!layer.slides || model_.window, "config.json has layers with a sliding window, but no sliding_window");
      const std::string name = fmt::format("layers.{}.", index);
      const Rotary& own_rotary = layer.slides ? sliding_rotary : rotary;
      Value* y = attend(norm(x, name + "input_layernorm"), name + "self_attn", layer.slides ? sliding_bias : bias,
                        layer.rotates ? &own_rotary : nullptr);
      x = b_.add(x, model_.is_gemma ? norm(y, name + "post_attention_layernorm") : y);
      y = norm(x, name + (model_.is_gemma ? "pre_feedforward_layernorm" : "post_attention_layernorm"));
      y = layer.has_experts ? mix_experts(y, name + model_.experts->name)
                            : gated(y, name + "mlp.", {}, model_.inner_width);
      x = b_.add(x, model_.is_gemma ? norm(y, name + "post_feedforward_layernorm") : y);
    }
    const auto word_scores = [&](Value* y) {
      Value* logits = scores(net_, y);
      return model_.logit_cap ? soft_capped(b_, logits, *model_.logit_cap) : logits;
    };
    finish_decoder(net_, norm(x, "norm"), inputs_, word_scores, "score");
  }

 private:
  Value* norm(Value* x, const std::string& name) {
    return net_.rms_norm(x, name, model_.epsilon, model_.is_gemma ? 1 : 0);
  }

  Visibility within(int64_t window) const {
    Visibility visibility = inputs_.visibility;
    visibility.least_distance = model_.sees_both_sides ? -(window / 2) : 1 - window;
    visibility.most_distance = model_.sees_both_sides ? window / 2 : 0;
    return visibility;
  }

  Value* attend(Value* x, const std::string& name, Value* bias, const Rotary* rotary) {
    const int64_t size = sizes_.head_size;
    const Ints channels{sizes_.heads * size, sizes_.groups * size, sizes_.groups * size};
    Values parts = model_.joins_projections
                       ? net_.joined_linears(x, name + ".qkv_proj.", channels, model_.projection_bias)
                       : Values{net_.linear(x, name + ".q_proj", channels[0], model_.projection_bias),
                                net_.linear(x, name + ".k_proj", channels[1], model_.projection_bias),
                                net_.linear(x, name + ".v_proj", channels[2], model_.projection_bias)};
    for (const size_t i : {0, 1}) {
      const Step normalize = [&](Value* heads) { return norm(heads, name + (i == 0 ? ".q_norm" : ".k_norm")); };
      parts[i] = into_heads(b_, parts[i], size, model_.normalizes_heads ? normalize : Step());
      net_.enter(name, "Attention");
      if (rotary != nullptr) parts[i] = rotary->turn(b_, parts[i]);
    }
    const KeysAndValues memory = inputs_.cache.extended(b_, {parts[1], into_heads(b_, parts[2], size)});
    Scoring scoring = model_.scoring;
    scoring.bias = bias;
    return net_.linear(attention(net_, name, parts[0], memory, scoring), name + ".o_proj", sizes_.width,
                       model_.output_bias);
  }

  Value* gated(Value* x, const std::string& stem, const GatedNames& names, int64_t inner_width) {
    const Bias bias = model_.feed_forward_bias;
    const Values parts = model_.joins_projections
                             ? net_.joined_linears(x, stem + "gate_up_proj.", Ints(2, inner_width), bias)
                             : Values{net_.linear(x, stem + names.gate, inner_width, bias),
                                      net_.linear(x, stem + names.up, inner_width, bias)};
    return net_.linear(b_.mul(model_.activate(parts[0]), parts[1]), stem + names.down, sizes_.width, bias);
  }

  Value* mix_experts(Value* x, const std::string& name) {
    const Experts& experts = *model_.experts;
    return mixture_of_experts(net_, x, {name + ".gate", experts.count, experts.chosen, experts.renormalizes},
                              [&](Value* rows, int64_t expert) {
                                return gated(rows, fmt::format("{}.experts.{}.", name, expert), experts.names,
                                             experts.inner_width);
                              });
  }

  Network& net_;
  Builder& b_;
  const Llama& model_;
  const DecoderSizes& sizes_;
  DecoderInputs inputs_;
};

}  // namespace

Llama::Llama(Network& net, const LlamaDefaults& defaults)
    : sizes(llama_sizes(net.config, defaults)),
      inner_width(net.config.size("intermediate_size", defaults.inner_width)),
      epsilon(net.config.real("rms_norm_eps", defaults.epsilon)),
      is_usually_tied(defaults.is_tied),
      activate(activation(net, net.config, defaults.activation_key, defaults.activation)),
      rotary(rotary_settings(net.config, defaults.rotary_base, sizes.head_size, sizes.context)),
      layers(sizes.layers) {}

void Llama::build(Network& net) const { LlamaBuilder(net, *this).build(); }

}  // namespace netgraft::huggingface
