#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// RandomUniform or RandomNormal, for a shape that needn't be constant.
inline Value* random_of_shape(Builder& b, const std::string& op, Value* shape, Attributes attributes) {
  const auto sizes = constant_ints(shape);
  if (!sizes || sizes->empty()) return b.op(op + "Like", {b.fill(shape, b.scalar(DType::Float32, 0))}, attributes);
  attributes.set({"shape", *sizes});
  return b.op(op, {}, attributes);
}

}  // namespace netgraft
