// Inputs to run a model on: Polygraphy's DATA flags.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/session.hpp"
#include "surgery/interface.hpp"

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

  /// Either of these replaces all of the above.
  std::vector<Path> files;
  Path script;
  std::string script_function = "load_data";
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
  std::vector<NamedTensors> stored_;
  size_t count_;
};

}  // namespace netgraft
