// TFLite's files, as a Frontend.
#pragma once

#include "frontend/frontend.hpp"

namespace netgraft::tflite {

struct Read {
  Model model;
  bool has_float16_weights = false;
};

bool recognizes(const Path& path);
Read read(const ReadRequest& request);
const OperatorTable& operators();

}  // namespace netgraft::tflite
