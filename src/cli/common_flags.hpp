// Groups of flags that several commands take, and the syntax of their values. Parsers throw UsageError.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "cli/command.hpp"
#include "pipeline/convert.hpp"

namespace netgraft::cli {

int64_t parse_number(std::string_view text, int64_t lowest, int64_t highest);
/// 16777216, 16e6 or 1.5M.
uint64_t parse_byte_size(std::string_view text);
/// In any case. Returns it in lower case.
std::string parse_choice(std::string_view text, std::initializer_list<std::string_view> choices);
/// NAME=VALUE
std::pair<std::string, std::string> parse_assignment(std::string_view text);

/// MODEL, and the flags that say how to read any format.
void add_source_flags(Command& command, LoadOptions& options);
/// Polygraphy's groups for reading and writing ONNX.
void add_onnx_read_flags(Command& command, OnnxReadOptions& options);
void add_onnx_write_flags(Command& command, OnnxWriteOptions& options);
/// --inputs, --outputs, --input-shapes and the others that load_and_cut() obeys.
void add_interface_flags(Command& command, ConvertOptions& options);
void add_keep_constants_flag(Command& command, KeptConstants& kept);

void add_op_library_flag(Command& command, ConvertOptions& options);

/// Ends a command's declaration: adds --json and the logging flags, and runs `run` with logging set up.
void finish_command(Command& command, std::function<void()> run);
void add_json_flag(Command& command);
/// Logs it once the next command has set logging up.
void notify_later(std::string notice);
/// Whether the running command has --json. Then standard output holds one JSON value and nothing else.
bool wants_json();

}  // namespace netgraft::cli
