// ONNX's operators as a whole, and the function bodies that define some of them.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// Every operator that the standard domain has had, sorted.
Strings standard_operators();
/// The newest opset that the ONNX library defines, which may be beyond those that netgraft writes.
int newest_defined_opset();

/// The body that defines a standard node at `opset`, with the defaults of its attributes. It states its own opset.
/// Throws if there is none, or it can't be built for these operands.
Function defining_function(const Node& node, int opset);

}  // namespace netgraft
