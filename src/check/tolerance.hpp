// Whether two results agree.
#pragma once

#include <map>
#include <string>

#include "check/measures.hpp"

namespace netgraft {

/// Polygraphy's flags, by output. The entry without a name covers the rest.
struct Tolerances {
  std::map<std::string, double> absolute;
  std::map<std::string, double> relative;
  std::map<std::string, double> quantiles;
  /// elemwise, max, mean, median or quantile.
  std::map<std::string, std::string> statistics;
  bool rejects_non_finite = false;

  bool are_given_for(const std::string& output) const;
};

/// Empty if they agree, and otherwise why not. Unless tolerances are given, floats may be `limit` of their scale apart,
/// and that share of integers may differ.
std::string objection_to(const std::string& output, const Tensor& a, const Tensor& b, const Difference& difference,
                         const Tolerances& tolerances, double limit);

}  // namespace netgraft
