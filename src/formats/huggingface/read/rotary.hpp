// Rotary position embeddings, with every kind of scaling.
#pragma once

#include "formats/huggingface/read/network.hpp"

namespace netgraft::huggingface {

struct RotarySettings {
  /// rope_parameters, or rope_scaling of transformers 4, or the part of those for one type of layer.
  Config parameters;
  /// These hold unless the parameters have their own.
  double base;
  double share = 1;
  int64_t head_size;
  int64_t context;
  /// It outranks the parameters' own.
  std::optional<int64_t> original_context;
  /// Phi-3's class. It can turn a part of a head, and knows longrope by older names too.
  bool is_phi = false;
};

/// For a model with one kind of rotation.
RotarySettings rotary_settings(const Config& config, double usual_base, int64_t head_size, int64_t context);

class Rotary {
 public:
  /// `places` is int64 of [batch or 1, tokens].
  Rotary(Network& net, const RotarySettings& settings, Value* places);
  Value* turn(Builder& b, Value* heads) const;

 private:
  Value* cosines_;
  Value* sines_;
};

}  // namespace netgraft::huggingface
