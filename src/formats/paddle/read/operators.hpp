// The table that ties an operator's old and new names to one translator.
#pragma once

#include <span>
#include <string_view>

#include "frontend/context.hpp"

namespace netgraft::paddle {

inline constexpr std::string_view kPirPrefix = "pd_op.";

/// Every list here is separated by spaces.
struct Operator {
  /// Its names in Paddle 3's PIR, without kPirPrefix, and in a ProgramDesc. Either list may be empty.
  std::string_view pir_names;
  std::string_view old_names;
  Outputs (*translate)(Context&);
  /// The slots of the ProgramDesc operator that hold the operands, in PIR's order. In "A|B" the first that is filled
  /// wins. The name of an attribute stands for the variables that it may name, "&A" for the output slot A as it was
  /// before, and "-" for an operand that only PIR has.
  std::string_view inputs = "X";
  /// Likewise for the results. Side outputs, such as XShape, are left out.
  std::string_view outputs = "Out";
};

/// Takes a node's operator: "pd_op.add" or "elementwise_add". Null if there is no translator.
const Operator* find_operator(std::string_view op);

/// Attributes that say where in the Python source an operator came from, and the like. Readers drop them.
bool is_bookkeeping(std::string_view attribute);

}  // namespace netgraft::paddle
