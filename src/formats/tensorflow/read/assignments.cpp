#include "formats/tensorflow/read/assignments.hpp"

#include <algorithm>

#include "formats/tensorflow/read/schema.pb.h"

namespace netgraft::tensorflow {
namespace {

/// Each reader and writer costs a walk through the graph.
constexpr size_t kMostFollowedWrites = 1000;

bool always_runs(Endpoint node, Scopes& scopes) {
  for (const Frame* frame = node.frame; frame != nullptr; frame = frame->caller) {
    if (frame->is_region) return false;
  }
  return scopes.of_node(node) == nullptr;
}

}  // namespace

std::string_view arithmetic_of_assignment(const proto::NodeDef& node) {
  const std::string& op = node.op();
  if (op == "Assign" || op == "AssignVariableOp") return "Identity";
  if (op == "AssignAdd" || op == "AssignAddVariableOp") return "AddV2";
  return op == "AssignSub" || op == "AssignSubVariableOp" ? "Sub" : "";
}

Assignments::Assignments(Program& program, Scopes& scopes, const std::vector<Endpoint>& writes) : program_(&program) {
  if (writes.size() > kMostFollowedWrites) return;
  std::map<Endpoint, std::vector<Endpoint>> writes_by_variable;
  for (const Endpoint write : writes) writes_by_variable[program.origin_of(write, 0)].push_back(write);
  for (const auto& [variable, own] : writes_by_variable) {
    const auto is_plain = [&](Endpoint write) {
      return !arithmetic_of_assignment(write.definition()).empty() && always_runs(write, scopes);
    };
    if (!is_variable(variable.definition()) || !std::ranges::all_of(own, is_plain)) continue;
    std::map<size_t, Endpoint> by_place;
    for (const Endpoint write : own) by_place[count_before(write, own)] = write;
    if (by_place.size() == own.size())
      chains_[variable] = by_place | std::views::values | std::ranges::to<std::vector>();
  }
}

size_t Assignments::count_before(Endpoint node, const std::vector<Endpoint>& writes) const {
  const std::vector<Endpoint> before = program_->nodes_before(node, writes_variable);
  return std::ranges::count_if(writes, [&](Endpoint write) { return std::ranges::contains(before, write); });
}

std::optional<Endpoint> Assignments::variable_at(Endpoint node, int input) const {
  if (chains_.empty()) return std::nullopt;
  const Endpoint variable = program_->origin_of(node, input);
  if (!chains_.contains(variable)) return std::nullopt;
  // These only pass a handle on.
  const proto::NodeDef& reader = node.definition();
  const bool passes_on = reader.op().starts_with("Identity") || is_if(reader) || is_case(reader) || is_while(reader);
  return passes_on && variable.definition().op() == "VarHandleOp" ? std::nullopt : std::optional(variable);
}

Endpoint Assignments::value_seen_by(Endpoint reader, Endpoint variable) {
  const std::vector<Endpoint>& writes = chains_.at(variable);
  const size_t done = count_before(reader, writes);
  const bool is_next = done < writes.size() && writes[done] == Endpoint{reader.frame, reader.node};
  if (done < writes.size() && !is_next) {
    const auto before = program_->nodes_before(writes[done], [](const proto::NodeDef&) { return true; });
    const auto is_reader = [&](Endpoint node) { return &node.definition() == &reader.definition(); };
    if (std::ranges::none_of(before, is_reader)) raced_.insert(variable);
  }
  // What a variable of TensorFlow 1 shows after an assignment depends on whether its buffer was reused.
  if (done > 0 && variable.definition().op() != "VarHandleOp" && !is_next) raced_.insert(variable);
  return done == 0 ? variable : writes[done - 1];
}

}  // namespace netgraft::tensorflow
