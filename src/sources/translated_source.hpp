// A graph of a framework's own operators, each of which has a translator.
#pragma once

#include "frontend/frontend.hpp"
#include "frontend/lowering.hpp"

namespace netgraft {

struct Framework {
  const OperatorTable& (*operators)();
  /// Removes what can never run, once the graph is cut and pinned, so that it needn't be supported.
  void (*settle)(Graph& graph) = nullptr;
  /// Another way out when these operators are missing. It goes on from "Or", and may be empty.
  std::string_view (*advice)(const std::vector<UnsupportedOperator>& missing) = nullptr;
  /// These two are as in Resizing.
  bool is_specialised = true;
  bool runs_at_any_size = false;
  bool has_only_float32 = false;
  /// See Source::choose_storage().
  void (*choose_storage)(Model& model) = nullptr;
};

/// `model` is an acyclic graph with typed inputs, and weights as constants. Values carry the source's names, and
/// whatever type the file states for them: that is used only if one becomes an input.
std::unique_ptr<Source> translated_source(Model model, const ReadRequest& request, const Framework& framework);

}  // namespace netgraft
