#pragma once

#include <string_view>
#include <unordered_map>

#include "ir/model.hpp"

namespace netgraft {

/// Model::callee() in constant time, for a walk over many nodes. It holds until a function is added, removed or
/// renamed.
class FunctionIndex {
 public:
  FunctionIndex() = default;
  explicit FunctionIndex(const Model& model);

  const Function* callee(const Node& node) const;

 private:
  struct Key {
    std::string_view domain;
    std::string_view name;
    std::string_view overload;

    bool operator==(const Key&) const = default;
  };
  struct Hash {
    size_t operator()(const Key& key) const;
  };

  std::unordered_map<Key, const Function*, Hash> functions_;
};

}  // namespace netgraft
