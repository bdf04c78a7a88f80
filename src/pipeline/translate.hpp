// From a model as it was read and cut to an inferred ONNX one, with the input shapes that the user asked for.
#pragma once

#include "lowering/user_operators.hpp"
#include "pipeline/convert.hpp"

namespace netgraft {

UserOperators load_user_operators(const ConvertOptions& options);

Model to_inferred_onnx(Source source, const ConvertOptions& options);

}  // namespace netgraft
