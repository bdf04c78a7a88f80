// Libraries of ONNX functions that translate operators.
// Users store them, so the rules in docs/operator-libraries.md hold for good.
#pragma once

#include <span>
#include <vector>

#include "ir/model.hpp"
#include "platform/file_range.hpp"

namespace netgraft {

class OperatorTable;

/// What a function means if it states no opset. This doesn't follow kLoweringOpset: stored libraries rely on it.
inline constexpr int kImpliedOpset = 23;

/// Whether it is no operator of ONNX's own.
bool is_plugin(const Node& node);
void check_definition(const Function& function);
/// Throws unless the function declares every attribute of the node that matters. `table` is null for an ONNX input.
void check_attributes(const Function& function, const Node& node, const OperatorTable* table);

class OperatorLibraries {
 public:
  struct Definition {
    Function function;
    Path file;
    bool used = false;
  };

  /// Later files outrank earlier ones.
  explicit OperatorLibraries(std::span<const Path> files);

  bool empty() const { return definitions_.empty(); }
  /// Null if there is none.
  const Definition* definition_for(const Node& node) const;
  /// There must be one.
  const Definition& use(const Node& node);
  /// An inferred model of what `function` does for this node, with the libraries' helpers inlined.
  Model instantiate(const Function& function, const Node& node, const Values& inputs);
  /// Logs which functions were used.
  void report() const;

 private:
  void load(const Path& file);
  Definition* helper_for(const Node& call);
  void expand_helpers(Model& instance);

  std::vector<Definition> definitions_;
};

}  // namespace netgraft
