// What a source framework provides. src/pipeline/load.cpp lists the frontends.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/model.hpp"
#include "support/file_range.hpp"

namespace netgraft {

class OperatorTable;

struct ReadRequest {
  Path path;
  /// For formats that keep weights in a file of their own. Empty asks for the usual place.
  Path weights;
  std::optional<std::string> tag;
  std::optional<std::string> signature;
  /// The tensors that will become the outputs, if the user chose any, and the others that the user named. The caller
  /// does the cutting: a reader that skips what the model's own outputs don't need has only to deliver these too.
  Strings outputs;
  Strings also_named;
  bool random_weights = false;
};

struct Frontend {
  /// As --from takes it.
  std::string_view name;
  /// Judges by content. The path exists, and may be a folder.
  bool (*recognizes)(const Path& path);
  /// An acyclic graph of source operators with typed inputs, and weights as constants. Values carry the source's
  /// names, and whatever type the file states for them: that is used only if one becomes an input.
  Model (*read)(const ReadRequest& request);
  const OperatorTable& (*operators)();
};

}  // namespace netgraft
