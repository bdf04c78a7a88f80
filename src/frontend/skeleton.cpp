#include "frontend/skeleton.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>

#include "frontend/lowering.hpp"
#include "frontend/user_operators.hpp"

namespace netgraft {
namespace {

std::string spelled(const std::string& name) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  const bool plain =
      !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 && std::ranges::all_of(name, is_letter);
  return plain ? name : fmt::format("{:?}", name);
}

std::string numbered(std::string_view stem, size_t count) {
  Strings names;
  for (size_t i = 0; i < count; ++i) names.push_back(fmt::format("{}{}", stem, i));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::string skeleton_for(std::span<const Node* const> nodes, const OperatorTable& table) {
  constexpr auto kTypeNames =
      std::to_array<std::string_view>({"int", "float", "string", "tensor", "ints", "floats", "strings"});
  size_t inputs = 0;
  size_t outputs = 1;
  std::map<std::string, const AttributeValue*> attributes;
  for (const Node* node : nodes) {
    inputs = std::max(inputs, node->inputs().size());
    outputs = std::max(outputs, node->output_count());
    for (const Attribute& attribute : node->attributes) {
      if (!table.is_inert(attribute.name)) attributes.try_emplace(spelled(attribute.name), &attribute.value);
    }
  }
  const std::string declared =
      attributes.empty() ? "" : fmt::format(" <{}>", fmt::join(std::views::keys(attributes), ", "));
  std::string text =
      fmt::format("<domain: {:?}, opset_import: [\"\" : {}]>\n{}{} ({}) => ({}) {{\n", nodes[0]->domain, kImpliedOpset,
                  spelled(nodes[0]->op), declared, numbered("input", inputs), numbered("output", outputs));
  for (const auto& [name, value] : attributes) {
    if (value->index() >= kTypeNames.size()) continue;
    text += fmt::format("  # {} is {} here. Pass it on as <attribute: {} = @{}>\n", name, to_string(*value),
                        kTypeNames[value->index()], name);
  }
  for (size_t i = 0; i < outputs; ++i) text += fmt::format("  # output{} = ...\n", i);
  return text + "}";
}

}  // namespace netgraft
