#include "frontend/state.hpp"

#include "support/log.hpp"

namespace netgraft {
namespace {

std::string describe_start(const Value* saved) {
  if (saved == nullptr) return "0";
  if (!saved->constant) return "the saved items";
  if (saved->constant->count() == 0) return fmt::format("an empty tensor {}", to_string(saved->shape()));
  const auto number = saved->constant->uniform_value();
  return number ? fmt::format("{}", *number) : "the saved values";
}

}  // namespace

void announce_state(const std::vector<State>& states) {
  if (states.empty()) return;
  constexpr size_t kMostLines = 12;
  std::string lines;
  for (const auto& [input, output, saved] : states | std::views::take(kMostLines))
    lines += fmt::format("\n    '{}' with {} at first, and then with '{}'", input, describe_start(saved), output);
  if (states.size() > kMostLines) lines += fmt::format("\n    and {} more", states.size() - kMostLines);
  log::info("The model keeps state between calls, which --freeze-state would bake in. Feed{}", lines);
}

}  // namespace netgraft
