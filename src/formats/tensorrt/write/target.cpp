#include "formats/tensorrt/write/target.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/tensorrt/write/engine.hpp"
#include "formats/tensorrt/write/preflight.hpp"
#include "formats/tensorrt/write/refit_source.hpp"
#include "formats/tensorrt/write/rewrite.hpp"
#include "inspect/json.hpp"

namespace netgraft::tensorrt {
namespace {

std::string what_was_run(const EngineCheck& check) {
  if (check.runs.empty()) return "  The engine was not run, so its values were not compared with the source's.\n";
  if (check.runs == "engine") return "  The check ran the engine on this machine's GPU.\n";
  return fmt::format("  The engine was not run, since {}.\n  The check {}.\n", check.obstacle,
                     check.runs == "network" ? "evaluated the layers that TensorRT parsed, on the CPU"
                                             : "ran the ONNX model that TensorRT was given");
}

class EngineWriter final : public TargetWriter {
 public:
  EngineWriter(const OptionValues& given, bool dumps_network) : options_(build_options_of(given)) {
    options_.dumps_network = dumps_network;
  }

  Needs needs() const override { return options_.needs(); }

  void prepare(const Path& output, const Strings& pythons) override {
    if (keeps_weights()) plan_refit_source(output);
    release_ = builder_.emplace(options_, pythons, output).release();
  }

  void prepare_to_inspect(const Strings& pythons) override { release_ = chosen_release(options_, pythons); }
  Refusals objections(const Model& model) const override { return refusals_of(model, release_); }
  Refusals legalize(Model& model) override { return rewrite_for_parser(model, release_); }

  uint64_t write(Model& model, const Path& output, std::string_view /*source_format*/) override {
    finish_for_parser(model, release_);
    engine_ = builder_->build(model);
    if (keeps_weights()) {
      write_refit_source(model, output);
      refit_source_ = refit_source_of(output);
    }
    return engine_.bytes;
  }

  std::unique_ptr<Runner> runner(const Model& model, const Path& /*output*/,
                                 const Strings& /*pythons*/) const override {
    return builder_->runner(model);
  }

  Summary summary(const Model& /*model*/) const override {
    const bool is_dump = options_.dumps_network;
    const EngineCheck& checked = builder_->check();
    const Json fields{{"target_format", is_dump ? "onnx-like-trt-network" : "trt"},
                      {"flavor", release_.is_rtx() ? "rtx" : "classic"},
                      {"version", engine_.version},
                      {"targets", engine_.targets},
                      {"layers", engine_.layers},
                      {"profiles", engine_.profiles},
                      {"refit_source", refit_source_.empty() ? Json() : Json(refit_source_.string())},
                      {"checked", checked.runs.empty() ? Json() : Json(checked.runs)},
                      {"values_compared", checked.runs == "engine"}};
    Summary summary{.inputs = engine_.inputs, .outputs = engine_.outputs, .unchecked = "", .fields = json_text(fields)};
    if (is_dump) {
      summary.headline = fmt::format("a network of {}, {} layers", engine_.version, engine_.layers);
      summary.notes = "  The file is for viewing, and is not valid ONNX.\n";
      return summary;
    }
    summary.headline = fmt::format("an engine of {} for {}, {} layers", engine_.version,
                                   fmt::join(engine_.targets, ", "), engine_.layers);
    for (size_t i = 0; i < engine_.profiles.size(); ++i) {
      for (const auto& [name, shapes] : engine_.profiles[i])
        summary.notes +=
            fmt::format("  profile {}, {}: from {} to {}, best at {}\n", i, name, shapes[0], shapes[2], shapes[1]);
    }
    if (!refit_source_.empty())
      summary.notes += fmt::format("  Refit it from {}, since no other weights fit.\n", refit_source_.string());
    summary.notes += what_was_run(checked);
    return summary;
  }

  bool runs_script(const Path& source) const override {
    return source.native().ends_with(".py") || source.native().contains(".py:");
  }

  uint64_t write_from_script(const Path& script) override {
    engine_ = builder_->build_from_script(script);
    return engine_.bytes;
  }

 private:
  bool keeps_weights() const {
    return !options_.dumps_network && (options_.has("--refittable") || options_.has("--strip-plan"));
  }

  BuildOptions options_;
  std::optional<EngineBuilder> builder_;
  Release release_;
  Engine engine_{};
  Path refit_source_;
};

template <bool dumps_network>
std::unique_ptr<TargetWriter> open_writer(const OptionValues& given) {
  return std::make_unique<EngineWriter>(given, dumps_network);
}

}  // namespace

Target engine_target() {
  return {.name = "tensorrt",
          .alias = "trt",
          .title = "TensorRT",
          .extensions = {".engine", ".plan", ".trt"},
          .legalizing_options = release_options(),
          .options = builder_options(),
          .open = open_writer<false>};
}

Target network_target() {
  Target target = engine_target();
  target.name = "onnx-like-trt-network";
  target.alias = "";
  target.extensions.clear();
  target.open = open_writer<true>;
  return target;
}

}  // namespace netgraft::tensorrt
