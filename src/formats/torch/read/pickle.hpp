// Reads a pickle as plain data. Nothing that it names is ever called.
#pragma once

#include "formats/torch/read/storage.hpp"

namespace netgraft::torch {

struct Unpickled {
  Datum root;
  /// In bytes.
  uint64_t size = 0;
  /// Each object with the state that the pickle gives it, inner ones first. Its class decides what that means.
  std::vector<std::pair<Datum, Datum>> states;
};

/// Reads the entry `name`.pkl, whose storages are in the folder `name`. A call of a function that doesn't rebuild a
/// tensor or a container gives an object of that name, with the arguments as its items.
Unpickled unpickle(Storages& storages, const std::string& name);

}  // namespace netgraft::torch
