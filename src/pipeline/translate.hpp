// From a model as it was read and cut to an inferred ONNX one, with the input shapes that the user asked for.
#pragma once

#include "lowering/user_operators.hpp"
#include "pipeline/convert.hpp"
#include "surgery/shape_repair.hpp"

namespace netgraft {

UserOperators load_user_operators(const ConvertOptions& options);

/// `wanted` are the types that the inputs are to have.
Resizing resizing_of(const Source& source, const std::vector<Type>& wanted, const ConvertOptions& options);

Model to_inferred_onnx(Source source, const ConvertOptions& options);

}  // namespace netgraft
