// BART, Marian and Whisper, which have the same layers.
#include <cmath>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/encoder_decoder.hpp"
#include "formats/huggingface/read/heads.hpp"
#include "formats/huggingface/read/layers.hpp"
#include "platform/error.hpp"

namespace netgraft::huggingface {
namespace {
namespace bart {

constexpr double kEpsilon = 1e-5;

struct Defaults {
  int64_t layers = 12;
  int64_t heads = 16;
  int64_t inner_width = 4096;
};

/// `side` is "encoder" or "decoder".
Layers layers_of(Network& net, const std::string& side, const Defaults& defaults = {}) {
  const Config& config = net.config;
  config.expect("is_decoder", false);
  // Left from a time when one class served all these models. The weights tell the same.
  config.ignore({"num_hidden_layers", "normalize_embedding", "static_position_embeddings", "extra_pos_embeddings"});
  return {.name = side + ".layers",
          .attention = projections_in("self_attn", "self_attn_layer_norm"),
          .feed_forward = {"fc1", "fc2", "final_layer_norm"},
          .count = count_in(config, side + "_layers", defaults.layers),
          .heads = config.size(side + "_attention_heads", defaults.heads),
          .inner_width = config.size(side + "_ffn_dim", defaults.inner_width),
          .activate = activation(net, config, "activation_function", "gelu"),
          .epsilon = kEpsilon};
}

Value* decode(Network& net, const Layers& layers, Value* x, Decoding& step) {
  Value* bias = mask_bias(net.b, {.distances = step.distances(net.b), .most_distance = 0});
  Value* encoder_bias = mask_bias(net.b, {.mask = step.encoder_mask});
  const AttentionNames cross = projections_in("encoder_attn", "encoder_attn_layer_norm");
  for (int64_t index = 0; index < layers.count; ++index) {
    const Layer layer(net, layers, index);
    x = layer.self_attention(x, bias, &step.own);
    const KeysAndValues memory = step.encoder_memory([&](Value* encoded) { return layer.memory_of(encoded, cross); });
    x = layer.residual(x, cross.norm, [&](Value* y) { return layer.attend_to(y, memory, cross, encoder_bias); });
    x = layer.feed_forward(x);
  }
  return x;
}

/// BART, or Marian with its fixed positions and no norm after them.
class TextModel {
 public:
  TextModel(Network& net, bool is_marian) : net_(net), config_(net.config), b_(net.b), is_marian_(is_marian) {}

  void build() {
    const bool shares_words = !is_marian_ || config_.flag("share_encoder_decoder_embeddings", true);
    const int64_t own_vocabulary = is_marian_ ? config_.size("decoder_vocab_size", vocabulary_) : vocabulary_;
    if (!shares_words) decoder_vocabulary_ = own_vocabulary;
    // Twice, so that whichever of the three is there reaches the others.
    for (const char* side : {"encoder", "decoder", "encoder"}) {
      if (shares_words) net_.weights.tie(fmt::format("{}.embed_tokens.weight", side), "shared.weight");
    }
    net_.weights.excuse({"shared.weight"});
    const WordScores scores{"lm_head", "decoder.embed_tokens", decoder_vocabulary_, true};
    scores.tie(net_);
    if (!is_marian_ && (net_.goal.task == Task::Sequences || net_.goal.task == Task::Questions))
      return build_classifier();

    const auto encode_inputs = [&] {
      const auto [ids, mask] = text_encoder_inputs(net_);
      return encode_text(ids, mask);
    };
    const auto word_scores = [&](Value* x) {
      Value* logits = scores(net_, x);
      // It is 0 where it is missing.
      if (!net_.weights.has("final_logits_bias")) return logits;
      return b_.add(logits, b_.squeeze(net_.weight("final_logits_bias", {1, decoder_vocabulary_}), {0}));
    };
    build_part(net_, {.layers = decoder_.count,
                      .heads = decoder_.heads,
                      .head_size = head_size_of(width_, decoder_.heads),
                      .width = width_,
                      .encode = encode_inputs,
                      .decode = [&](Decoding& step) { return decode_text(step); },
                      .word_scores = word_scores});
  }

 private:
  /// The sines, and then the cosines.
  Value* fixed_positions() {
    constexpr int64_t kLargestTable = 1 << 26;
    require(context_ * width_ <= kLargestTable, "a table of {} positions is beyond the limit", context_);
    const int64_t sines = (width_ + 1) / 2;
    Reals values;
    for (int64_t place = 0; place < context_; ++place) {
      for (int64_t i = 0; i < width_; ++i) {
        const double exponent = static_cast<double>(2 * (i < sines ? i : i - sines)) / static_cast<double>(width_);
        const double angle = static_cast<double>(place) / std::pow(10000, exponent);
        values.push_back(i < sines ? std::sin(angle) : std::cos(angle));
      }
    }
    return b_.constant(Tensor::of_reals(DType::Float32, {context_, width_}, values));
  }

