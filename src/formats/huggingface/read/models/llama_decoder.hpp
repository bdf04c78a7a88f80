// The decoder that Llama and its relatives share, and all in which they differ.
#pragma once

#include "formats/huggingface/read/experts.hpp"
#include "formats/huggingface/read/rotary.hpp"

namespace netgraft::huggingface {

/// What the keys that all relatives have default to in one of them.
struct LlamaDefaults {
  int64_t vocabulary = 32000;
  int64_t width = 4096;
  int64_t inner_width;
  int64_t layers = 32;
  int64_t heads = 32;
  /// By default as many as the heads, and the width over the heads.
  std::optional<int64_t> groups;
  std::optional<int64_t> head_size;
  int64_t context;
  double epsilon = 1e-6;
  double rotary_base = 10000;
  bool is_tied = false;
  std::string_view activation_key = "hidden_act";
  std::string_view activation = "silu";
};

struct GatedNames {
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string down = "down_proj";
};

struct Experts {
  /// The module in a layer.
  std::string name;
  GatedNames names;
  int64_t count;
  int64_t chosen;
  int64_t inner_width;
  bool renormalizes;
};

struct LlamaLayer {
  bool slides = false;
  bool rotates = true;
  bool has_experts = false;
};

struct Llama {
  /// Reads the keys that all relatives have.
  Llama(Network& net, const LlamaDefaults& defaults);
  void build(Network& net) const;

  DecoderSizes sizes;
  int64_t inner_width;
  double epsilon;
  bool is_usually_tied;
  Step activate;
  RotarySettings rotary;
  std::vector<LlamaLayer> layers;

  /// It counts the token itself.
  std::optional<int64_t> window;
  /// For the layers that slide, if theirs is another.
  std::optional<RotarySettings> sliding_rotary;
  /// Then the window reaches half as far to each side.
  bool sees_both_sides = false;
  Bias projection_bias = Bias::No;
  Bias output_bias = Bias::No;
  Bias feed_forward_bias = Bias::No;
  /// qkv_proj and gate_up_proj.
  bool joins_projections = false;
  bool normalizes_heads = false;
  /// Gemma's: a norm after each block too, weights that are 1 less, and embeddings times the root of the width.
  bool is_gemma = false;
  Scoring scoring;
  std::optional<double> logit_cap;
  std::optional<Experts> experts;
};

}  // namespace netgraft::huggingface
