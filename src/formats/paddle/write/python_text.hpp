// Python's spelling of names and values. Whatever comes from a model goes through these, so it never becomes code.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "formats/paddle/write/primitives.hpp"
#include "ir/attributes.hpp"

namespace netgraft::paddle {

/// Gives out identifiers, each once, that are no keywords and hide nothing that the generated code uses.
class Identifiers {
 public:
  /// As close to `wish` as can be. `fallback` serves if that has no letter.
  std::string take(std::string_view wish, std::string_view fallback);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> counts_;
};

std::string python_string(std::string_view text);
std::string python_real(double number);
std::string python_list(const Ints& numbers);
/// `type` is as in a Primitive's parameter.
std::string python_value(const AttributeValue& value, ParameterType type);

}  // namespace netgraft::paddle
