// What the user says about operators: the functions or code that translate them, or that they are to be kept.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "builder/builder.hpp"
#include "frontend/libraries.hpp"
#include "frontend/user_translator.hpp"
#include "ir/model.hpp"
#include "platform/file_range.hpp"

namespace netgraft {

class UserOperators {
 public:
  /// Moves an inferred model to another opset. That pass is built on this folder, so the caller supplies it.
  using OpsetMover = void (*)(Model& model, int opset);

  /// Later libraries outrank earlier ones.
  UserOperators(std::span<const Path> libraries, OpsetMover move_to_opset,
                std::vector<UserTranslator> translators = {});

  bool keep_unsupported = false;

  bool defines(const Node& node) const {
    return translator_for(node) != nullptr || libraries_.definition_for(node) != nullptr;
  }
  /// Emits what the user defines for `node`. `table` is null for an ONNX input.
  Values translate(const Node& node, const Values& inputs, Builder& b, const OperatorTable* table);
  /// Emits the body of a function that stands for `node`.
  Values expand(const Function& function, const Node& node, const Values& inputs, Builder& b);
  /// Emits `node` as it is, by default under its own name in its framework's domain.
  Values keep(const Node& node, const Values& inputs, Builder& b) {
    return keep(node, inputs, b, node.domain, node.op);
  }
  Values keep(const Node& node, const Values& inputs, Builder& b, const std::string& domain, const std::string& op);
  /// What to add to the error of a translator that had these inputs. Usually nothing.
  std::string advice_on(const Values& inputs) const;
  void import_domains(Model& model) const;
  /// Logs which functions were used and which operators kept.
  void report() const;

  /// Translates the operators of an inferred ONNX model that are neither standard nor its own functions.
  void apply_to(Model& model);

 private:
  const UserTranslator* translator_for(const Node& node) const;
  Values emit(const Function& function, const Node& node, const Values& inputs, Builder& b);

  OperatorLibraries libraries_;
  OpsetMover move_to_opset_;
  std::vector<UserTranslator> translators_;
  std::set<std::string> translated_;
  Opsets imports_;
  std::set<std::string> kept_;
  /// The kept operators whose result types the source doesn't state.
  std::set<std::string> guessed_;
};

}  // namespace netgraft
