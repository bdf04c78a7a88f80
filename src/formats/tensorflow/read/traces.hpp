// A tf.function of a SavedModel's root object has traces, which need not be signatures. "__call__:0" names one.
#pragma once

#include "formats/tensorflow/read/messages.hpp"
#include "platform/error.hpp"

namespace netgraft::tensorflow {

namespace proto {
class Signature;
}

/// What TensorFlow 2 calls a result inside the function.
inline std::string result_name(int64_t index) {
  return index == 0 ? "Identity:0" : fmt::format("Identity_{}:0", index);
}

Strings trace_names(const proto::MetaGraph& graph);

/// Adds a call of the trace to the main graph, and returns its signature, whose entries are in the function's order.
const proto::Signature& add_trace(proto::MetaGraph& graph, const wire::Skeleton& payloads, const Path& bundle,
                                  const std::string& name);

}  // namespace netgraft::tensorflow
