// Complex numbers, for which ONNX has types but no arithmetic.
#pragma once

#include <string_view>

#include "builder/builder.hpp"

namespace netgraft {

/// Two real tensors of one shape.
struct ComplexParts {
  Value* real;
  Value* imaginary;
};

bool is_complex(DType dtype);

Value* squared_size(Builder& b, const ComplexParts& z);
/// The absolute value, also where its square would overflow or underflow.
Value* magnitude_of(Builder& b, const ComplexParts& z);
ComplexParts from_polar(Builder& b, Value* radius, Value* angle);
/// `op` is Mul, Div or MatMul.
ComplexParts complex_product(Builder& b, std::string_view op, const ComplexParts& x, ComplexParts y);

/// Between parts and a value of a complex type, which any translator can then treat as it would a real one.
/// Both leave provisional nodes for split_complex_values().
Value* complex_of(Builder& b, const ComplexParts& parts);
ComplexParts complex_parts(Builder& b, Value* z);
/// A cast from or to a complex type. A real result takes the real part.
Value* complex_cast(Builder& b, Value* x, DType dtype);

/// If the graph has such provisional nodes, rewrites all that it does with complex values in terms of their parts.
/// Throws, naming the node, where there is no rule for that.
void split_complex_values(Graph& graph);

}  // namespace netgraft
