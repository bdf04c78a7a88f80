// TensorFlow's SavedModel and GraphDef, as a Frontend.
#pragma once

#include "lowering/frontend.hpp"

namespace netgraft::tensorflow {

bool recognizes(const Path& path);
Model read(const ReadRequest& request);
const OperatorTable& operators();

}  // namespace netgraft::tensorflow
