// DeBERTa 2 and 3, whose scores also match each token with the distances to the others.
#include <cfloat>
#include <cmath>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/heads.hpp"
#include "formats/huggingface/read/layers.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::huggingface {
namespace {

/// A list, or a text with bars between its items.
bool lists(const Config& config, std::string_view key, std::string_view item) {
  for (const std::string& text : config.texts(key)) {
    for (const std::string_view part : split(text, '|')) {
      if (lowercase(trimmed(part)) == item) return true;
    }
  }
  return false;
}

class Deberta {
 public:
  explicit Deberta(Network& net) : net_(net), config_(net.config), b_(net.b) {}

  void build() {
    const bool is_legacy = config_.flag("legacy", true);
    const WordScores scores{is_legacy ? "cls.predictions.decoder" : "lm_predictions.lm_head",
                            "embeddings.word_embeddings", config_.size("vocab_size", 128100), true, Bias::Yes};
    if (is_legacy) scores.tie(net_);
    if (!is_legacy) net_.weights.tie(scores.name + ".weight", scores.table + ".weight");
    net_.weights.tie("cls.predictions.decoder.bias", "cls.predictions.bias");
    // Pretraining has left them.
    net_.weights.excuse({"embeddings.position_embeddings.*", "embeddings.word_embeddings._weight"});
    Value* ids = net_.token_input("input_ids");
    Value* mask = net_.token_input("attention_mask");
    keeps_ = b_.cast(b_.unsqueeze(mask, {2}), DType::Float32);

    const std::string transform = is_legacy ? "cls.predictions.transform" : scores.name;
    const auto masked_words = [&](Value* x) {
      Value* y = layers_.activate(net_.linear(x, transform + ".dense", is_legacy ? embedding_width_ : width_));
      return scores(net_, norm(y, transform + ".LayerNorm"));
    };
    const auto sequences = [&](Value* x) {
      Value* pooled = net_.linear(token_at(b_, x, 0), "pooler.dense", width_);
      return net_.linear(activation(net_, config_, "pooler_hidden_act", "gelu")(pooled), "classifier",
                         label_count(config_));
    };
    finish_encoder(net_, encode(embed(ids, scores), mask), {masked_words, sequences});
  }

 private:
  Value* norm(Value* x, const std::string& name) { return net_.layer_norm(x, name, layers_.epsilon); }

  Value* embed(Value* ids, const WordScores& words) {
    Value* x = net_.embedding(ids, words.table, words.vocabulary, embedding_width_);
    if (config_.flag("position_biased_input", true))
      x = b_.add(x, net_.embedding(positions(b_, size_of(b_, ids, 1)), "embeddings.position_embeddings", context_,
                                   embedding_width_));
    if (const int64_t types = config_.integer("type_vocab_size", 0); types > 0)
      x = b_.add(x, net_.embedding(net_.token_input("token_type_ids"), "embeddings.token_type_embeddings", types,
                                   embedding_width_));
    if (embedding_width_ != width_) x = net_.linear(x, "embeddings.embed_proj", width_, Bias::No);
    return b_.mul(norm(x, "embeddings.LayerNorm"), keeps_);
  }

  /// The bucket of each distance from 0 on, until they pass `span`. In float32, as transformers has it.
  static Ints buckets_up_to(int64_t span, int64_t bucket_count, int64_t reach) {
    constexpr int64_t kLongestDistance = 1 << 20;
    const int64_t middle = bucket_count / 2;
    require(span <= kLongestDistance && reach <= kLongestDistance &&
                (bucket_count <= 0 || (middle > 1 && reach > middle + 1)),
            "config.json has {} position_buckets for distances up to {}, which can't be", bucket_count, reach);
    Ints buckets{0};
    for (int64_t distance = 1; buckets.back() < span; ++distance) {
      require(distance <= 4 * kLongestDistance, "config.json has too few position_buckets for its distances");
      if (bucket_count <= 0 || distance <= middle) {
        buckets.push_back(distance);
        continue;
      }
      const float whole = std::log(static_cast<float>(static_cast<double>(reach - 1) / static_cast<double>(middle)));
      const float share = std::log(static_cast<float>(distance) / static_cast<float>(middle)) / whole;
      buckets.push_back(middle + static_cast<int64_t>(std::ceil(share * static_cast<float>(middle - 1))));
    }
    return buckets;
  }

  void prepare_distances(Value* x) {
    const int64_t stated_reach = config_.integer("max_relative_positions", -1);
    const int64_t bucket_count = config_.integer("position_buckets", -1);
    const bool normalizes = lists(config_, "norm_rel_ebd", "layer_norm");
    if (!config_.flag("relative_attention", false)) return net_.weights.excuse({"encoder.LayerNorm.*"});
    const int64_t reach = stated_reach < 1 ? context_ : stated_reach;
    const int64_t span = bucket_count > 0 ? bucket_count : reach;
    const Ints buckets = buckets_up_to(span, bucket_count, reach);
    distance_table_ = b_.unsqueeze(net_.weight("encoder.rel_embeddings.weight", {2 * span, width_}), {0});
    if (normalizes) distance_table_ = norm(distance_table_, "encoder.LayerNorm");

    const int64_t last = std::ssize(buckets) - 1;
    Ints rows;
    for (int64_t distance = -last; distance <= last; ++distance)
      rows.push_back(
          std::clamp<int64_t>(span + (distance > 0 ? -buckets[distance] : buckets[-distance]), 0, (2 * span) - 1));
    Value* count = size_of(b_, x, 1);
    Value* near = b_.clip(distances(b_, count, count), b_.integer(-last), b_.integer(last));
    Value* by_query = b_.gather(b_.ints(rows), b_.add(near, b_.integer(last)));
    Value* shape = b_.concat({b_.sizes_of(x, {0}), b_.ints({layers_.heads, 1, 1})}, 0);
    rows_by_query_ = b_.op("Expand", {by_query, shape});
    rows_by_key_ = b_.op("Expand", {b_.transpose(by_query, {1, 0}), shape});
  }

