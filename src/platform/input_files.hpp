// Tells the OutputTransaction what is read. FileRange::open() does that by itself.
#pragma once

#include "platform/file_range.hpp"

namespace netgraft {

struct InputFile {
  enum class Kind : uint8_t {
    Other,
    /// The value of a flag.
    Option,
    OnnxModel,
    OnnxWeights,
  };

  Path path;
  Kind kind = Kind::Other;
  /// For weights, the model with which they may be replaced. Empty if they are needed even then.
  Path model;

  bool operator==(const InputFile&) const = default;
};

void note_input(const InputFile& input);
/// The files of a SavedModel, a checkpoint or a Paddle model, even those that only the framework reads.
void note_model_folder(const Path& folder);

/// While it lives, what this thread opens is only looked at, and doesn't become an input.
class Peeking {
 public:
  Peeking();
  Peeking(const Peeking&) = delete;
  Peeking& operator=(const Peeking&) = delete;
  ~Peeking();
};

}  // namespace netgraft
