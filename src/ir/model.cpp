#include "ir/model.hpp"

#include <algorithm>

namespace netgraft {

int Opsets::version(std::string_view domain) const {
  const auto found = std::ranges::find(imports, domain, &std::pair<std::string, int>::first);
  return found == imports.end() ? 0 : found->second;
}

void Opsets::set(std::string_view domain, int version) {
  const auto found = std::ranges::find(imports, domain, &std::pair<std::string, int>::first);
  if (found == imports.end()) {
    imports.emplace_back(domain, version);
  } else {
    found->second = version;
  }
}

const Function* Model::callee(const Node& node) const {
  const auto found = std::ranges::find_if(functions, [&](const Function& function) {
    return function.name == node.op && function.domain == node.domain && function.overload == node.overload.str();
  });
  return found == functions.end() ? nullptr : &*found;
}

}  // namespace netgraft
