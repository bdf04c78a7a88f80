// The order in which a run reads and changes its variables.
#pragma once

#include <map>
#include <set>

#include "formats/tensorflow/read/scopes.hpp"

namespace netgraft::tensorflow {

/// Follows the variables whose every change is a plain assignment that always runs, in an order that the graph fixes.
class Assignments {
 public:
  Assignments() = default;
  /// `writes` are all those of the run.
  Assignments(Program& program, Scopes& scopes, const std::vector<Endpoint>& writes);

  /// The variable that an input of `node` stands for, if it is one that is followed.
  std::optional<Endpoint> variable_at(Endpoint node, int input) const;
  /// The last assignment before `reader`, or else the variable itself. If the graph leaves that open, the variable is
  /// no longer in order.
  Endpoint value_seen_by(Endpoint reader, Endpoint variable);
  bool is_in_order(Endpoint variable) const { return chains_.contains(variable) && !raced_.contains(variable); }
  Endpoint last_of(Endpoint variable) const { return chains_.at(variable).back(); }

 private:
  size_t count_before(Endpoint node, const std::vector<Endpoint>& writes) const;

  Program* program_ = nullptr;
  std::map<Endpoint, std::vector<Endpoint>> chains_;
  std::set<Endpoint> raced_;
};

/// The operator that gives an assignment's result from the old value and the operand, or Identity if the old value
/// plays no part. Empty for any other node.
std::string_view arithmetic_of_assignment(const proto::NodeDef& node);

}  // namespace netgraft::tensorflow
