// The few things that netgraft reads or changes in the `extras` of an ONNX file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/graph.hpp"

namespace netgraft {

/// What the file calls each size of a value or an output, "" where nothing. A label is written back wherever the size
/// is still unknown, but unlike the name of a Dim it proves nothing.
Strings size_labels(const std::string& extras);
/// Drops the labels of everything but the graph's own inputs and outputs.
void forget_size_labels(Graph& graph);

std::string doc_string_of(const Graph& graph);

/// Whether the file gives the value an initializer, be it one without content here.
bool has_initializer(const Value& value);
bool is_sparse_initializer(const Value& value);

/// TensorRT's mark, in doc strings, for weights that were taken out.
inline constexpr std::string_view kWeightlessMark = "TRT_WEIGHTLESS";
enum class Stripped : uint8_t { No, Dense, Sparse };
/// What the mark on an initializer says. Polygraphy leaves it on when it puts stand-ins back.
Stripped stripping_of(const Value& value);
/// Replaces an initializer's content with the mark.
void strip_initializer(Value& value, DType dtype, const Ints& shape, Stripped kind);
/// The type of an initializer that has no content here. An input's own type may be vaguer.
Type hollow_initializer_type(const Value& value);
/// The reverse of strip_initializer().
void restore_initializer(Value& value, Tensor content);

}  // namespace netgraft
