#pragma once

#include "ir/graph.hpp"

namespace netgraft {

/// Whether the node is a Loop, or a Scan from opset 9 on. The older Scan has a batch axis.
bool iterates(const Node& node, int opset);

/// How the operands and results of a node that iterates line up with its body's.
struct Iteration {
  /// Throws if they don't.
  explicit Iteration(const Node& iterating);

  bool is_scanned(size_t input) const { return input >= first_input + carried; }
  /// The axis along which a Scan steps through an input. It may be negative.
  int64_t input_axis(size_t input) const { return option("scan_input_axes", input); }
  /// The axis along which an output gathers the iterations. It may be negative.
  int64_t output_axis(size_t output) const { return option("scan_output_axes", output); }
  bool reads_backwards(size_t input) const { return option("scan_input_directions", input) != 0; }
  bool writes_backwards(size_t output) const { return option("scan_output_directions", output) != 0; }

  const Node& node;
  Graph& body;
  bool is_loop;
  /// Where the state starts among the inputs of both the node and its body, and among the body's outputs.
  size_t first_input;
  size_t first_output;
  /// How many values the state has.
  size_t carried;

 private:
  int64_t option(std::string_view attribute, size_t position) const;
};

}  // namespace netgraft
