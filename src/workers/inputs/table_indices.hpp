// Finds the inputs that hold token ids.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace netgraft {

/// If the input's values index tables, such as embeddings, the number of rows that all of those have.
std::optional<int64_t> rows_indexed_by(const Value& input);

}  // namespace netgraft
