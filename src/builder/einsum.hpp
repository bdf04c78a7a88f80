#pragma once

#include <string_view>

#include "builder/builder.hpp"

namespace netgraft {

/// Einstein summation. A plain contraction of one or two operands becomes MatMul with transposes and reshapes, which
/// every opset has and runtimes are faster at. The rest becomes Einsum. The result must be stated, because even Keras's
/// own backends differ in the order of an implied one.
Value* einsum(Builder& b, std::string_view text, const Values& operands);

}  // namespace netgraft
