// The driver that turns a graph of source operators into one of ONNX operators.
#pragma once

#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/context.hpp"
#include "ir/model.hpp"
#include "platform/error.hpp"

namespace netgraft {

class Progress;
class UserOperators;

/// A reader's notes on a node: the translator to use in place of the one that is named like the operator, or why there
/// is none for this very node. Either way the user's own translators, and --keep-unsupported, go by the operator.
inline constexpr const char* kTranslatorAttribute = "_translator";
inline constexpr const char* kObstacleAttribute = "_obstacle";

/// A framework's operators.
class OperatorTable {
 public:
  /// `is_inert` says which attributes no translator needs to read, such as those that only restate operand types.
  OperatorTable(std::initializer_list<std::span<const Translator>> families, bool (*is_inert)(std::string_view));

  const Translator* find(std::string_view op) const;
  const Translator* translator_for(const Node& node) const;
  bool is_inert(std::string_view attribute) const {
    return attribute == kTranslatorAttribute || attribute == kObstacleAttribute || is_inert_(attribute);
  }
  /// Sorted.
  Strings names() const;

 private:
  std::map<std::string_view, const Translator*> translators_;
  bool (*is_inert_)(std::string_view);
};

struct UnsupportedOperator {
  std::string op;
  int count = 0;
  std::string example;   ///< The name of one such node.
  std::string skeleton;  ///< A function for an operator library, with its body left to fill in.
  std::string obstacle;  ///< What is in the way at the example, if other nodes of the operator could be translated.
};

class UnsupportedOperators : public Error {
 public:
  UnsupportedOperators(const std::string& message, std::vector<UnsupportedOperator> list)
      : Error(message), operators(std::move(list)) {}
  std::vector<UnsupportedOperator> operators;
};

/// The operators of `source` that have no translator, commonest first.
std::vector<UnsupportedOperator> find_unsupported(const Graph& source, const OperatorTable& table,
                                                  const UserOperators* user = nullptr);

/// Throws UnsupportedOperators, with the list and what to do about it.
[[noreturn]] void refuse_unsupported(std::vector<UnsupportedOperator> operators);

/// Builds the ONNX graph at kLoweringOpset, with the same interface. `source` should hold no dead code.
/// Throws UnsupportedOperators before it starts, and otherwise an Error that names the node.
Model lower(const Graph& source, const OperatorTable& table, int target_opset, UserOperators* user = nullptr);

/// The state of one run of lower().
class Lowering {
 public:
  Lowering(const OperatorTable& table, int target_opset, Progress& progress, UserOperators* user = nullptr)
      : table_(table), target_opset_(target_opset), progress_(&progress), user_(user) {}
  /// For a translator that builds on another framework's operators.
  Lowering(const OperatorTable& table, int target_opset) : table_(table), target_opset_(target_opset) {}

  Values lower_body(const Graph& source, const Values& arguments, Builder& into);
  Value* lowered(const Value* source_value) const;

 private:
  void lower_node(const Node& node, Builder& into);
  Values translate(const Node& node, Context& context);
  Values translate_code(const Translator& translator, const Node& node, Context& context);

  const OperatorTable& table_;
  int target_opset_;
  Progress* progress_ = nullptr;
  UserOperators* user_ = nullptr;
  std::unordered_map<const Value*, Value*> lowered_;
};

}  // namespace netgraft
