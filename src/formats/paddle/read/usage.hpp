#pragma once

#include <unordered_set>

#include "formats/paddle/read/program.hpp"

namespace netgraft::paddle {

using Names = std::unordered_set<std::string>;

/// What a block does with variables, in the blocks nested in it too.
struct Usage {
  explicit Usage(const Block& block) {
    Names assigned(block.arguments.begin(), block.arguments.end());
    const auto read = [&](const Strings& names) {
      for (const std::string& name : names) {
        ++reads[name];
        if (!assigned.contains(name)) needed.insert(name);
      }
    };
    for (const Statement& statement : block.statements) {
      read(statement.operands);
      for (const Block& nested : statement.blocks) {
        const Usage inner(nested);
        for (const auto& [name, count] : inner.reads) reads[name] += count;
        for (const std::string& name : inner.needed) {
          if (!assigned.contains(name)) needed.insert(name);
        }
        written.insert(inner.written.begin(), inner.written.end());
      }
      assigned.insert(statement.results.begin(), statement.results.end());
      written.insert(statement.results.begin(), statement.results.end());
    }
    read(block.results);
    for (const std::string& argument : block.arguments) written.erase(argument);
    written.erase("");
  }

  int reads_of(const std::string& name) const { return reads.contains(name) ? reads.at(name) : 0; }

  std::unordered_map<std::string, int> reads;
  /// Read while they may still hold what they did before the block.
  Names needed;
  std::set<std::string> written;
};

}  // namespace netgraft::paddle
