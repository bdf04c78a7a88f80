#include "check/comparison_json.hpp"

#include <nlohmann/json.hpp>

namespace netgraft {
namespace {

/// An infinite error is null.
Json difference_json(const Difference& difference) {
  return {{"error", difference.error()},
          {"largest_error", difference.largest},
          {"mean_error", difference.mean},
          {"scale", difference.scale}};
}

}  // namespace

Json statistics_json(const Statistics& statistics) {
  return {{"min", statistics.lowest},
          {"max", statistics.highest},
          {"mean", statistics.mean},
          {"std", statistics.deviation},
          {"non_finite", statistics.non_finite}};
}

Json comparison_json(const Comparison& comparison) {
  Json outputs = Json::array();
  for (const ComparedOutput& y : comparison.outputs) {
    Json& entry = outputs.emplace_back(tensor_json(y.name, y.type));
    entry.update({{"input_set", y.input_set},
                  {"match", y.objection.empty()},
                  {"objection", y.objection},
                  {"limit", y.limit > 0 ? Json(y.limit) : Json()}});
    entry.update(difference_json(y.difference));
  }
  Json first;
  if (comparison.first_difference) {
    const TracePoint& point = comparison.trace[*comparison.first_difference];
    first = {{"node", point.node.name}, {"op", point.node.op}, {"tensor", point.tensor}};
    first.update(difference_json(point.difference));
  }
  return {{"match", comparison.matches()},
          {"first", comparison.first},
          {"second", comparison.second},
          {"precision", comparison.rounding.precision},
          {"input_sets", comparison.input_sets},
          {"outputs", outputs},
          {"first_difference", first},
          {"blamed_passes", comparison.blamed_passes},
          {"notes", comparison.notes}};
}

}  // namespace netgraft
