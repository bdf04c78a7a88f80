#include "formats/paddle/read/ops/uses.hpp"

#include <algorithm>
#include <unordered_set>

#include "formats/paddle/read/operators.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {

bool is_among(const Node& node, std::string_view operators) {
  const Operator* own = find_operator(node.op);
  return own != nullptr && std::ranges::any_of(netgraft::split(operators, ' '), [&](std::string_view name) {
           return find_operator(name) == own || find_operator(std::string(kPirPrefix).append(name)) == own;
         });
}

bool leads_to(const Value* value, std::string_view passing, const std::function<bool(const Use&)>& is_wanted) {
  std::vector<const Value*> pending{value};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Value* next = pending.back();
    pending.pop_back();
    for (const Use& use : next->uses()) {
      if (is_wanted(use)) return true;
      if (is_among(*use.user, passing) && seen.insert(use.user).second) pending.push_back(use.user->output(0));
    }
  }
  return false;
}

}  // namespace netgraft::paddle
