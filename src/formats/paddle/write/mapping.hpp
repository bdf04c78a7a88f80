// How ONNX operators become Paddle's. Each file of ops/ ends in its table; lower.cpp joins them.
#pragma once

#include "backend/spellings.hpp"
#include "formats/paddle/write/primitives.hpp"

namespace netgraft::paddle {

inline Values emit(Builder& b, const std::vector<Type>& types, std::string_view op, Values operands,
                   Attributes attributes = {}) {
  return emit_in(kDomain, b, types, op, std::move(operands), std::move(attributes));
}

Mappers detection_mappers();
Mappers elementwise_mappers();
Mappers indexing_mappers();
Mappers integer_mappers();
Mappers layer_mappers();
Mappers recurrent_mappers();
Mappers reduction_mappers();
Mappers resize_mappers();
Mappers shape_mappers();
Mappers window_mappers();

}  // namespace netgraft::paddle
