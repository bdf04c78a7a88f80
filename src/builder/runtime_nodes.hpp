// Emits ONNX Runtime's own operators. The caller adds their domain to the model's opsets.
#pragma once

#include "analysis/runtime_operators.hpp"
#include "builder/builder.hpp"

namespace netgraft {

inline Values runtime_op_n(Builder& b, std::string_view op, Values inputs, size_t output_count, Attributes attributes) {
  Node* node = b.begin(op, std::move(inputs), output_count, std::move(attributes));
  node->domain = kRuntimeDomain;
  return b.finish(*node);
}

inline Value* runtime_op(Builder& b, std::string_view op, Values inputs, Attributes attributes = {}) {
  return runtime_op_n(b, op, std::move(inputs), 1, std::move(attributes))[0];
}

}  // namespace netgraft
