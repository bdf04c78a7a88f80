// Replaces the blocks of a transformer with the fused operators of some runtime.
#pragma once

#include "builder/builder.hpp"
#include "ir/model.hpp"
#include "passes/transformer/attention_operands.hpp"
#include "passes/transformer/blocks.hpp"

namespace netgraft {

/// As --skip-passes takes it.
inline constexpr const char* kFuseTransformer = "fuse-transformer";

/// Each method emits the block, and returns its result.
class FusedOperators {
 public:
  virtual ~FusedOperators() = default;

  /// As [batch, heads, tokens, size], with `kept_rows` applied.
  virtual Value* attention(Builder& b, const AttentionOperands& operands) = 0;
  /// The scale is never null.
  virtual Value* rms_norm(Builder& b, const RmsNorm& norm) = 0;
  /// The tables are [batch, tokens, size / 2].
  virtual Value* rotation(Builder& b, const Rotation& rotation) = 0;
};

struct FusionCounts {
  size_t attentions = 0;
  /// -v says why.
  size_t unfused_attentions = 0;
  size_t others = 0;
};

/// Takes an inferred model of opset 13 or later. Simplifying it afterwards removes the moves around the new nodes.
FusionCounts fuse_transformer_blocks(Model& model, FusedOperators& operators);
/// With Attention, RMSNormalization and RotaryEmbedding, if the model's opset has them.
FusionCounts fuse_standard_blocks(Model& model);

}  // namespace netgraft
