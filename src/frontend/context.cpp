#include "frontend/context.hpp"

#include <algorithm>

#include "frontend/lowering.hpp"
#include "support/text.hpp"

namespace netgraft {

Context::Context(const Builder& builder, const Node& node, Values inputs, Lowering& lowering, int target_opset)
    : Builder(builder), node_(node), inputs_(std::move(inputs)), lowering_(lowering), target_opset_(target_opset) {}

Value* Context::input(size_t index) const {
  require(optional_input(index) != nullptr, "input {} is missing", index);
  return inputs_[index];
}

Tensor Context::constant_input(size_t index, std::string_view what) const {
  const auto content = input(index)->known_content();
  require(content.has_value(),
          "its {} must be known when converting; if that depends on an input, fix it with --input-shapes or --set",
          what);
  return *content;
}

int64_t Context::int_input(size_t index, std::string_view what) const {
  const Ints values = ints_input(index, what);
  require(values.size() == 1, "its {} should be one number, not {}", what, values.size());
  return values[0];
}

std::string Context::choice_attr(std::string_view name, std::initializer_list<std::string_view> choices) {
  std::string value = text_attr(name, *choices.begin());
  if (!std::ranges::contains(choices, value)) {
    fail("{} '{}' is not supported, only {}", name, value, quoted_list(Strings(choices.begin(), choices.end())));
  }
  return value;
}

const Attributes& Context::read(std::string_view name) {
  read_.emplace_back(name);
  return node_.attributes;
}

bool Context::was_read(std::string_view name) const { return std::ranges::contains(read_, name); }

Values Context::lower_region(const Graph& region, const Values& arguments, Builder& into) {
  return lowering_.lower_body(region, arguments, into);
}

Value* Context::lowered(const Value* source_value) const { return lowering_.lowered(source_value); }

}  // namespace netgraft
