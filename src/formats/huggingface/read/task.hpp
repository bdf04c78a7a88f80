// What a model is for, by optimum's names.
#pragma once

#include <optional>

#include "formats/huggingface/read/config.hpp"

namespace netgraft::huggingface {

enum class Task : uint8_t {
  Features,
  /// With the pooling of sentence-transformers.
  Sentences,
  MaskedWords,
  Sequences,
  Tokens,
  Questions,
  Generation,
  TextToText,
  Speech,
  Images,
  ImagesAndTexts,
};

struct Goal {
  Task task;
  bool has_cache = false;

  std::string name() const;
  bool operator==(const Goal&) const = default;
};

Strings task_names();
/// Throws UsageError for an unknown name.
Goal goal_named(const std::string& name);
/// By the class that saved the model. Throws if that doesn't tell.
Goal goal_of(const Config& config);

}  // namespace netgraft::huggingface
