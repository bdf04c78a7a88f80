// The three forms of a lowered graph, whose values have their final names.
#pragma once

#include "formats/paddle/write/primitives.hpp"

namespace netgraft::paddle {

std::string print_program_desc(Graph& graph);
std::string print_pir(Graph& graph);

struct PythonCode {
  std::string text;
  /// What it loads, each under its key: the constant, and the shape that the code expects.
  struct Weight {
    std::string key;
    const Value* value;
    Ints shape;
  };
  std::vector<Weight> weights;
};

/// A paddle.nn.Layer, with weights for its state_dict.
PythonCode print_layer(Graph& graph, const std::string& class_name);
/// X2Paddle 0.8's function that builds a static graph, with weights for files beside it.
PythonCode print_static_net(Graph& graph);

/// What precedes a tensor's bytes in a parameter file.
std::string record_header(DType dtype, const Ints& shape);

}  // namespace netgraft::paddle