  Value* embed(const std::string& side, Value* ids, Value* places, int64_t vocabulary) {
    Value* x = net_.embedding(ids, side + ".embed_tokens", vocabulary, width_);
    if (config_.flag("scale_embedding", false)) x = times(b_, x, std::sqrt(width_));
    const std::string table = side + ".embed_positions";
    if (is_marian_ && !net_.weights.has(table + ".weight")) return b_.add(x, b_.gather(fixed_positions(), places));
    if (is_marian_) return b_.add(x, net_.embedding(places, table, context_, width_));
    constexpr int64_t kFirstRow = 2;
    x = b_.add(x, net_.embedding(b_.add(places, b_.integer(kFirstRow)), table, context_ + kFirstRow, width_));
    return net_.layer_norm(x, side + ".layernorm_embedding", kEpsilon);
  }

  Value* encode_text(Value* ids, Value* mask) {
    Value* x = embed("encoder", ids, positions(b_, size_of(b_, ids, 1)), vocabulary_);
    return encode(net_, encoder_, x, mask_bias(b_, {.mask = mask}));
  }

  Value* decode_text(Decoding& step) {
    return decode(net_, decoder_, embed("decoder", step.ids, step.places(b_), decoder_vocabulary_), step);
  }

  /// The decoder reads the same text, one place later.
  void build_classifier() {
    Value* ids = net_.token_input("input_ids");
    Value* mask = net_.token_input("attention_mask");
    Value* start = b_.integer(config_.integer("decoder_start_token_id", 2));
    Value* shifted = reshape_to(b_, b_.slice(b_.pad(ids, {0, 1, 0, 0}, "constant", start), 1, 0, -1), b_.shape_of(ids));
    Decoding step{.ids = shifted, .encoded = encode_text(ids, mask), .encoder_mask = mask};
    const auto by_last_end = [&](Value* x) {
      Value* ends = b_.op("Equal", {ids, b_.integer(config_.integer("eos_token_id", 2))});
      Value* pooled = net_.linear(tokens_at(b_, x, last_true(b_, ends)), "classification_head.dense", width_);
      return net_.linear(b_.op("Tanh", {pooled}), "classification_head.out_proj", label_count(config_, 3));
    };
    finish_encoder(net_, decode_text(step), {.sequences = by_last_end});
  }

  Network& net_;
  const Config& config_;
  Builder& b_;
  bool is_marian_;
  Layers encoder_ = layers_of(net_, "encoder");
  Layers decoder_ = layers_of(net_, "decoder");
  int64_t width_ = config_.size("d_model", 1024);
  int64_t context_ = config_.size("max_position_embeddings", 1024);
  int64_t vocabulary_ = config_.size("vocab_size", is_marian_ ? 58101 : 50265);
  int64_t decoder_vocabulary_ = vocabulary_;
};

void build_whisper(Network& net) {
  Builder& b = net.b;
  const Config& config = net.config;
  const auto layers_for = [&](const std::string& side) {
    Layers layers = layers_of(net, side, {.layers = 4, .heads = 6, .inner_width = 1536});
    layers.normalizes_first = true;
    layers.key_bias = Bias::No;
    return layers;
  };
  const Layers encoder = layers_for("encoder");
  const Layers decoder = layers_for("decoder");
  const int64_t width = config.size("d_model", 384);
  const int64_t bands = config.size("num_mel_bins", 80);
  const int64_t frames = config.size("max_source_positions", 1500);
  const int64_t context = config.size("max_target_positions", 448);
  // Its code works that factor out, and never applies it.
  config.ignore({"scale_embedding"});
  const WordScores scores{"proj_out", "decoder.embed_tokens", config.size("vocab_size", 51865), true};
  scores.tie(net);

  const auto encode_sound = [&] {
    Value* x = net.input("input_features", DType::Float32, {batch_size(), bands, 2 * frames});
    x = b.op("Gelu", {net.convolution(x, "encoder.conv1", width, {3}, {{"pads", Ints{1, 1}}})});
    x = b.op("Gelu", {net.convolution(x, "encoder.conv2", width, {3}, {{"pads", Ints{1, 1}}, {"strides", Ints{2}}})});
    x = b.add(b.channels_last(x), net.weight("encoder.embed_positions.weight", {frames, width}));
    return net.layer_norm(encode(net, encoder, x, nullptr), "encoder.layer_norm", kEpsilon);
  };
  const auto decode_words = [&](Decoding& step) {
    Value* x = b.op("Add", {net.embedding(step.ids, scores.table, scores.vocabulary, width),
                            net.embedding(step.places(b), "decoder.embed_positions", context, width)});
    return net.layer_norm(decode(net, decoder, x, step), "decoder.layer_norm", kEpsilon);
  };
  build_part(net, {.layers = decoder.count,
                   .heads = decoder.heads,
                   .head_size = head_size_of(width, decoder.heads),
                   .width = width,
                   .task = Task::Speech,
                   .encode = encode_sound,
                   .decode = decode_words,
                   .word_scores = [&](Value* x) { return scores(net, x); }});
}

}  // namespace bart
}  // namespace

Architectures bart_family() {
  return {
      {"bart", [](Network& net) { bart::TextModel(net, false).build(); }, {"model."}},
      {"marian", [](Network& net) { bart::TextModel(net, true).build(); }, {"model."}},
      {"whisper", bart::build_whisper, {"model."}},
  };
}

}  // namespace netgraft::huggingface
