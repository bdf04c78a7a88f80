// The kinds of model that netgraft builds itself.
#pragma once

#include "formats/huggingface/read/network.hpp"

namespace netgraft::huggingface {

struct Architecture {
  /// As config.json has it.
  std::string_view model_type;
  /// Makes the inputs, the nodes and the outputs for the network's goal.
  void (*build)(Network& net);
  /// What the names of its weights may start with.
  Strings prefixes;
};
using Architectures = std::vector<Architecture>;

/// Null if there is none.
const Architecture* find_architecture(std::string_view model_type);
/// Sorted.
Strings architecture_names();

/// One for each file of models/.
Architectures bart_family();
Architectures bert_family();
Architectures clip_family();
Architectures deberta_family();
Architectures gpt2_family();
Architectures llama_family();
Architectures modernbert_family();
Architectures t5_family();
Architectures vit_family();

}  // namespace netgraft::huggingface
