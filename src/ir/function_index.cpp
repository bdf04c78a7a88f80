#include "ir/function_index.hpp"

namespace netgraft {

FunctionIndex::FunctionIndex(const Model& model) : functions_(model.functions.size()) {
  for (const Function& function : model.functions)
    functions_.emplace(Key{function.domain, function.name, function.overload}, &function);
}

const Function* FunctionIndex::callee(const Node& node) const {
  if (functions_.empty()) return nullptr;
  const auto found = functions_.find({node.domain, node.op, node.overload.str()});
  return found == functions_.end() ? nullptr : found->second;
}

size_t FunctionIndex::Hash::operator()(const Key& key) const {
  const std::hash<std::string_view> hash;
  return (((hash(key.domain) * 31) + hash(key.name)) * 31) + hash(key.overload);
}

}  // namespace netgraft
