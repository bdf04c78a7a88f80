// What `convert` and `ops` print on standard output, and what any command prints when it fails.
#pragma once

#include <cstdint>
#include <exception>
#include <string_view>

#include "check/comparison.hpp"
#include "check/missing_kernels.hpp"
#include "ir/model.hpp"
#include "support/file_range.hpp"

namespace netgraft::cli {

struct Conversion {
  const Model& model;
  std::string_view source_format;
  const Path& output;
  uint64_t bytes;
  bool is_paddle = false;
  /// Null unless the result was checked.
  const Comparison* comparison = nullptr;
  /// Why ONNX's checker rejects the file.
  Strings objections;
  std::vector<MissingKernel> missing_kernels;
};

void print_conversion(const Conversion& conversion);
void print_names(const Strings& names);
/// Logs the message, and with --json prints it too.
void print_failure(std::string_view message, const std::exception& cause);

}  // namespace netgraft::cli
