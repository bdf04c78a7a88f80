// The Paddle operators that netgraft writes, and how each is spelled in a ProgramDesc, in PIR and in Python.
//
// Besides these there are "if", with a condition and two regions, and "while". That takes a condition and its state,
// and its region takes the state and yields both again. A region computes every value that it yields.
#pragma once

#include <variant>

#include "ir/graph.hpp"

namespace netgraft::paddle {

inline constexpr std::string_view kDomain = "paddle";

enum class ParameterType : uint8_t {
  Bool,
  Int32,
  Int64,
  Float,
  Double,
  Text,
  ElementType,
  Place,
  IntArray,
  Floats,
  Int32s,
  Int64s,
  Block
};

struct Primitive {
  struct Operand {
    enum class Form : uint8_t {
      Tensor,
      List,
      Sizes,      ///< An integer vector, which a ProgramDesc has as `attribute` if it is constant.
      Attribute,  ///< The node's `attribute`, which only PIR takes as an operand.
      Omitted,
      Scratch,  ///< A tensor that PIR wants and nothing reads.
    };
    /// In a ProgramDesc. The operands stand in PIR's order.
    std::string_view slot;
    Form form = Form::Tensor;
    std::string_view attribute;
    /// For a list. 0 means all the rest.
    size_t count = 1;
  };
  struct Result {
    std::string_view slot;
    /// Whether it holds all the remaining outputs of the node.
    bool is_list = false;
    /// The node has no output for it.
    bool is_scratch = false;
    bool is_in_pir = true;
  };
  struct Parameter {
    /// An empty list.
    struct NoItems {};

    std::string_view name;
    ParameterType type;
    std::variant<std::monostate, bool, int, double, std::string_view, NoItems> fallback;
    /// These two are for a ProgramDesc.
    std::string_view old_name = name;
    ParameterType old_type = type;
    bool is_in_pir = true;
    bool is_in_program_desc = true;

    AttributeValue value_in(const Node& node) const;
  };

  std::string_view name;
  std::string_view old_name;
  std::vector<Operand> operands;
  std::vector<Result> results;
  std::vector<Parameter> parameters;
  /// {0} is an operand, and {name} an attribute.
  std::string_view python;

  /// The node's inputs for each operand, and its outputs for each result.
  std::vector<Values> operands_of(const Node& node) const;
  std::vector<Values> results_of(const Node& node) const;
  const Parameter& parameter(std::string_view wanted) const;
};

const Primitive& primitive_of(const Node& node);

/// Whether a constant is written as a number in the program, and not as a parameter.
bool is_literal(const Value* value);
/// The constants that are parameters, in all regions, sorted by name.
Values parameters_of(Graph& graph);
/// -1 where a size isn't known.
Ints stated_sizes(const Value* value);

}  // namespace netgraft::paddle
