#include "formats/paddle/write/target.hpp"

#include <nlohmann/json.hpp>

#include "formats/paddle/write/writer.hpp"
#include "platform/error.hpp"
#include "platform/output_transaction.hpp"
#include "workers/python_runner.hpp"

namespace netgraft::paddle {
namespace {

/// X2Paddle names the class after the source.
std::string class_name_for(std::string_view format) {
  if (format == "onnx") return "ONNXModel";
  if (format == "tensorflow") return "TFModel";
  return fmt::format("{}{}Model", static_cast<char>(std::toupper(format[0])), format.substr(1));
}

class PaddleWriter final : public TargetWriter {
 public:
  explicit PaddleWriter(const OptionValues& given) {
    const std::string layout = given.last("--paddle-layout").value_or("current");
    options_.is_legacy = layout == "legacy";
    if (layout == "legacy-pytorch") options_.program = "inference";
    options_.merges_parameters = given.has("--params-merge");
    if (options_.merges_parameters && !options_.is_legacy)
      throw UsageError("--params-merge goes with --paddle-layout legacy");
  }

  Needs needs() const override { return {.opset = kLoweringOpset, .known_ranks = true, .frozen_weights = true}; }
  void prepare(const Path& output, const Strings& /*pythons*/) override { plan_files(output, options_); }
  Refusals legalize(Model& model) override { return lower(model); }

  uint64_t write(Model& model, const Path& output, std::string_view source_format) override {
    options_.class_name = class_name_for(source_format);
    return paddle::write(model, output, options_);
  }

  /// Paddle Inference, with its default flags.
  std::unique_ptr<Runner> runner(const Model& model, const Path& output, const Strings& pythons) const override {
    const Path root = preview_of(output);
    Files files;
    if (options_.is_legacy) {
      const Path inside = root / "inference_model";
      files = {{"program", inside / "__model__"},
               {"parameters", exists(inside / "__params__") ? inside / "__params__" : inside}};
    } else {
      const auto file = [&](const char* extension) { return root / (options_.program + extension); };
      files = {{"program", file(".pdmodel")}, {"newer_program", file(".json")}};
      if (exists(file(".pdiparams"))) files["parameters"] = file(".pdiparams");
    }
    nlohmann::ordered_json settings = worker_settings(files);
    settings["is_result"] = true;
    Strings outputs;
    for (size_t i = 0; i < model.graph->outputs().size(); ++i) outputs.push_back(model.graph->output_info(i).name);
    return python_runner("run_paddle", "Paddle", settings, outputs, pythons);
  }

  Summary summary(const Model& model) const override { return summary_of(model, "Paddle"); }

 private:
  WriteOptions options_;
};

}  // namespace

Target target() {
  using enum Option::Takes;
  const OptionRows options{
      {"--paddle-layout", One, "current|legacy|legacy-pytorch", "The last two give the files of X2Paddle 0.8"},
      {"--params-merge", Nothing, "", "In the legacy layout, put the parameters in one file"},
  };
  const auto open = [](const OptionValues& given) -> std::unique_ptr<TargetWriter> {
    return std::make_unique<PaddleWriter>(given);
  };
  return {.name = "paddle",
          .title = "Paddle",
          .options = options,
          .open = open,
          .operators = writable_operators,
          .has_own_operators = true};
}

}  // namespace netgraft::paddle
