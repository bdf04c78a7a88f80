#include "cli/compat/tools.hpp"

#include <algorithm>
#include <array>

#include "cli/commands.hpp"

namespace netgraft::cli {
namespace {

using Entry = std::pair<std::string_view, void (*)(Command&)>;

constexpr auto kTools = std::to_array<Entry>({
    {"polygraphy", declare_polygraphy},
    {"x2paddle", declare_x2paddle},
    {"paddle2onnx", declare_paddle2onnx},
    {"tf2onnx", declare_tf2onnx},
    {"create_onnx", declare_create_onnx},
});

}  // namespace

bool is_replaced_tool(std::string_view name) { return std::ranges::contains(kTools, name, &Entry::first); }

void declare_compat(Command& program) {
  Command compat = program.subcommand("compat", "Run the command line of a tool that netgraft replaces",
                                      "Examples:\n"
                                      "  netgraft compat tf2onnx --saved-model saved_model --output model.onnx\n"
                                      "  netgraft compat x2paddle -f onnx -m model.onnx -s pd_model\n"
                                      "A link to netgraft that is named after a tool does the same.");
  compat.allow_abbreviations();
  for (const auto& [name, declare] : kTools) declare(compat);
}

}  // namespace netgraft::cli
