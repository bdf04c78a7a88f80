#pragma once

#include <functional>
#include <string>

#include "ir/graph.hpp"

namespace netgraft {

class Builder;
class UserOperators;

/// A translator from outside: a C++ program's, a Python function, or --keep-as. It outranks libraries and our own.
struct UserTranslator {
  /// With its domain or without: "tf.Foo", "mylib::foo" or "Foo".
  std::string op;
  /// Returns a value for each output of the node that is used.
  std::function<Values(const Node& node, const Values& inputs, Builder& b, UserOperators& user)> translate;
  /// Whether it addresses operands by the slots of a Paddle 2 program. See ReadRequest::slotted_operators.
  bool reads_slots = false;
};

}  // namespace netgraft
