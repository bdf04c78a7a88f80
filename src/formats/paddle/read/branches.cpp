// If-else in a ProgramDesc.
#include <algorithm>

#include "formats/paddle/read/usage.hpp"

namespace netgraft::paddle {

namespace {

bool is_branch(const Statement& statement) { return statement.op == "conditional_block"; }

bool applies(const Statement& statement, std::string_view op, const Strings& operands) {
  return statement.op == op && statement.operands == operands && statement.results.size() == 1;
}

/// Makes `branch` yield what the select_input statements among `following` choose, and leaves those with no results.
void absorb_choices(Statement& branch, std::span<Statement> following) {
  Strings mask;
  Names assigned_since;
  for (size_t i = 0; i < following.size(); ++i) {
    Statement& next = following[i];
    const bool is_choice = next.op == "builtin.combine" && next.operands.size() == 2 && !mask.empty() &&
                           i + 1 < following.size() &&
                           applies(following[i + 1], "select_input", {next.results[0], mask[0]});
    if (is_choice) {
      Statement& choice = following[++i];
      if (std::ranges::none_of(next.operands, [&](const auto& name) { return assigned_since.contains(name); })) {
        branch.blocks[0].results.push_back(next.operands[1]);
        branch.blocks[1].results.push_back(next.operands[0]);
        branch.results.push_back(choice.results[0]);
        next = choice = {};
      }
      assigned_since.insert(choice.results.begin(), choice.results.end());
    } else if (applies(next, "cast", branch.operands)) {
      mask = next.results;
    } else if (!next.operands.empty() && !applies(next, "logical_not", branch.operands)) {
      return;
    }
    assigned_since.insert(next.results.begin(), next.results.end());
  }
}

}  // namespace

void join_branches(Block& block) {
  const std::span<Statement> all = block.statements;
  for (size_t i = 0; i + 2 < all.size(); ++i) {
    if (!is_branch(all[i]) || !applies(all[i + 1], "logical_not", all[i].operands) || !is_branch(all[i + 2]) ||
        all[i + 2].operands != all[i + 1].results || all[i + 1].results == all[i].operands) {
      continue;
    }
    const Usage first(all[i].blocks[0]);
    const Usage second(all[i + 2].blocks[0]);
    const std::string& condition = all[i].operands[0];
    if (first.written.contains(condition) || second.written.contains(condition) ||
        second.needed.contains(all[i + 1].results[0])) {
      continue;
    }
    all[i].blocks[1] = std::move(all[i + 2].blocks[0]);
    all[i + 2] = {};
    absorb_choices(all[i], all.subspan(i + 3));
  }
  std::erase_if(block.statements, [](const Statement& statement) { return statement.op.empty(); });
}

}  // namespace netgraft::paddle
