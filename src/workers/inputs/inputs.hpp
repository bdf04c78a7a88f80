// Inputs to run a model on: Polygraphy's DATA flags.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/session.hpp"
#include "surgery/interface.hpp"
#include "workers/inputs/image_inputs.hpp"

namespace netgraft {

/// Wide enough for any int64 too. Integers take both ends.
struct ValueRange {
  long double low = 0;
  long double high = 1;
};

struct InputOptions {
  uint32_t seed = 1;
  size_t iterations = 1;
  /// Names may hold wildcards. A size that stays open becomes 1.
  std::vector<TensorSpec> shapes;
  /// By input. The entry without a name covers the rest.
  std::map<std::string, ValueRange> ranges;
  /// These outrank `ranges`.
  std::optional<ValueRange> integer_range;
  std::optional<ValueRange> float_range;
  /// Whether an input that indexes a table gets ids from all over it, unless it has a range. Polygraphy's are 0 and 1.
  bool spans_tables = false;

  /// Each of these replaces all of the above. A folder stands for the files in it.
  std::vector<NamedTensors> sets;
  std::vector<Path> files;
  Path script;
  std::string script_function = "load_data";
  /// For the script, and for frameworks. Empty for the one on the PATH.
  Strings pythons;
  ImageOptions images;

  bool is_generated() const { return sets.empty() && files.empty() && script.empty(); }
  /// Whether anything but the Pythons is chosen.
  bool is_chosen() const;
  bool has_range_for(const Value& input) const;
};

/// Sets of inputs for a graph, one for each iteration. Generated ones are bit for bit Polygraphy's.
class InputSets {
 public:
  /// A script may yield without end, so it is asked for no more than `most`. The arguments must outlive this.
  InputSets(const Graph& graph, const InputOptions& options, size_t most = INT32_MAX);

  size_t size() const { return count_; }
  NamedTensors operator[](size_t iteration) const;

 private:
  const Graph& graph_;
  const InputOptions& options_;
  /// Files of arrays are read only when their turn comes.
  std::vector<std::function<NamedTensors()>> stored_;
  size_t count_;
};

/// The same sets, of which only one is held at a time. `total` is 0 for a script, which doesn't tell.
void for_each_input_set(const Graph& graph, const InputOptions& options,
                        const std::function<void(const NamedTensors&, size_t total)>& take);

/// `position` is the input's among those that must be fed.
std::optional<Shape> shape_given_for(const Value& input, size_t position, const InputOptions& options);

/// The tensors under the names of the graph's inputs and with their types. They are paired by name, in any letter case,
/// or else by position.
NamedTensors feeds_from(const NamedTensors& stored, const Graph& graph);
Strings names_in(const NamedTensors& tensors);

}  // namespace netgraft
