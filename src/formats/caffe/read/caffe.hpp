// Caffe's prototxt and caffemodel, as a Frontend.
#pragma once

#include "frontend/frontend.hpp"

namespace netgraft::caffe {

bool recognizes(const Path& path);
Model read(const ReadRequest& request);
const OperatorTable& operators();

}  // namespace netgraft::caffe
