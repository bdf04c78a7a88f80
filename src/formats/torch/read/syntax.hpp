// The Python that TorchScript prints, as a tree. It has no operators: those are calls such as torch.add(a, b).
#pragma once

#include <map>
#include <optional>

#include "formats/torch/read/datum.hpp"

namespace netgraft::torch::syntax {

struct Expression {
  enum class Form : uint8_t {
    Constant,
    Text,
    Local,      ///< The variable in `slot`.
    Name,       ///< Any other dotted name.
    Attribute,  ///< Of the only operand.
    Call,       ///< Of the first operand. The last ones are for `keywords`.
    Index,
    List,
    Tuple,
    Dict,  ///< Keys and values in turn.
  };
  Form form = Form::Constant;
  std::string text;
  std::vector<Expression> operands;
  Strings keywords;
  Datum constant;
  size_t slot = 0;
};

struct Statement {
  enum class Form : uint8_t { Assign, Evaluate, Return, If, While, For, With };
  Form form = Form::Evaluate;
  std::vector<Expression> targets;
  /// Whether the targets take the items of the value.
  bool unpacks = false;
  /// For For, the number of iterations.
  Expression value;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
};

struct Parameter {
  std::string name;
  Expression annotation;
  std::optional<Expression> fallback;
};

struct Function {
  /// They have the first slots.
  std::vector<Parameter> parameters;
  std::vector<Statement> body;
  size_t slot_count = 0;
};

struct Class {
  std::string base;
  std::map<std::string, Function, std::less<>> methods;
  /// Attributes whose value is in the code: Final ones, and the members of an enum.
  std::map<std::string, Expression, std::less<>> constants;
  /// The typed attributes, in order.
  std::vector<Parameter> fields;
};

struct File {
  std::map<std::string, Class, std::less<>> classes;
  std::map<std::string, Function, std::less<>> functions;
};

/// These throw an Error that names the line.
File parse_file(std::string_view source);
Expression parse_expression(std::string_view source);

}  // namespace netgraft::torch::syntax
