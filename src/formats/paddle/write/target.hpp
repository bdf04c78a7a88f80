#pragma once

#include "backend/target.hpp"

namespace netgraft::paddle {

Target target();

}  // namespace netgraft::paddle
