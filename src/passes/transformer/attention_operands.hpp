// Brings an attention that was found into the one form which fused operators take.
#pragma once

#include "builder/builder.hpp"
#include "passes/transformer/attention.hpp"

namespace netgraft {

/// A tensor with the axes batch, heads, tokens and head size, in any order.
struct Heads {
  Value* value;
  /// Where each of the four lies.
  Ints axes{0, 1, 2, 3};

  Dim dim(int64_t role) const { return value->dim(axes[role]); }
  /// [batch, heads, tokens, size]
  Value* by_heads(Builder& b) const { return b.transpose(value, axes); }
  /// [batch, tokens, heads, size]
  Value* by_tokens(Builder& b) const { return b.transpose(value, permuted(axes, {0, 2, 1, 3})); }
  bool lies_by_tokens() const { return axes == Ints{0, 2, 1, 3}; }
};

/// The numbers and the sizes of heads are constants, and all have the same batch.
struct AttentionOperands {
  Heads queries;
  /// Several heads of queries in a row may share one of these.
  Heads keys;
  Heads values;
  double scale = 1;
  /// [batch or 1, heads or 1, queries, keys]. It is never -inf in all of a row that is zeroed. It may be null.
  Value* bias = nullptr;
  /// [batch or 1, heads or 1, queries or 1, 1]: what the result must be multiplied by, 0 or 1. It may be null.
  Value* kept_rows = nullptr;
};

/// `b` stands before the mixture.
std::expected<AttentionOperands, std::string> attention_operands(Builder& b, const SpelledAttention& attention);
/// Gives a result of [batch, heads, tokens, size] the shape of the mixture.
Value* in_shape_of_mixture(Builder& b, Value* result, const SpelledAttention& attention);

}  // namespace netgraft
