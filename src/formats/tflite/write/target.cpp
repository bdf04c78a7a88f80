#include "formats/tflite/write/target.hpp"

#include <nlohmann/json.hpp>

#include "formats/tflite/write/backends.hpp"
#include "formats/tflite/write/file.hpp"
#include "formats/tflite/write/lower.hpp"
#include "formats/tflite/write/precision.hpp"
#include "inspect/json.hpp"
#include "platform/output_transaction.hpp"
#include "support/log.hpp"
#include "workers/python_runner.hpp"

namespace netgraft::tflite {
namespace {

class TfliteWriter final : public TargetWriter {
 public:
  Needs needs() const override { return {.opset = kLoweringOpset, .known_ranks = true, .frozen_weights = true}; }
  Refusals legalize(Model& model) override { return lower(model, simplification); }
  std::vector<Caveats> caveats(const Model& model) const override { return caveats_of(*model.graph); }

  std::optional<double> lower_precision(Model& model, const OwnPrecision& precision) override {
    if (precision.block && *precision.block % 32 != 0) throw UsageError("for TFLite, --block-size must be 32 or more");
    const auto error = precision.calibrator != nullptr ? quantize_fully(model, precision) : std::nullopt;
    if (precision.halves_weights || precision.weights) shrink_weights(*model.graph, precision);
    has_coded_interface_ = !precision.interface.empty();
    return error;
  }

  uint64_t write(Model& model, const Path& output, std::string_view /*source_format*/) override {
    written_ = write_model(model, output);
    return written_.bytes;
  }

  /// LiteRT, with its default flags.
  std::unique_ptr<Runner> runner(const Model& model, const Path& output, const Strings& pythons) const override {
    Json settings = worker_settings({});
    settings.update({{"path", std::filesystem::absolute(preview_of(output)).string()},
                     {"is_result", true},
                     {"signature", ""},
                     {"dequantize", has_coded_interface_}});
    Strings outputs;
    for (size_t i = 0; i < model.graph->outputs().size(); ++i) outputs.push_back(model.graph->output_info(i).name);
    return python_runner("run_tflite", "LiteRT", settings, outputs, pythons);
  }

  Summary summary(const Model& model) const override {
    Summary summary = summary_of(model, "TFLite");
    const std::string runtime = fmt::format("{}.{}", written_.runtime.major, written_.runtime.minor);
    summary.notes = fmt::format("  runtime TensorFlow Lite {} or later{}\n", runtime,
                                written_.newest_operator.empty() ? "" : ", for " + written_.newest_operator);
    Json fields{{"oldest_runtime", runtime}};
    for (const Caveats& list : caveats(model)) {
      fields[fmt::format("nodes_without_{}", list.key)] = list.nodes.size();
      if (list.nodes.empty()) continue;
      for (const Refusal& node : list.nodes) log::verbose("{} is a node {}: {}", node.place, list.title, node.reason);
      const std::string count = list.nodes.size() == 1 ? "1 node" : fmt::format("{} nodes", list.nodes.size());
      const std::string& reason = list.nodes[0].reason;
      summary.notes += fmt::format("  It has {} {}, which -v lists. One reason: {}.\n", count, list.title, reason);
    }
    summary.fields = json_text(fields);
    return summary;
  }

 private:
  Written written_;
  bool has_coded_interface_ = false;
};

}  // namespace

Target target() {
  const auto open = [](const OptionValues& /*given*/) -> std::unique_ptr<TargetWriter> {
    return std::make_unique<TfliteWriter>();
  };
  return {.name = "tflite",
          .alias = "litert",
          .title = "TFLite",
          .extensions = {".tflite"},
          .open = open,
          .operators = writable_operators,
          .has_own_operators = true,
          .has_own_precisions = true};
}

}  // namespace netgraft::tflite
