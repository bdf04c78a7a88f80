// What `netgraft surgeon` does to the structure of an ONNX model. Each does what it is told and no more.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/model.hpp"
#include "surgery/bounds.hpp"
#include "surgery/interface.hpp"
#include "surgery/shapes.hpp"

namespace netgraft {

struct Extraction {
  /// Empty keeps the model's own.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  /// Takes what the specs leave open from a run, instead of from the file or from inference.
  bool force_probe = false;
  KeptConstants kept;
};
void extract(Model& model, const Extraction& request, const Probe& probe);

struct Insertion {
  std::string op;
  std::string name;
  Strings inputs;
  /// Each loses its producer to the new node. One that is an input too has the node spliced into it.
  Strings outputs;
  Attributes attributes;
};
void insert_node(Model& model, const Insertion& request);

struct Removal {
  /// Names of nodes, or of the tensors that they make.
  Strings nodes;
  Strings operators;
  /// The input that takes the place of each node's output. By default the first that is not a constant.
  std::optional<size_t> kept_input;
};
/// Returns how many nodes matched.
size_t remove_nodes(Model& model, const Removal& request);

struct Merger {
  /// A tensor of the first model, and the input of the second that it feeds.
  std::vector<std::pair<std::string, std::string>> connections;
  /// Whether an output that is connected stays an output.
  bool keep_connected = false;
  /// For the names of the second model's tensors and nodes.
  std::string prefix;
};
void merge_into(Model& first, Model second, const Merger& request);

struct Sanitizing {
  bool infer = true;
  /// Empty keeps the model's own.
  Strings outputs;
  bool mark_all_outputs = false;
  Strings excluded_outputs;
  UpperBounds upper_bounds;
  std::vector<TensorSpec> input_shapes;
  KeptConstants kept;
  bool force_probe = false;
  bool cleanup = false;
  bool fold = false;
  bool fold_shapes = true;
  uint64_t largest_folded = UINT64_MAX;
};
void sanitize(Model& model, const Sanitizing& request, const Probe& probe);

}  // namespace netgraft
