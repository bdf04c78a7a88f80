// TensorFlow's messages from the JSON of TF.js, in which numbers may be texts, and texts lists of bytes.
#pragma once

#include "formats/tensorflow/read/schema.pb.h"
#include "formats/tfjs/read/weights.hpp"

namespace netgraft::tfjs {

namespace proto = tensorflow::proto;

proto::DataType type_from(const ModelJson& json);
proto::TensorShape shape_from(const ModelJson& json);
/// Each Const gets the weight of its name.
proto::GraphDef graph_from(const ModelJson& json, const Weights& weights);

}  // namespace netgraft::tfjs
