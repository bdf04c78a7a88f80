// numpy's .npy format.
#pragma once

#include <string>
#include <string_view>

#include "ir/tensor.hpp"
#include "platform/file_range.hpp"

namespace netgraft {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

Tensor parse_npy(std::string_view file);
/// Errors name the file.
Tensor read_array_file(const Path& path);
/// bfloat16, which numpy lacks, is written as float32.
std::string to_npy(Tensor tensor);

}  // namespace netgraft
