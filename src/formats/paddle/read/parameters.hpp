// Parameter files. Each holds bare records, which only the program gives names to.
#pragma once

#include "formats/paddle/read/program.hpp"
#include "platform/file_range.hpp"

namespace netgraft::paddle {

/// One file with a record for each parameter: .pdiparams or __params__.
Parameters read_combined(const Program& program, const Path& file);
/// A file for each parameter, named after it. `model` is the program's file.
Parameters read_separate(const Program& program, const Path& folder, const Path& model, bool may_lack_some);
/// Whether the folder has a file for any of the parameters.
bool has_separate_files(const Program& program, const Path& folder, const Path& model);

/// Whether the bytes start a pickle, as those of .pdparams do.
bool is_pickle(std::string_view content);

}  // namespace netgraft::paddle
