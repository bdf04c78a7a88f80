// The files that an encoder-decoder becomes, as optimum has them.
#pragma once

#include "formats/huggingface/read/blocks.hpp"

namespace netgraft::huggingface {

/// What one call of a decoder works with.
struct Decoding {
  Value* ids;
  /// Null where the keys and values that follow from it are cached.
  Value* encoded;
  /// It may be null.
  Value* encoder_mask;
  Cache own;
  Cache of_encoder;

  /// For the next layer: the cached ones, or else what `project` makes of the encoder's result.
  KeysAndValues encoder_memory(const std::function<KeysAndValues(Value*)>& project);
  /// Of the ids, counted on from the cache.
  Value* places(Builder& b) const;
  Value* distances(Builder& b) const;
};

struct EncoderDecoder {
  /// Of the decoder.
  int64_t layers;
  int64_t heads;
  int64_t head_size;
  int64_t width;
  /// What the task that generates is.
  Task task = Task::TextToText;
  /// It makes its own inputs.
  std::function<Value*()> encode;
  std::function<Value*(Decoding&)> decode;
  Step word_scores;
};

/// Builds the part that the network asks for.
void build_part(Network& net, const EncoderDecoder& model);
/// input_ids and attention_mask.
std::pair<Value*, Value*> text_encoder_inputs(Network& net);

}  // namespace netgraft::huggingface
