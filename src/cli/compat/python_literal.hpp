// Values that the old tools hand to Python's eval(). These throw UsageError, and run nothing.
#pragma once

#include <string_view>

#include "frontend/edits.hpp"

namespace netgraft::cli {

bool parse_python_bool(std::string_view text);
/// `{'old': 'new'}`, or `['a', 'b']` with empty keys. The quotes may be missing, as after a shell.
NamePairs parse_python_names(std::string_view text);
/// `{'x': [1, 3, None]}` as values for --input-shapes.
Strings parse_python_shapes(std::string_view text);

}  // namespace netgraft::cli
