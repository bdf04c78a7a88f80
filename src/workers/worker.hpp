// Python, for what exists nowhere else. The scripts are in python/netgraft/workers.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>

#include "platform/error.hpp"
#include "platform/process.hpp"
#include "runtime/session.hpp"

namespace netgraft {

class MissingFramework : public Error {
 public:
  using Error::Error;
};

class Worker {
 public:
  /// Starts the module in the first of `pythons` that has its framework; with none given, in the one on the PATH.
  /// Throws MissingFramework if there is none.
  Worker(std::string_view module, std::string_view framework, nlohmann::ordered_json settings, const Strings& pythons);

  /// "TensorFlow 2.19.1"
  const std::string& version() const { return version_; }
  /// Why it can't give inner tensors, or empty.
  const std::string& obstacle() const { return obstacle_; }
  NamedTensors call(std::string_view method, const NamedTensors& inputs, const Strings& names);

  /// For a method that takes and gives plain data.
  nlohmann::ordered_json request(std::string_view method, const nlohmann::ordered_json& data);

 private:
  nlohmann::ordered_json ask(const nlohmann::ordered_json& request);

  ScratchFolder scratch_;
  std::unique_ptr<ChildProcess> python_;
  std::string version_;
  std::string obstacle_;
};

/// Names and texts. The build generates this.
std::span<const std::pair<std::string_view, std::string_view>> worker_scripts();

}  // namespace netgraft
