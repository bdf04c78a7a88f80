// The things whose results can be compared.
#pragma once

#include <memory>
#include <optional>

#include "platform/process.hpp"
#include "runtime/session.hpp"

namespace netgraft {

class Runner {
 public:
  virtual ~Runner() = default;

  /// For people: "model.onnx", "TensorFlow 2.19.1".
  virtual std::string label() const = 0;
  virtual NamedTensors outputs(const NamedTensors& inputs) = 0;
  /// Those of the named inner tensors that it has.
  virtual NamedTensors inner(const NamedTensors& inputs, const Strings& names) = 0;
  /// Why inner() can give nothing, or empty.
  virtual std::string why_opaque() const { return ""; }
  /// Null unless it runs ONNX.
  virtual const Model* model() const { return nullptr; }
};

/// Runs in ONNX Runtime. Large weights reach it through a scratch file, which it maps instead of copying.
class LoadedModel {
 public:
  /// The optimiser stays off for a model with 16-bit floats, whose rounding it would remove.
  explicit LoadedModel(const Model& model, RuntimeOptimizer optimizer = RuntimeOptimizer::Off,
                       const Path& scratch_parent = std::filesystem::temp_directory_path());
  LoadedModel(const Path& file, RuntimeOptimizer optimizer) : session_(std::make_unique<Session>(file, optimizer)) {}
  NamedTensors run(const NamedTensors& inputs) { return session_->run(inputs); }

 private:
  std::optional<ScratchFolder> scratch_;
  std::unique_ptr<Session> session_;
};

/// Stale shapes would stop the runtime from loading a model, and it needs none.
void drop_stored_shapes(Graph& graph);

/// Makes copies of these tensors the only outputs.
void keep_only(Graph& graph, const Values& tensors);

class ModelRunner final : public Runner {
 public:
  /// With a `file`, the outputs are those of that file itself.
  ModelRunner(Model model, std::string label, Path file = {}, RuntimeOptimizer optimizer = RuntimeOptimizer::Off);

  std::string label() const override { return label_; }
  NamedTensors outputs(const NamedTensors& inputs) override;
  NamedTensors inner(const NamedTensors& inputs, const Strings& names) override;
  const Model* model() const override { return &model_; }

  void load();

 private:
  Model model_;
  std::string label_;
  Path file_;
  RuntimeOptimizer optimizer_;
  std::optional<LoadedModel> loaded_;
};

/// The tensors that nodes of the main graph make, in order. Those that share a name, or are outputs, are left out.
Values inner_tensors(const Graph& graph);

}  // namespace netgraft
