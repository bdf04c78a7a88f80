#pragma once

#include "backend/target.hpp"

namespace netgraft::tflite {

Target target();

}  // namespace netgraft::tflite
