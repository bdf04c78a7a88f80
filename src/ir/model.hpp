#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft {

/// The opset in which translators speak.
inline constexpr int kLoweringOpset = 23;

/// Operator set versions by domain, in the file's order.
struct Opsets {
  std::vector<std::pair<std::string, int>> imports;

  /// 0 if the domain isn't imported.
  int version(std::string_view domain = "") const;
  void set(std::string_view domain, int version);
};

/// A model-local ONNX function. The inputs of its body have no types.
struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  Opsets opsets;
  std::unique_ptr<Graph> body = std::make_unique<Graph>();
  std::string extras;  ///< Its attribute list too. See Value::extras.
};

struct Model {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  Opsets opsets;
  std::vector<Function> functions;
  /// 0 asks for the lowest that fits. A stated one is kept, unless the content has outgrown it.
  int64_t ir_version = 0;
  std::string producer_name;
  std::string producer_version;
  std::string doc_string;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::string extras;  ///< See Value::extras.

  int opset() const { return opsets.version(); }
  /// The local function that `node` calls, if it calls one.
  const Function* callee(const Node& node) const;
};

}  // namespace netgraft
