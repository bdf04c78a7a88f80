// T5: RMS norms, no biases, unscaled scores, and a learned bias for each distance, which all layers share.
#include <fmt/format.h>

#include <cmath>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/encoder_decoder.hpp"
#include "formats/huggingface/read/heads.hpp"

namespace netgraft::huggingface {
namespace {

class T5 {
 public:
  explicit T5(Network& net) : net_(net), config_(net.config), b_(net.b) {
    // The class works the two out from feed_forward_proj, and then the file's own outrank that.
    const std::string kind = config_.text("feed_forward_proj", "relu");
    is_gated_ = config_.flag("is_gated_act", kind.starts_with("gated-"));
    activate_ =
        activation(net, config_, "dense_act_fn", kind == "gated-gelu" ? "gelu_new" : kind.substr(kind.rfind('-') + 1));
  }

  void build() {
    config_.expect("is_decoder", false);
    config_.ignore({"n_positions"});
    // Since transformers 5, whether the head has weights of its own is up to the file.
    const bool scales = config_.flag("scale_decoder_outputs", config_.flag("tie_word_embeddings", true));
    for (const char* table : {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight"})
      net_.weights.tie(table, "shared.weight");
    net_.weights.tie("lm_head.weight", "shared.weight");
    // The first files have a table there that no code reads.
    net_.weights.excuse({"decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"});
    const bool is_encoder = std::ranges::contains(config_.texts("architectures"), "T5EncoderModel");
    if (net_.goal.task == Task::Sentences || (is_encoder && net_.goal.task == Task::Features)) {
      net_.weights.excuse({"decoder.*"});
      Value* ids = net_.token_input("input_ids");
      return net_.output("last_hidden_state", encode(ids, net_.token_input("attention_mask")));
    }
    const auto word_scores = [&](Value* x) {
      return net_.linear(scales ? times(b_, x, 1 / std::sqrt(width_)) : x, "lm_head", vocabulary_, Bias::No);
    };
    const auto encode_inputs = [&] {
      const auto [ids, mask] = text_encoder_inputs(net_);
      return encode(ids, mask);
    };
    build_part(net_, {.layers = decoder_layers_,
                      .heads = heads_,
                      .head_size = head_size_,
                      .width = width_,
                      .encode = encode_inputs,
                      .decode = [&](Decoding& step) { return decode(step); },
                      .word_scores = word_scores});
  }

 private:
  Value* norm(Value* x, const std::string& name) {
    return net_.rms_norm(x, name, config_.real("layer_norm_epsilon", 1e-6));
  }

  Value* heads_of(Value* x, const std::string& name) {
    return into_heads(b_, net_.linear(x, name, heads_ * head_size_, Bias::No), head_size_);
  }

  KeysAndValues memory_of(Value* x, const std::string& name) {
    return {heads_of(x, name + ".k"), heads_of(x, name + ".v")};
  }

  Value* attend(Value* x, const std::string& name, KeysAndValues memory, Value* bias) {
    return net_.linear(attention(net_, name, heads_of(x, name + ".q"), memory, {bias, 1}), name + ".o", width_,
                       Bias::No);
  }

  Value* self_attention(Value* x, const std::string& layer, Value* bias, Cache& cache) {
    Value* y = norm(x, layer + ".layer_norm");
    const std::string name = layer + ".SelfAttention";
    return b_.add(x, attend(y, name, cache.extended(b_, memory_of(y, name)), bias));
  }

  Value* feed_forward(Value* x, const std::string& layer) {
    const std::string name = layer + ".DenseReluDense.";
    const int64_t inner_width = config_.size("d_ff", 2048);
    Value* y = norm(x, layer + ".layer_norm");
    Value* wide = activate_(net_.linear(y, name + (is_gated_ ? "wi_0" : "wi"), inner_width, Bias::No));
    if (is_gated_) wide = b_.mul(wide, net_.linear(y, name + "wi_1", inner_width, Bias::No));
    return b_.add(x, net_.linear(wide, name + "wo", width_, Bias::No));
  }

  Value* bias_of(const std::string& stack, const Visibility& visibility) {
    const Buckets buckets{config_.size("relative_attention_num_buckets", 32),
                          config_.size("relative_attention_max_distance", 128), !visibility.most_distance};
    const std::string table = stack + ".block.0.layer.0.SelfAttention.relative_attention_bias";
    return b_.op("Add", {bucket_bias(net_, table, visibility.distances, heads_, buckets), mask_bias(b_, visibility)});
  }

  Value* encode(Value* ids, Value* mask) {
    Value* count = size_of(b_, ids, 1);
    Value* bias = bias_of("encoder", {mask, distances(b_, count, count)});
    Value* x = net_.embedding(ids, "encoder.embed_tokens", vocabulary_, width_);
    Cache none;
    for (int64_t index = 0; index < encoder_layers_; ++index) {
      const std::string block = fmt::format("encoder.block.{}.layer.", index);
      x = feed_forward(self_attention(x, block + "0", bias, none), block + "1");
    }
    return norm(x, "encoder.final_layer_norm");
  }

  Value* decode(Decoding& step) {
    Value* bias = bias_of("decoder", {.distances = step.distances(b_), .most_distance = 0});
    Value* encoder_bias = mask_bias(b_, {.mask = step.encoder_mask});
    Value* x = net_.embedding(step.ids, "decoder.embed_tokens", vocabulary_, width_);
    for (int64_t index = 0; index < decoder_layers_; ++index) {
      const std::string block = fmt::format("decoder.block.{}.layer.", index);
      const std::string cross = block + "1.EncDecAttention";
      x = self_attention(x, block + "0", bias, step.own);
      const KeysAndValues memory = step.encoder_memory([&](Value* encoded) { return memory_of(encoded, cross); });
      x = b_.add(x, attend(norm(x, block + "1.layer_norm"), cross, memory, encoder_bias));
      x = feed_forward(x, block + "2");
    }
    return norm(x, "decoder.final_layer_norm");
  }

  Network& net_;
  const Config& config_;
  Builder& b_;
  int64_t vocabulary_ = config_.size("vocab_size", 32128);
  int64_t width_ = config_.size("d_model", 512);
  int64_t heads_ = config_.size("num_heads", 8);
  int64_t head_size_ = config_.size("d_kv", 64);
  int64_t encoder_layers_ = count_in(config_, "num_layers", 6);
  int64_t decoder_layers_ = count_in(config_, "num_decoder_layers", encoder_layers_);
  bool is_gated_;
  Step activate_;
};

}  // namespace

Architectures t5_family() {
  return {{"t5", [](Network& net) { T5(net).build(); }, {}}};
}

}  // namespace netgraft::huggingface
