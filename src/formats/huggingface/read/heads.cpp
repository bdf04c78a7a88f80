#include "formats/huggingface/read/heads.hpp"

#include <fmt/format.h>

#include "builder/indexing.hpp"

namespace netgraft::huggingface {

void WordScores::tie(Network& net) const {
  if (net.config.flag("tie_word_embeddings", is_usually_tied)) net.weights.tie(name + ".weight", table + ".weight");
}

void finish_encoder(Network& net, Value* hidden, const TaskHeads& heads) {
  const Task task = net.goal.task;
  if (task == Task::Features || task == Task::Sentences) {
    net.output("last_hidden_state", hidden);
  } else if (task == Task::MaskedWords && heads.masked_words) {
    net.output("logits", heads.masked_words(hidden));
  } else if (task == Task::Sequences && heads.sequences) {
    net.output("logits", heads.sequences(hidden));
  } else if (task == Task::Tokens) {
    net.output("logits",
               heads.tokens ? heads.tokens(hidden) : net.linear(hidden, "classifier", label_count(net.config)));
  } else if (task == Task::Questions) {
    Value* logits = heads.questions ? heads.questions(hidden) : net.linear(hidden, "qa_outputs", 2);
    net.output("start_logits", net.b.gather(logits, net.b.integer(0), 2));
    net.output("end_logits", net.b.gather(logits, net.b.integer(1), 2));
  } else {
    net.refuse_task();
  }
}

DecoderInputs decoder_inputs(Network& net, const DecoderSizes& sizes) {
  Builder& b = net.b;
  net.config.expect("is_causal", true);
  const bool has_cache = net.goal.has_cache;
  DecoderInputs inputs{.ids = net.token_input("input_ids")};
  Value* mask =
      net.input("attention_mask", DType::Int64, {batch_size(), sequence_length() + (has_cache ? past_length() : 0)});
  Value* count = size_of(b, inputs.ids, 1);
  const bool takes_places = net.goal.task == Task::Generation;
  inputs.places = takes_places ? net.token_input("position_ids") : b.unsqueeze(positions(b, count), {0});
  for (int64_t layer = 0; has_cache && layer < sizes.layers; ++layer) {
    inputs.cache.past.push_back(
        cache_inputs(net, fmt::format("past_key_values.{}", layer), sizes.groups, past_length(), sizes.head_size));
  }
  inputs.visibility = {
      .mask = mask, .distances = distances(b, count, b.add(inputs.cache.past_count(b), count)), .most_distance = 0};
  if (has_cache) net.decoder_sizes = sizes;
  return inputs;
}

void finish_decoder(Network& net, Value* hidden, const DecoderInputs& inputs, const Step& word_scores,
                    const std::string& token_head) {
  Builder& b = net.b;
  const Config& config = net.config;
  const Bias token_bias = bias_if(config.flag("token_classification_bias", true));
  if (net.goal.task == Task::Generation) {
    net.output("logits", word_scores(hidden));
    for (size_t layer = 0; layer < inputs.cache.past.size(); ++layer) {
      net.output(fmt::format("present.{}.key", layer), inputs.cache.present[layer].keys);
      net.output(fmt::format("present.{}.value", layer), inputs.cache.present[layer].values);
    }
    return;
  }
  const auto by_last_token = [&](Value* x) {
    if (!config.has("pad_token_id")) return net.linear(token_at(b, x, -1), "score", label_count(config), Bias::No);
    Value* is_padding = b.op("Equal", {inputs.ids, b.integer(config.integer("pad_token_id", 0))});
    return net.linear(tokens_at(b, x, last_true(b, b.op("Not", {is_padding}))), "score", label_count(config), Bias::No);
  };
  finish_encoder(net, hidden, {.sequences = by_last_token, .tokens = [&](Value* x) {
                                 return net.linear(x, token_head, label_count(config), token_bias);
                               }});
}

}  // namespace netgraft::huggingface
