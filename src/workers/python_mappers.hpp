#pragma once

#include <vector>

#include "frontend/user_translator.hpp"

namespace netgraft {

/// The functions that are registered in the Python process that started this one. `socket` leads to it, and
/// python/netgraft/_mappers.py is the other side.
std::vector<UserTranslator> python_mappers(int socket);

}  // namespace netgraft
