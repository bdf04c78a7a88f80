#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "formats/onnx/onnx.hpp"
#include "formats/onnx/write/missing_kernels.hpp"
#include "inspect/json.hpp"
#include "ir/copy_model.hpp"
#include "onnx/weight_files.hpp"
#include "platform/output_transaction.hpp"
#include "support/option_syntax.hpp"

namespace netgraft {
namespace {

class OnnxWriter final : public TargetWriter {
 public:
  explicit OnnxWriter(const OptionValues& given)
      : options_{.external_data = given.last("--save-external-data"),
                 .one_file_per_tensor = given.has("--no-save-all-tensors-to-one-file")} {
    given.for_each("--external-data-size-threshold",
                   [&](const std::string& text) { options_.external_threshold = parse_byte_size(text); });
  }

  void prepare(const Path& output, const Strings& /*pythons*/) override { plan_weight_files(output, options_); }

  uint64_t write(Model& model, const Path& output, std::string_view /*source_format*/) override {
    written_ = write_onnx(model, output, options_);
    return written_.bytes;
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
    const std::vector<MissingKernel> missing = missing_cpu_kernels(model);
    summary.notes += describe(missing);
    Json kernels = Json::array();
    for (const auto& [op, dtype, count, example] : missing)
      kernels.push_back({{"op", op}, {"dtype", name_of(dtype)}, {"count", count}, {"example", example}});
    summary.fields = json_text({{"opset", model.opset()}, {"valid_onnx", is_valid}, {"missing_cpu_kernels", kernels}});
    return summary;
  }

 private:
  OnnxWriteOptions options_;
  WrittenOnnx written_;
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

}  // namespace netgraft