  Value* heads_of(Value* x, const std::string& name) {
    return into_heads(b_, net_.linear(x, name, layers_.heads * head_size_), head_size_);
  }

  /// How well each of `heads` matches the row of the table that `rows` picks for it.
  Value* match_distances(Value* heads, const std::string& projection, Value* rows) {
    Value* table = times(b_, swapped(b_, heads_of(distance_table_, projection), 2, 3), scale_);
    return b_.op("GatherElements", {b_.op("MatMul", {heads, table}), rows}, {{"axis", 3}});
  }

  Value* attend(Value* x, const std::string& name, Value* bias) {
    Value* queries = heads_of(x, name + ".self.query_proj");
    const KeysAndValues memory{heads_of(x, name + ".self.key_proj"), heads_of(x, name + ".self.value_proj")};
    const std::string stem = name + (config_.flag("share_att_key", false) ? ".self." : ".self.pos_");
    if (distance_table_ != nullptr && matches_queries_)
      bias = b_.add(bias, match_distances(queries, stem + "key_proj", rows_by_query_));
    if (distance_table_ != nullptr && matches_keys_)
      bias = b_.add(bias, swapped(b_, match_distances(memory.keys, stem + "query_proj", rows_by_key_), 2, 3));
    return net_.linear(attention(net_, name, queries, memory, {bias, scale_}), name + ".output.dense", width_);
  }

  Value* with_convolution(Value* embedded, Value* x) {
    const int64_t kernel = config_.integer("conv_kernel_size", 0);
    const int64_t groups = config_.size("conv_groups", 1);
    const Step activate = activation(net_, config_, "conv_act", "tanh");
    if (kernel <= 0) return x;
    if (kernel % 2 == 0) config_.refuse("conv_kernel_size", "it must be odd");
    Value* y = net_.convolution(b_.channels_first(embedded), "encoder.conv.conv", width_, {kernel},
                                {{"pads", Ints(2, kernel / 2)}, {"group", groups}});
    y = activate(b_.mul(b_.channels_last(y), keeps_));
    return b_.mul(norm(b_.add(x, y), "encoder.conv.LayerNorm"), keeps_);
  }

  Value* encode(Value* embedded, Value* mask) {
    prepare_distances(embedded);
    Value* is_token = b_.cast(mask, DType::Bool);
    Value* is_seen = b_.op("And", {b_.unsqueeze(is_token, {1, 2}), b_.unsqueeze(is_token, {1, 3})});
    Value* bias = b_.where(is_seen, b_.real(0), b_.real(-FLT_MAX));
    Value* x = embedded;
    for (int64_t index = 0; index < layers_.count; ++index) {
      const Layer layer(net_, layers_, index);
      x = layer.residual(x, "attention.output.LayerNorm",
                         [&](Value* y) { return attend(y, layer.module("attention"), bias); });
      x = layer.feed_forward(x);
      if (index == 0) x = with_convolution(embedded, x);
    }
    return x;
  }

  Network& net_;
  const Config& config_;
  Builder& b_;
  Layers layers_{.name = "encoder.layer",
                 .feed_forward = {"intermediate.dense", "output.dense", "output.LayerNorm"},
                 .count = count_in(config_, "num_hidden_layers", 24),
                 .heads = config_.size("num_attention_heads", 24),
                 .inner_width = config_.size("intermediate_size", 6144),
                 .activate = activation(net_, config_, "hidden_act", "gelu"),
                 .epsilon = config_.real("layer_norm_eps", 1e-7)};
  int64_t width_ = config_.size("hidden_size", 1536);
  int64_t embedding_width_ = config_.size("embedding_size", width_);
  int64_t head_size_ = config_.size("attention_head_size", head_size_of(width_, layers_.heads));
  int64_t context_ = config_.size("max_position_embeddings", 512);
  bool matches_queries_ = lists(config_, "pos_att_type", "c2p");
  bool matches_keys_ = lists(config_, "pos_att_type", "p2c");
  double scale_ = 1 / std::sqrt(head_size_ * (1 + (matches_queries_ ? 1 : 0) + (matches_keys_ ? 1 : 0)));
  /// [batch, tokens, 1], with 0 for padding.
  Value* keeps_ = nullptr;
  /// Null without relative attention.
  Value* distance_table_ = nullptr;
  Value* rows_by_query_ = nullptr;
  Value* rows_by_key_ = nullptr;
};

}  // namespace

Architectures deberta_family() {
  return {{"deberta-v2", [](Network& net) { Deberta(net).build(); }, {"deberta."}}};
}

}  // namespace netgraft::huggingface
