// A prototxt of any generation, as the list of layers that Caffe would run in its TEST phase.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/caffe/read/prototxt.hpp"
#include "ir/attributes.hpp"
#include "ir/type.hpp"

namespace netgraft::caffe {

/// A top of a layer that has no bottoms: an input of the net, or a constant.
struct Feed {
  std::string name;
  std::optional<Shape> shape;
  /// The value of every element, if the net supplies it.
  std::optional<double> constant;
};

struct LayerDefinition {
  std::string name;
  /// As the current generation spells it. A Python layer is "Python_" and the name of its class.
  std::string type;
  int line = 0;
  Strings bottoms;
  Strings tops;
  /// The fields of its `..._param` messages. Those of a message further in are named `message_field`.
  Attributes parameters;
  /// For each blob, the name that it is shared under, or none.
  Strings shared_names;
  /// Weights that are written in the prototxt.
  std::vector<Tensor> blobs;

  /// One for each top if the layer only supplies data, and then it needs no node.
  std::vector<Feed> feeds;
  /// It reads a data set, or is fed through Caffe's own interface.
  bool is_data_layer = false;
  /// It computes a loss, or scores the net in another way.
  bool is_objective = false;

  std::string describe() const;
};

struct Net {
  std::string name;
  std::vector<LayerDefinition> layers;
};

Net define_net(const TextField& file);

}  // namespace netgraft::caffe
