// What the architectures are made of. Tokens are [batch, tokens, width], and heads [batch, heads, tokens, size].
#pragma once

#include "formats/huggingface/read/network.hpp"

namespace netgraft::huggingface {

using Step = std::function<Value*(Value*)>;

/// The function that the key names. The network must outlive it.
Step activation(Network& net, const Config& config, std::string_view key, std::string_view usual);
Step activation_named(Network& net, std::string_view name);
/// limit * tanh(x / limit)
Value* soft_capped(Builder& b, Value* x, double limit);
/// The token at that place, as [batch, width].
Value* token_at(Builder& b, Value* tokens, int64_t place);
/// The same with a place for each row.
Value* tokens_at(Builder& b, Value* tokens, Value* places);
/// For each row of the bool [batch, tokens], the last place that is true, or 0.
Value* last_true(Builder& b, Value* marks);

/// `normalize` works on each head.
Value* into_heads(Builder& b, Value* x, int64_t head_size, const Step& normalize = {});
/// Throws unless the heads share the width evenly.
int64_t head_size_of(int64_t width, int64_t heads);

/// Key minus query, as [queries, keys]. The queries are the last of the keys. The counts are int64 scalars.
Value* distances(Builder& b, Value* query_count, Value* key_count);
/// Which keys each query sees. All of its members may be left out.
struct Visibility {
  /// [batch, keys], with 0 for padding.
  Value* mask = nullptr;
  Value* distances = nullptr;
  std::optional<int64_t> least_distance;
  std::optional<int64_t> most_distance;
};
/// What is added to the scores. Null if all is seen.
Value* mask_bias(Builder& b, const Visibility& visibility);
/// T5's learned bias for each head and distance, as [1, heads, queries, keys].
struct Buckets {
  int64_t count;
  int64_t most_distance;
  bool looks_ahead;
};
Value* bucket_bias(Network& net, const std::string& name, Value* distances, int64_t heads, const Buckets& buckets);

struct KeysAndValues {
  Value* keys;
  Value* values;
};

/// One entry for each layer.
struct Cache {
  /// Empty for a model that takes none.
  std::vector<KeysAndValues> past;
  std::vector<KeysAndValues> present;

  /// For the next layer: all that it attends to.
  KeysAndValues extended(Builder& b, KeysAndValues fresh);
  /// An int64 scalar.
  Value* past_count(Builder& b) const;
};
/// The inputs NAME.key and NAME.value.
KeysAndValues cache_inputs(Network& net, const std::string& name, int64_t heads, Dim length, int64_t head_size);

struct Scoring {
  /// It may be null.
  Value* bias = nullptr;
  /// By default 1 over the root of the head size.
  std::optional<double> scale;
  std::optional<double> cap;
};
/// Takes heads, of which several queries may share one key, and gives tokens.
Value* attention(Network& net, const std::string& name, Value* queries, KeysAndValues memory, const Scoring& scoring);

}  // namespace netgraft::huggingface
