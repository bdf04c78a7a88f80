// Runs a model in its framework.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "frontend/frontend.hpp"
#include "workers/runner.hpp"

namespace netgraft {

/// What every worker that runs a model is told, for a whole model in these files.
nlohmann::ordered_json worker_settings(const Files& files);

/// `worker` is a module of python/netgraft/workers, and `framework` its name for people. Throws MissingFramework if
/// none of the `pythons` has that.
std::unique_ptr<Runner> python_runner(std::string_view worker, std::string_view framework,
                                      const nlohmann::ordered_json& settings, Strings outputs, const Strings& pythons);

}  // namespace netgraft
