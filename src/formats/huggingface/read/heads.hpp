// The inputs and outputs that the tasks have, for encoders and for decoders.
#pragma once

#include "formats/huggingface/read/blocks.hpp"

namespace netgraft::huggingface {

/// The layer that gives a score for each word. If the config ties it to the table of words, it takes that.
struct WordScores {
  std::string name;
  std::string table;
  int64_t vocabulary;
  bool is_usually_tied;
  Bias bias = Bias::No;

  /// It comes before the table is first used.
  void tie(Network& net) const;
  Value* operator()(Network& net, Value* x) const { return net.linear(x, name, vocabulary, bias); }
};

/// Each takes the last hidden state, and gives logits. Those that are left out have the usual layer, or no task.
struct TaskHeads {
  Step masked_words;
  Step sequences;
  Step tokens;
  Step questions;
};
/// Adds the outputs of the network's task.
void finish_encoder(Network& net, Value* hidden, const TaskHeads& heads);

struct DecoderInputs {
  Value* ids;
  /// [batch or 1, tokens]
  Value* places;
  Cache cache;
  /// It is causal.
  Visibility visibility;
};
DecoderInputs decoder_inputs(Network& net, const DecoderSizes& sizes);
/// `word_scores` serves generation, and `token_head` names the layer that classifies tokens.
void finish_decoder(Network& net, Value* hidden, const DecoderInputs& inputs, const Step& word_scores,
                    const std::string& token_head);

}  // namespace netgraft::huggingface
