// The weights by their names, with a record of those that were used.
#pragma once

#include <map>
#include <set>

#include "runtime/session.hpp"

namespace netgraft::huggingface {

/// The patterns have the shell's wildcards.
bool matches_any(const std::string& name, const Strings& patterns);

class Checkpoint {
 public:
  struct Entry {
    /// As the file has it.
    std::string name;
    Tensor tensor;
  };

  /// Names may start with one of the `prefixes` or not, which depends on the class that saved them. They are asked for
  /// without.
  Checkpoint(const NamedTensors& tensors, const Strings& prefixes);

  bool has(const std::string& name) const { return entries_.contains(name); }
  /// Throws unless it is there, holds floats and has that shape. Tied weights give one entry.
  const Entry& take(const std::string& name, const Ints& shape);
  /// As transformers does it: either one stands in for the other if that is missing, but two that differ stay apart.
  void tie(const std::string& name, const std::string& other);
  /// For weights that are known not to bear on this graph.
  void excuse(const Strings& patterns);
  Strings left_over() const;

 private:
  std::map<std::string, std::shared_ptr<const Entry>> entries_;
  std::set<const Entry*> used_;
  std::set<std::string> used_modules_;
  Strings excused_;
};

}  // namespace netgraft::huggingface
