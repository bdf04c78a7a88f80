// Pairs a net's layers with the blobs of its caffemodel.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/caffe/read/caffemodel.hpp"
#include "formats/caffe/read/net.hpp"
#include "ir/graph.hpp"

namespace netgraft::caffe {

std::string blob_name(std::string_view layer, size_t index);

/// For each layer its blobs, as constants of `graph`. A blob that several layers share is one constant, and one that is
/// missing before a shared one is null. Whether a layer has what it needs is for its translator to say.
std::vector<Values> assign_blobs(const Net& net, const std::vector<StoredLayer>& stored, Graph& graph);

}  // namespace netgraft::caffe
