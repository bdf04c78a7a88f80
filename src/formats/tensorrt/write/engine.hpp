// Builds engines in a child process, through NVIDIA's Python bindings.
#pragma once

#include <optional>

#include "formats/tensorrt/write/options.hpp"
#include "workers/worker.hpp"

namespace netgraft::tensorrt {

/// The one that the flags name, or else the installed one, or else the newest.
Release chosen_release(const BuildOptions& options, const Strings& pythons);

struct Engine {
  /// "TensorRT for RTX 1.7.1"
  std::string version;
  Strings targets;
  /// As TensorRT sees them.
  NamedTypes inputs;
  NamedTypes outputs;
  int64_t layers = 0;
  std::vector<Profile> profiles;
  uint64_t bytes = 0;
};

/// What --check runs in the engine's place, and why.
struct EngineCheck {
  /// "engine", "network" or "onnx". Empty if there was no check.
  std::string runs;
  std::string obstacle;
};

class EngineBuilder {
 public:
  /// Starts TensorRT. If it is missing, the error says how to install it, and how to build `output` with trtexec.
  EngineBuilder(const BuildOptions& options, const Strings& pythons, const Path& output);

  const Release& release() const { return release_; }
  /// These write the output only once TensorRT has made it.
  Engine build(const Model& model);
  /// `script` is FILE[:FUNCTION], which returns a builder and a network.
  Engine build_from_script(const std::string& script);

  /// After build(). It runs the engine if that can be done, and otherwise the nearest thing to it.
  std::unique_ptr<Runner> runner(const Model& model) const;
  const EngineCheck& check() const { return check_; }

 private:
  void require_right_outputs(const Model& model, const Path& file, const std::vector<Profile>& profiles);
  std::string why_not_run(const Model& model) const;
  nlohmann::ordered_json choices() const;
  Engine run(nlohmann::ordered_json request, std::vector<Profile> profiles, const Model* model);

  const BuildOptions& options_;
  Path output_;
  std::shared_ptr<Worker> worker_;
  Release release_;
  ScratchFolder scratch_;
  mutable EngineCheck check_;
};

}  // namespace netgraft::tensorrt
