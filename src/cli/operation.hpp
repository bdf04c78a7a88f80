// What all subcommands of `surgeon` have in common: reading, inferring, writing and reporting.
#pragma once

#include <functional>
#include <string>

#include "check/inputs.hpp"
#include "cli/command.hpp"
#include "cli/model_report.hpp"
#include "onnx/io.hpp"
#include "surgery/shapes.hpp"

namespace netgraft::cli {

class Operation {
 public:
  /// Adds MODEL and -o.
  static Operation& declare(Command& command);
  void add_inference_flags(Command& command);
  /// Adds the remaining shared flags. When the command runs, `edit` gets the model, which is then saved.
  void finish(Command& command, std::function<void(Model&)> edit);

  /// For a command that reads a second model.
  Model read(const Path& path);
  Model read_and_show(const Path& path);
  Probe probe() const;

  InputOptions data;
  /// Throws UsageError for what no single flag can see.
  std::function<void()> check_usage = [] {};
  bool has_banner = true;
  /// Whether --fp-to-fp16 comes after the edit instead of before.
  bool converts_last = false;

 private:
  void run(const std::function<void(Model&)>& edit);
  uint64_t save(Model& model) const;

  Path input_;
  Path output_;
  OnnxReadOptions read_;
  OnnxWriteOptions write_;
  bool infer_ = false;
  bool half_ = false;
  SurgeryReport report_;
};

}  // namespace netgraft::cli
