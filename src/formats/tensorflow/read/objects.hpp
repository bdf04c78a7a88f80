// The objects of a TensorFlow 2 SavedModel, through which tf.saved_model.load gives functions their variables.
#pragma once

#include <map>
#include <string>

#include "formats/tensorflow/read/program.hpp"
#include "formats/tensorflow/read/variables.hpp"
#include "platform/error.hpp"

namespace netgraft::tensorflow {

namespace proto {
class SavedObjects;
}

/// Most conversions don't need them, so the schema leaves them unparsed.
proto::SavedObjects objects_of(const proto::MetaGraph& graph);

const auto& node_of(const auto& objects, int id) {
  require(id >= 0 && id < objects.nodes_size(), "its objects are corrupt: there is no number {}", id);
  return objects.nodes(id);
}

/// The checkpoint's key for each variable. The two graphs of objects agree in the names on the way to it.
std::map<int, std::string> checkpoint_keys(const proto::SavedObjects& objects, const Path& bundle);

/// Gives saved values to the variables that signatures read and the restore operation passes over. With Keras 3 that
/// restores a second copy of each.
void restore_captured_variables(Program& program, const proto::MetaGraph& graph, const Path& bundle,
                                Variables& variables);

}  // namespace netgraft::tensorflow
