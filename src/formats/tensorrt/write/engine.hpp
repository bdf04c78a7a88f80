// Builds engines in a child process, through NVIDIA's Python bindings.
#pragma once

#include <optional>

#include "formats/tensorrt/write/preflight.hpp"
#include "formats/tensorrt/write/profiles.hpp"
#include "formats/tensorrt/write/settings.hpp"
#include "workers/worker.hpp"

namespace netgraft::tensorrt {

struct BuildOptions {
  /// By default, the one that is installed.
  std::optional<Flavor> flavor;
  ProfileSpecs profiles;
  std::vector<Choice> choices;
  /// Whether to write the parsed network, for viewing, in place of an engine.
  bool dumps_network = false;
};

struct Engine {
  /// "TensorRT for RTX 1.7.1"
  std::string version;
  Flavor flavor;
  Strings targets;
  /// As TensorRT sees them.
  std::vector<std::pair<std::string, Type>> inputs;
  std::vector<std::pair<std::string, Type>> outputs;
  int64_t layers = 0;
  std::vector<Profile> profiles;
  uint64_t bytes = 0;
};

class EngineBuilder {
 public:
  /// Starts TensorRT. If it is missing, the error says how to install it, and how to build `output` with trtexec.
  EngineBuilder(const BuildOptions& options, const Strings& pythons, const Path& output);

  Flavor flavor() const;
  /// These write the output only once TensorRT has made it.
  Engine build(const Model& model);
  /// `script` is FILE[:FUNCTION], which returns a builder and a network.
  Engine build_from_script(const std::string& script);

 private:
  void require_right_outputs(const Model& model, const Path& file, const std::vector<Profile>& profiles);
  nlohmann::ordered_json choices() const;
  Engine run(nlohmann::ordered_json request, std::vector<Profile> profiles, const Model* model);

  const BuildOptions& options_;
  Path output_;
  std::unique_ptr<Worker> worker_;
  ScratchFolder scratch_;
};

}  // namespace netgraft::tensorrt
