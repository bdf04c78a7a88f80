// What ONNX's own operator definitions say.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft {

inline constexpr int kOldestOpset = 9;
inline constexpr int kNewestOpset = 25;

/// The definitions take a while to build on first use. Any thread may call this to get that done early.
void load_schemas();

/// The opset that brought the definition of `op` which holds at `opset`; 0 if there is none, or it is deprecated.
int since_version(std::string_view op, int opset);
inline bool exists_at(std::string_view op, int opset) { return since_version(op, opset) != 0; }
bool is_standard_operator(std::string_view op);
bool has_attribute(std::string_view op, int opset, std::string_view attribute);
std::optional<AttributeValue> attribute_default(std::string_view op, int opset, std::string_view attribute);
/// Whether input `index` of `op` may be a tensor of `dtype`.
bool accepts(std::string_view op, int opset, size_t index, DType dtype);
/// Why a standard node isn't valid at `opset` (operator, attributes, operand count, element types), if it isn't.
std::optional<std::string> schema_violation(const Node& node, int opset);

/// The output types by ONNX's inference, for a node without regions. Nothing if it knows no such operator, or an
/// input's type is unknown. Throws if the node is invalid.
std::optional<std::vector<Type>> infer_with_schema(const Node& node, int opset);

}  // namespace netgraft
