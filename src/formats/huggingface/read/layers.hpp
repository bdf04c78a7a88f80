// The classic layer of a transformer, with layer normalisation, which most families differ from only in its names.
#pragma once

#include "formats/huggingface/read/blocks.hpp"

namespace netgraft::huggingface {

/// Modules within a layer.
struct AttentionNames {
  std::string query;
  std::string key;
  std::string value;
  std::string output;
  std::string norm;
};

struct FeedForwardNames {
  std::string up;
  std::string down;
  std::string norm;
};

/// BART's, which CLIP has too: MODULE.q_proj and so on.
AttentionNames projections_in(const std::string& module, const std::string& norm);

struct Layers {
  /// What the number of a layer follows, such as "encoder.layer".
  std::string name;
  AttentionNames attention;
  FeedForwardNames feed_forward;
  int64_t count;
  int64_t heads;
  int64_t inner_width;
  Step activate;
  double epsilon;
  /// Or else after each sum.
  bool normalizes_first = false;
  Bias projection_bias = Bias::Yes;
  Bias key_bias = Bias::Yes;
};

/// One of the layers. Each block adds its result to its input.
class Layer {
 public:
  Layer(Network& net, const Layers& layers, int64_t index);

  std::string module(const std::string& name) const { return prefix_ + name; }
  Value* residual(Value* x, const std::string& norm, const Step& block) const;
  Value* heads_of(Value* x, const std::string& name, Bias bias) const;
  KeysAndValues memory_of(Value* x, const AttentionNames& names) const;
  /// These two have no norm and no sum.
  Value* attend_to(Value* x, KeysAndValues memory, const AttentionNames& names, Value* bias) const;
  Value* expand_and_shrink(Value* x) const;
  /// `cache` and `bias` may be null.
  Value* self_attention(Value* x, Value* bias, Cache* cache = nullptr) const;
  Value* feed_forward(Value* x) const;

 private:
  Network& net_;
  const Layers& layers_;
  std::string prefix_;
};

/// All the layers, each with attention and then a feed-forward block.
Value* encode(Network& net, const Layers& layers, Value* x, Value* bias);

}  // namespace netgraft::huggingface
