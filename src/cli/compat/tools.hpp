// The command lines of the tools that netgraft replaces. Each builds a request for the driver.
#pragma once

#include <string_view>

#include "cli/command.hpp"

namespace netgraft::cli {

void declare_create_onnx(Command& compat);
void declare_paddle2onnx(Command& compat);
void declare_polygraphy(Command& compat);
void declare_tf2onnx(Command& compat);
void declare_x2paddle(Command& compat);

bool is_replaced_tool(std::string_view name);

}  // namespace netgraft::cli
