// Guards speak of the module's arguments, as in L['batch']['ids'], and the graph of flat inputs.
#pragma once

#include "formats/torch/read/exported_graph.hpp"

namespace netgraft::torch {

class ArgumentPaths {
 public:
  explicit ArgumentPaths(const Json& graph_module);
  /// The name of the input that the path leads to. Empty if it leads to none.
  std::string input_at(std::span<const std::string> path) const;

 private:
  std::optional<size_t> leaf_at(std::span<const std::string> path) const;
  std::optional<size_t> leaf_below(const Json& tree, std::span<const std::string> path) const;
  Strings keys_of(const Json& tree) const;

  /// One for each leaf of the arguments, and empty for a constant.
  Strings inputs_;
  /// The pair of positional and keyword arguments. Null in a file that doesn't describe them.
  Json tree_;
  Strings argument_names_;
  Json named_tuples_;
};

}  // namespace netgraft::torch
