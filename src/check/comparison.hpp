// Compares the results of two runners, and finds where they part.
#pragma once

#include <optional>

#include "check/rounding.hpp"
#include "check/tolerance.hpp"
#include "inspect/statistics.hpp"
#include "workers/inputs/inputs.hpp"
#include "workers/runner.hpp"

namespace netgraft {

struct ComparedOutput {
  std::string name;
  size_t input_set = 0;
  Type type;
  Statistics first;
  Statistics second;
  Difference difference;
  /// As a share of the scale. 0 where the user gave tolerances.
  double limit = 0;
  /// Empty if they agree.
  std::string objection;
};

/// A tensor that both sides have, and the source's node that makes it.
struct TracePoint {
  std::string tensor;
  Origin node;
  Difference difference;
};

struct Comparison {
  std::string first;
  std::string second;
  /// For each output, and the coarsest of them.
  std::unordered_map<std::string, Rounding> roundings;
  Rounding rounding;
  /// The shapes of each set of inputs, for people.
  Strings input_sets;
  std::vector<ComparedOutput> outputs;
  /// In the order of the graph.
  std::vector<TracePoint> trace;
  /// In `trace`.
  std::optional<size_t> first_difference;
  /// HTML that shows the nodes round that one.
  std::string drawing;
  /// The optimisations without which the results agree.
  Strings blamed_passes;
  Strings notes;
  std::optional<Contents> first_contents;
  std::optional<Contents> second_contents;

  /// Whether the model amplifies rounding so much on these inputs that a mismatch shows nothing.
  bool is_inconclusive = false;

  /// `other` is null for stored results.
  void set_roundings(const Model& model, const Model* other);
  /// For all outputs that have a finer one.
  void allow_for(const Rounding& other);
  /// Of an output, or of a part of one.
  Rounding rounding_for(const std::string& output) const;
  bool matches() const;
  /// The first that doesn't match, or else the one with the largest error.
  const ComparedOutput& worst() const;
};

struct CompareOptions {
  Tolerances tolerances;
  Path report;
  Path repro;
};

/// For each of `first`, its partner in `second`. That is null only for an element of a sequence, whose length differs.
std::vector<const Tensor*> pair_up(const NamedTensors& first, const NamedTensors& second, const Comparison& comparison);
/// "x: float32[1,3], k: int64[1]"
std::string shapes_in(const NamedTensors& inputs);

/// Compares the outputs for one more set of inputs. If they are further apart than rounding usually explains, `model`,
/// an ONNX form of either side, is run to learn how much it amplifies.
void compare_outputs(Comparison& comparison, const NamedTensors& inputs, const NamedTensors& first,
                     const NamedTensors& second, const Tolerances& tolerances, Runner& model);

/// Calls `attempt` with `data`. While that is inconclusive and the user has left the values open, it tries other
/// ranges.
Comparison in_a_telling_range(const InputOptions& data, const std::function<Comparison(const InputOptions&)>& attempt);

/// Fills in the trace and the first difference, for the inputs on which the worst output was compared. `guide` gives
/// the order and the names. On a mismatch it writes the smallest model that shows it to `repro`, unless that is empty.
void trace_difference(Comparison& comparison, const NamedTensors& inputs, ModelRunner& guide, Runner& other,
                      const Path& repro);

/// A page that needs no other file.
void write_report(const Comparison& comparison, const Path& file);
/// For a terminal.
std::string describe(const Comparison& comparison);

}  // namespace netgraft
