#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "analysis/runtime_operators.hpp"
#include "builder/calls.hpp"
#include "formats/onnx/onnx.hpp"
#include "formats/onnx/write/missing_kernels.hpp"
#include "formats/onnx/write/projections.hpp"
#include "formats/onnx/write/runtime_fusions.hpp"
#include "formats/onnx/write/runtime_types.hpp"
#include "inspect/json.hpp"
#include "ir/copy_model.hpp"
#include "onnx/weight_files.hpp"
#include "platform/error.hpp"
#include "platform/output_transaction.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

class OnnxWriter : public TargetWriter {
 public:
  explicit OnnxWriter(const OptionValues& given)
      : options_{.external_data = given.last("--save-external-data"),
                 .one_file_per_tensor = given.has("--no-save-all-tensors-to-one-file")} {
    given.for_each("--external-data-size-threshold",
                   [&](const std::string& text) { options_.external_threshold = parse_byte_size(text); });
  }

  Needs needs() const override { return {.standard_blocks = true}; }

  void prepare(const Path& output, const Strings& /*pythons*/) override { plan_weight_files(output, options_); }

  uint64_t write(Model& model, const Path& output, std::string_view /*source_format*/) override {
    missing_ = missing_cpu_kernels(model);
    return write_model(model, output);
  }

  std::unique_ptr<Runner> runner(const Model& model, const Path& output, const Strings& /*pythons*/) const override {
    return std::make_unique<ModelRunner>(copy_model(model), output.string(), preview_of(output));
  }

  Summary summary(const Model& model) const override {
    Summary summary = summary_of(model, fmt::format("opset {}", model.opset()));
    const bool is_valid = written_.objections.empty();
    if (is_valid) {
      summary.unchecked = "The file is valid ONNX. " + summary.unchecked;
    } else {
      summary.notes = fmt::format("  ONNX's checker rejects the file: {}.\n", fmt::join(written_.objections, "; "));
    }
    summary.notes += describe(missing_);
    Json kernels = Json::array();
    for (const auto& [op, dtype, count, example] : missing_)
      kernels.push_back({{"op", op}, {"dtype", name_of(dtype)}, {"count", count}, {"example", example}});
    summary.fields = json_text({{"opset", model.opset()}, {"valid_onnx", is_valid}, {"missing_cpu_kernels", kernels}});
    return summary;
  }

 protected:
  uint64_t write_model(const Model& model, const Path& output) {
    written_ = write_onnx(model, output, options_);
    return written_.bytes;
  }

 private:
  OnnxWriteOptions options_;
  std::vector<MissingKernel> missing_;
  WrittenOnnx written_;
};

class RuntimeWriter final : public OnnxWriter {
 public:
  using OnnxWriter::OnnxWriter;

  Needs needs() const override {
    // The first with Gelu.
    return {.lowest_opset = 20, .frozen_weights = true, .integer_form = IntegerForm::Runtime};
  }

  Refusals legalize(Model& model) override {
    inline_calls(model, [](const Node&) { return true; });
    Refusals refusals = widen_for_kernels(model);
    for (const Node* node : model.graph->all_nodes()) {
      if (!node->domain.empty() && !node->domain.starts_with("ai.onnx") && !node->domain.starts_with(kRuntimeDomain))
        refusals.push_back({.place = node->describe(), .reason = "it needs a library of custom operators"});
    }
    unfused_attentions_ = fuse_for_runtime(model);
    return refusals;
  }

  uint64_t write(Model& model, const Path& output, std::string_view /*source_format*/) override {
    // Lowering the precision may have brought new types.
    const std::vector<MissingKernel> missing = missing_cpu_kernels(model);
    require(missing.empty(), "{} Without --target the file is written all the same", trimmed(describe(missing)));
    join_projections(model);
    stop_empty_attentions(model);
    return write_model(model, output);
  }

  std::unique_ptr<Runner> runner(const Model& model, const Path& output, const Strings& /*pythons*/) const override {
    return std::make_unique<ModelRunner>(copy_model(model), output.string(), preview_of(output), RuntimeOptimizer::On);
  }

  Summary summary(const Model& model) const override {
    Summary summary = OnnxWriter::summary(model);
    std::map<std::string, int> counts;
    for (const Node* node : model.graph->all_nodes()) {
      if (node->domain == kRuntimeDomain) ++counts[node->op];
    }
    for (const auto& [op, count] : counts) summary.notes += fmt::format("  fused   {} {}\n", count, op);
    if (unfused_attentions_ > 0)
      summary.notes += fmt::format("  {} attentions are not fused; -v says why.\n", unfused_attentions_);
    Json fields = Json::parse(summary.fields);
    fields["fused"] = counts;
    summary.fields = json_text(fields);
    return summary;
  }

 private:
  size_t unfused_attentions_ = 0;
};

}  // namespace

Target onnx_target() {
  using enum Option::Takes;
  const OptionRows options{
      {"--save-external-data,--external-data-path", OneOrNone, "NAME",
       "Put the weights in a file beside the model; past 2 GB they go there anyway"},
      {"--external-data-size-threshold", One, "BYTES", "Smaller tensors stay in the model (default: 1024)"},
      {"--no-save-all-tensors-to-one-file", Nothing, "", "Give each external tensor a file of its own"},
  };
  const auto open = [](const OptionValues& given) -> std::unique_ptr<TargetWriter> {
    return std::make_unique<OnnxWriter>(given);
  };
  return {.name = "onnx", .title = "ONNX", .extensions = {".onnx"}, .options = options, .open = open};
}

Target onnxruntime_target() {
  const auto open = [](const OptionValues& given) -> std::unique_ptr<TargetWriter> {
    return std::make_unique<RuntimeWriter>(given);
  };
  return {.name = "onnxruntime",
          .title = "ONNX Runtime",
          .options = onnx_target().options,
          .open = open,
          .variant_of = "onnx"};
}

}  // namespace netgraft
