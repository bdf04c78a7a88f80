// ModernBERT: rotary positions, gated feed-forward blocks, and layers that see only a window.
#include <fmt/format.h>

#include "builder/indexing.hpp"
#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/heads.hpp"
#include "formats/huggingface/read/layer_types.hpp"
#include "formats/huggingface/read/rotary.hpp"

namespace netgraft::huggingface {
namespace {

class ModernBert {
 public:
  explicit ModernBert(Network& net) : net_(net), config_(net.config), b_(net.b) {}

  void build() {
    // Left from its first version, which didn't read them either.
    config_.ignore({"layer_norm_eps", "position_embedding_type"});
    const WordScores scores{"decoder", "embeddings.tok_embeddings", config_.size("vocab_size", 50368), true,
                            bias_if(config_.flag("decoder_bias", true))};
    scores.tie(net_);
    Value* ids = net_.token_input("input_ids");
    Value* mask = net_.token_input("attention_mask");
    Value* x = norm(net_.embedding(ids, scores.table, scores.vocabulary, width_), "embeddings.norm");
    x = norm(encode(x, mask), "final_norm");

    const Step activate = activation(net_, config_, "classifier_activation", "gelu");
    const Bias bias = bias_if(config_.flag("classifier_bias", false));
    const std::string pooling = config_.text("classifier_pooling", "cls");
    if (pooling != "cls" && pooling != "mean") config_.refuse("classifier_pooling", "it must be 'cls' or 'mean'");
    const auto head = [&](Value* y) { return norm(activate(net_.linear(y, "head.dense", width_, bias)), "head.norm"); };
    const auto classify = [&](Value* y) { return net_.linear(head(y), "classifier", label_count(config_)); };
    finish_encoder(
        net_, x,
        {.masked_words = [&](Value* y) { return scores(net_, head(y)); },
         .sequences = [&](Value* y) { return classify(pooling == "cls" ? token_at(b_, y, 0) : mean(y, mask)); },
         .tokens = classify,
         .questions = classify});
  }

 private:
  Value* norm(Value* x, const std::string& name) {
    return net_.layer_norm(x, name, config_.real("norm_eps", 1e-5), bias_if(config_.flag("norm_bias", false)));
  }

  Value* mean(Value* x, Value* mask) {
    Value* weights = b_.cast(b_.unsqueeze(mask, {2}), DType::Float32);
    return b_.op("Div",
                 {b_.reduce("ReduceSum", b_.mul(x, weights), {1}, false), b_.reduce("ReduceSum", weights, {1}, false)});
  }

  Rotary rotary(const char* layer_type, const char* base_key, double usual_base, Value* places) {
    const Config parameters = config_.section("rope_parameters").section(layer_type);
    // The first version took a missing local base from the global one.
    if (config_.is_null(base_key)) config_.refuse(base_key, "it must be a number");
    return {net_,
            {.parameters = parameters.updated_with(config_.section("rope_scaling")),
             .base = config_.real(base_key, usual_base),
             .head_size = head_size_,
             .context = config_.size("max_position_embeddings", 8192)},
            places};
  }

  Value* encode(Value* x, Value* mask) {
    const int64_t period = config_.size("global_attn_every_n_layers", 3);
    const std::vector<bool> slides = sliding_layers(config_, count_in(config_, "num_hidden_layers", 22),
                                                    [&](int64_t layer) { return layer % period != 0; });
    Value* count = size_of(b_, x, 1);
    Value* places = b_.unsqueeze(positions(b_, count), {0});
    const int64_t reach = config_.size("local_attention", 128) / 2;
    const std::array biases{mask_bias(b_, {.mask = mask}),
                            mask_bias(b_, {mask, distances(b_, count, count), -reach, reach})};
    const std::array rotaries{rotary(kFullAttention, "global_rope_theta", 160000, places),
                              rotary(kSlidingAttention, "local_rope_theta", 10000, places)};
    for (size_t layer = 0; layer < slides.size(); ++layer) {
      const std::string name = fmt::format("layers.{}.", layer);
      const size_t kind = slides[layer] ? 1 : 0;
      x = b_.add(x, attend(layer == 0 ? x : norm(x, name + "attn_norm"), name + "attn", biases[kind], rotaries[kind]));
      x = b_.add(x, feed_forward(norm(x, name + "mlp_norm"), name + "mlp"));
    }
    return x;
  }

  Value* attend(Value* x, const std::string& name, Value* bias, const Rotary& rotary) {
    const Bias has_bias = bias_if(config_.flag("attention_bias", false));
    Values parts = net_.joined_linears(x, name + ".Wqkv.", {width_, width_, width_}, has_bias);
    for (Value*& part : parts) part = into_heads(b_, part, head_size_);
    Value* queries = rotary.turn(b_, parts[0]);
    Value* mixed = attention(net_, name, queries, {rotary.turn(b_, parts[1]), parts[2]}, {bias});
    return net_.linear(mixed, name + ".Wo", width_, has_bias);
  }

  Value* feed_forward(Value* x, const std::string& name) {
    const Bias has_bias = bias_if(config_.flag("mlp_bias", false));
    const Values parts =
        net_.joined_linears(x, name + ".Wi.", Ints(2, config_.size("intermediate_size", 1152)), has_bias);
    Value* gated = b_.mul(activation(net_, config_, "hidden_activation", "gelu")(parts[0]), parts[1]);
    return net_.linear(gated, name + ".Wo", width_, has_bias);
  }

  Network& net_;
  const Config& config_;
  Builder& b_;
  int64_t width_ = config_.size("hidden_size", 768);
  int64_t head_size_ = head_size_of(width_, config_.size("num_attention_heads", 12));
};

}  // namespace

Architectures modernbert_family() {
  return {{"modernbert", [](Network& net) { ModernBert(net).build(); }, {"model."}}};
}

}  // namespace netgraft::huggingface
