// The ONNX file that an engine would be built from, for a machine whose TensorRT isn't at hand.
#include <nlohmann/json.hpp>

#include "formats/onnx/onnx.hpp"
#include "formats/tensorrt/write/preflight.hpp"
#include "formats/tensorrt/write/rewrite.hpp"
#include "formats/tensorrt/write/target.hpp"
#include "formats/tensorrt/write/trtexec.hpp"
#include "inspect/json.hpp"
#include "support/log.hpp"

namespace netgraft::tensorrt {
namespace {

/// TensorRT would change these without a word.
void require_kept_types(const Model& model, const Release& release) {
  const Summary interface = summary_of(model, "");
  for (const NamedTypes& tensors : {interface.inputs, interface.outputs}) {
    for (const auto& [name, type] : tensors) {
      const bool narrows_integer = type.dtype == DType::Int64 && release.parser() < Version{10, 0};
      require(type.dtype != DType::Float64 && !narrows_integer,
              "{0} would make '{1}' {2}, not {3}; to accept that type, add --tensor-dtypes {1}:{2}", release.title(),
              name, narrows_integer ? DType::Int32 : DType::Float32, type.dtype);
    }
  }
}

class OnnxFileWriter final : public TargetWriter {
 public:
  explicit OnnxFileWriter(const OptionValues& given)
      : options_(build_options_of(given)), file_(onnx_target().open(given)) {}

  Needs needs() const override { return options_.needs(); }

  void prepare(const Path& output, const Strings& pythons) override {
    file_->prepare(output, pythons);
    release_ = chosen_release(options_, pythons);
  }

  Refusals legalize(Model& model) override { return rewrite_for_parser(model, release_); }

  uint64_t write(Model& model, const Path& output, std::string_view source_format) override {
    // A plugin may supply any node.
    Refusals refusals = options_.has("--plugins") ? Refusals() : refusals_of(model, release_);
    std::erase_if(refusals, [](const Refusal& refusal) { return refusal.reason == kNeedsPlugin; });
    require_none(refusals, release_.title());
    finish_for_parser(model, release_);
    require_kept_types(model, release_);
    command_ = trtexec_line(release_, options_.choices, complete_profiles(model, options_.profiles), output,
                            Path(output).replace_extension(".engine"), &model);
    return file_->write(model, output, source_format);
  }

  std::unique_ptr<Runner> runner(const Model& model, const Path& output, const Strings& pythons) const override {
    return file_->runner(model, output, pythons);
  }

  Summary summary(const Model& model) const override {
    Summary summary = file_->summary(model);
    summary.headline += " for " + release_.title();
    summary.notes += fmt::format("  To build the engine, run:\n    {}\n", command_);
    Json fields = Json::parse(summary.fields);
    fields["flavor"] = release_.is_rtx() ? "rtx" : "classic";
    fields["version"] = release_.title();
    fields["trtexec"] = command_.substr(0, command_.find("\n  That "));
    summary.fields = json_text(fields);
    return summary;
  }

 private:
  BuildOptions options_;
  std::unique_ptr<TargetWriter> file_;
  Release release_;
  std::string command_;
};

}  // namespace

Target onnx_file_target() {
  const Target file = onnx_target();
  OptionRows options = builder_options();
  options.insert(options.end(), file.options.begin(), file.options.end());
  const auto open = [](const OptionValues& given) -> std::unique_ptr<TargetWriter> {
    return std::make_unique<OnnxFileWriter>(given);
  };
  return {.name = "tensorrt",
          .alias = "trt",
          .title = "TensorRT",
          .legalizing_options = release_options(),
          .options = options,
          .open = open,
          .variant_of = file.name};
}

}  // namespace netgraft::tensorrt
