// The way for architectures that netgraft doesn't build: transformers and torch.export, in the user's Python.
#pragma once

#include "formats/huggingface/read/network.hpp"
#include "frontend/frontend.hpp"

namespace netgraft::huggingface {

/// The model of a folder, or one part of it.
struct Built {
  Model model;
  std::string part;
  Strings parts;
  std::optional<DecoderSizes> decoder_sizes;
};

/// `part` may be empty, for the first.
Built exported_by_python(const Path& folder, const Goal& goal, const std::string& part, const Strings& pythons);

}  // namespace netgraft::huggingface
