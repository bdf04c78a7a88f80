// Polygraphy's JSON data files, and the Python scripts that stand in for them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/session.hpp"

namespace netgraft {

/// The content of a .npy file.
Tensor parse_npy(std::string_view file);

/// What `polygraphy run --save-inputs` writes: one set of inputs for each iteration.
std::vector<NamedTensors> read_input_file(const Path& path);
/// The first `most` dicts that the script's function yields, in the Python on the PATH.
std::vector<NamedTensors> run_data_loader(const Path& script, const std::string& function, size_t most);

}  // namespace netgraft
