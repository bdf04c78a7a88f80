// BERT, and the encoders that differ from it in little but names and heads.
#include "builder/indexing.hpp"
#include "formats/huggingface/read/architectures.hpp"
#include "formats/huggingface/read/heads.hpp"
#include "formats/huggingface/read/layers.hpp"

namespace netgraft::huggingface {
namespace {
namespace bert {

constexpr const char* kWords = "embeddings.word_embeddings";

struct Embeddings {
  int64_t vocabulary;
  int64_t width;
  /// 0 if there is no table for them.
  int64_t token_types = 0;
  /// Otherwise all tokens have type 0.
  bool takes_token_types = false;
  /// If there is one, positions skip it, and start after its id.
  std::optional<int64_t> padding_id;
};

struct Embedded {
  Value* tokens;
  Value* bias;
};

Embedded embed(Network& net, const Embeddings& sizes, double epsilon) {
  Builder& b = net.b;
  const Config& config = net.config;
  config.expect("is_decoder", false);
  config.expect_text("position_embedding_type", "absolute");
  config.ignore({"directionality", "n_ctx", "lstm_dropout_prob"});
  Value* ids = net.token_input("input_ids");
  Value* mask = net.token_input("attention_mask");
  Value* x = net.embedding(ids, kWords, sizes.vocabulary, sizes.width);
  if (sizes.token_types > 0) {
    Value* types = sizes.takes_token_types ? net.token_input("token_type_ids") : b.integer(0);
    x = b.add(x, net.embedding(types, "embeddings.token_type_embeddings", sizes.token_types, sizes.width));
  }
  Value* places = positions(b, size_of(b, ids, 1));
  if (sizes.padding_id) {
    Value* counts = b.cast(b.op("Not", {b.op("Equal", {ids, b.integer(*sizes.padding_id)})}), DType::Int64);
    places = b.add(b.mul(b.op("CumSum", {counts, b.integer(1)}), counts), b.integer(*sizes.padding_id));
  }
  x = b.add(x, net.embedding(places, "embeddings.position_embeddings", config.size("max_position_embeddings", 512),
                             sizes.width));
  return {net.layer_norm(x, "embeddings.LayerNorm", epsilon), mask_bias(b, {.mask = mask})};
}

Layers layers_in(Network& net, int64_t usual_heads = 12, int64_t usual_inner_width = 3072) {
  const Config& config = net.config;
  return {.name = "encoder.layer",
          .attention = {"attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
                        "attention.output.LayerNorm"},
          .feed_forward = {"intermediate.dense", "output.dense", "output.LayerNorm"},
          .count = count_in(config, "num_hidden_layers", 12),
          .heads = config.size("num_attention_heads", usual_heads),
          .inner_width = config.size("intermediate_size", usual_inner_width),
          .activate = activation(net, config, "hidden_act", "gelu"),
          .epsilon = config.real("layer_norm_eps", 1e-12)};
}

/// Some classes keep the bias of the words' scores beside that layer too.
WordScores tied_scores(Network& net, const std::string& name, int64_t vocabulary, const std::string& other_bias = "") {
  WordScores scores{name, kWords, vocabulary, true, Bias::Yes};
  scores.tie(net);
  if (!other_bias.empty()) net.weights.tie(name + ".bias", other_bias);
  return scores;
}

/// Two layers on the first token.
Step sequence_head(Network& net, const std::string& first, std::string_view function, const std::string& second) {
  return [&net, first, function, second](Value* x) {
    Value* pooled = activation_named(net, function)(net.linear(token_at(net.b, x, 0), first, width_of(x)));
    return net.linear(pooled, second, label_count(net.config));
  };
}

struct WordHead {
  std::string dense;
  Step activate;
  std::string norm;
  int64_t width;
  double epsilon;
};

Step word_head(Network& net, const WordHead& head, const WordScores& scores) {
  return [&net, head, scores](Value* x) {
    return scores(net, net.layer_norm(head.activate(net.linear(x, head.dense, head.width)), head.norm, head.epsilon));
  };
}

void build_bert(Network& net) {
  const Config& config = net.config;
  const Layers layers = layers_in(net);
  const Embeddings sizes{config.size("vocab_size", 30522), config.size("hidden_size", 768),
                         config.size("type_vocab_size", 2), true};
  config.ignore({"embedding_size"});
  const WordScores scores = tied_scores(net, "cls.predictions.decoder", sizes.vocabulary, "cls.predictions.bias");
  const auto [x, bias] = embed(net, sizes, layers.epsilon);
  const WordHead head{"cls.predictions.transform.dense", layers.activate, "cls.predictions.transform.LayerNorm",
                      sizes.width, layers.epsilon};
  finish_encoder(net, encode(net, layers, x, bias),
                 {word_head(net, head, scores), sequence_head(net, "pooler.dense", "tanh", "classifier")});
}

/// MPNet has them too.
TaskHeads roberta_heads(Network& net, const Embeddings& sizes, double epsilon) {
  const WordHead head{"lm_head.dense", activation_named(net, "gelu"), "lm_head.layer_norm", sizes.width, epsilon};
  return {word_head(net, head, tied_scores(net, "lm_head.decoder", sizes.vocabulary, "lm_head.bias")),
          sequence_head(net, "classifier.dense", "tanh", "classifier.out_proj")};
}

void build_roberta(Network& net, int64_t usual_vocabulary) {
  const Config& config = net.config;
  const Layers layers = layers_in(net);
  const Embeddings sizes{.vocabulary = config.size("vocab_size", usual_vocabulary),
                         .width = config.size("hidden_size", 768),
                         .token_types = config.size("type_vocab_size", 2),
                         .padding_id = config.integer("pad_token_id", 1)};
  const TaskHeads heads = roberta_heads(net, sizes, layers.epsilon);
  const auto [x, bias] = embed(net, sizes, layers.epsilon);
  finish_encoder(net, encode(net, layers, x, bias), heads);
}

void build_mpnet(Network& net) {
  const Config& config = net.config;
  Layers layers = layers_in(net);
  layers.attention = {"attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o",
                      "attention.LayerNorm"};
  // Its code has these numbers, whatever the config says.
  const Embeddings sizes{
      .vocabulary = config.size("vocab_size", 30527), .width = config.size("hidden_size", 768), .padding_id = 1};
  constexpr Buckets kBuckets{.count = 32, .most_distance = 128, .looks_ahead = true};
  if (config.size("relative_attention_num_buckets", kBuckets.count) != kBuckets.count)
    config.refuse("relative_attention_num_buckets", "MPNet uses 32 whatever it says");
  const TaskHeads heads = roberta_heads(net, sizes, layers.epsilon);
  const auto [x, padding] = embed(net, sizes, layers.epsilon);
  Value* count = size_of(net.b, x, 1);
  Value* bias =
      bucket_bias(net, "encoder.relative_attention_bias", distances(net.b, count, count), layers.heads, kBuckets);
  finish_encoder(net, encode(net, layers, x, net.b.add(bias, padding)), heads);
}

void build_electra(Network& net) {
  const Config& config = net.config;
  const Layers layers = layers_in(net, 4, 1024);
  const Embeddings sizes{config.size("vocab_size", 30522), config.size("embedding_size", 128),
                         config.size("type_vocab_size", 2), true};
  const WordScores scores = tied_scores(net, "generator_lm_head", sizes.vocabulary);
  auto [x, bias] = embed(net, sizes, layers.epsilon);
  const int64_t width = config.size("hidden_size", 256);
  if (width != sizes.width) x = net.linear(x, "embeddings_project", width);
  // The first files have it even then.
  if (width == sizes.width) net.weights.excuse({"embeddings_project.*"});
  const WordHead head{"generator_predictions.dense", activation_named(net, "gelu"), "generator_predictions.LayerNorm",
                      sizes.width, layers.epsilon};
  finish_encoder(net, encode(net, layers, x, bias),
                 {word_head(net, head, scores), sequence_head(net, "classifier.dense", "gelu", "classifier.out_proj")});
}

void build_distilbert(Network& net) {
  const Config& config = net.config;
  const Layers layers{
      .name = "transformer.layer",
      .attention = {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm"},
      .feed_forward = {"ffn.lin1", "ffn.lin2", "output_layer_norm"},
      .count = count_in(config, "num_hidden_layers", count_in(config, "n_layers", 6)),
      .heads = config.size("num_attention_heads", config.size("n_heads", 12)),
      .inner_width = config.size("hidden_dim", 3072),
      .activate = activation(net, config, "activation", "gelu"),
      .epsilon = 1e-12};
  // Such positions are stored like learned ones.
  config.ignore({"sinusoidal_pos_embds"});
  const Embeddings sizes{config.size("vocab_size", 30522), config.size("hidden_size", config.size("dim", 768))};
  const WordScores scores = tied_scores(net, "vocab_projector", sizes.vocabulary);
  const auto [x, bias] = embed(net, sizes, layers.epsilon);
  const WordHead head{"vocab_transform", layers.activate, "vocab_layer_norm", sizes.width, layers.epsilon};
  finish_encoder(net, encode(net, layers, x, bias),
                 {word_head(net, head, scores), sequence_head(net, "pre_classifier", "relu", "classifier")});
}

}  // namespace bert
}  // namespace

Architectures bert_family() {
  return {
      {"bert", bert::build_bert, {"bert."}},
      {"distilbert", bert::build_distilbert, {"distilbert."}},
      {"electra", bert::build_electra, {"electra."}},
      {"mpnet", bert::build_mpnet, {"mpnet."}},
      {"roberta", [](Network& net) { bert::build_roberta(net, 50265); }, {"roberta."}},
      {"xlm-roberta", [](Network& net) { bert::build_roberta(net, 30522); }, {"roberta."}},
  };
}

}  // namespace netgraft::huggingface
