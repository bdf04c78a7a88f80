#include "formats/tensorrt/write/target.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/tensorrt/write/engine.hpp"
#include "inspect/json.hpp"
#include "ir/copy_model.hpp"
#include "support/log.hpp"

namespace netgraft::tensorrt {
namespace {

std::string flag_of_bound(size_t bound) { return fmt::format("--trt-{}-shapes", kBoundNames[bound]); }

Option option_of(const Setting& setting) {
  Option option{std::string(setting.flags), setting.takes, std::string(setting.value_name), std::string(setting.help)};
  if (setting.action == "save_cache") option.role = Option::Role::Cache;
  // Saving adds to the timings that are there.
  if (setting.action == "load_cache") option.updated_by = "--save-timing-cache";
  return option;
}

OptionRows builder_options() {
  using enum Option::Takes;
  OptionRows rows;
  for (size_t bound = 0; bound < kBoundNames.size(); ++bound) {
    rows.push_back({flag_of_bound(bound), Several, "NAME:[1,3,224,224]",
                    "One bound of a profile; repeat the three for more profiles"});
  }
  std::ranges::transform(settings(), std::back_inserter(rows), option_of);
  rows.push_back({"--strongly-typed", Nothing, "", "Accepted; networks always are"});
  rows.push_back({"--precision-constraints", One, "NAME", "Accepted; types are always obeyed"});
  return rows;
}

BuildOptions build_options_of(const OptionValues& given) {
  BuildOptions options;
  if (const auto flavor = given.last("--trt-flavor")) options.flavor = flavor == "rtx" ? Flavor::Rtx : Flavor::Classic;
  for (size_t bound = 0; bound < kBoundNames.size(); ++bound) {
    given.for_each(flag_of_bound(bound),
                   [&](const std::string& text) { options.profiles[bound].push_back(parse_shape_spec(text)); });
  }
  for (const auto& [name, value] : given) {
    const auto setting = std::ranges::find(settings(), name, [](const Setting& row) { return option_of(row).name(); });
    if (setting == settings().end()) continue;
    auto choice = std::ranges::find(options.choices, &*setting, &Choice::setting);
    if (choice == options.choices.end()) choice = options.choices.insert(choice, {&*setting});
    if (!value.empty()) choice->values.push_back(value);
  }
  for (const char* flag : {"--strongly-typed", "--precision-constraints"}) {
    if (given.has(flag)) log::info("{} is not needed: the types are in the graph, and always binding", flag);
  }
  return options;
}

class EngineWriter final : public TargetWriter {
 public:
  EngineWriter(const OptionValues& given, bool dumps_network) : options_(build_options_of(given)) {
    options_.dumps_network = dumps_network;
  }

  Needs needs() const override {
    Needs needs{
        .known_ranks = true, .frozen_weights = true, .opset_for_precision = true, .integer_form = IntegerForm::Engine};
    const std::vector<Profile> profiles = profiles_as_given(options_.profiles);
    if (profiles.empty()) return needs;
    for (const auto& [name, bounds] : profiles[0]) needs.data_shapes.push_back({name, to_shape(bounds[1])});
    return needs;
  }

  void prepare(const Path& output, const Strings& pythons) override { builder_.emplace(options_, pythons, output); }
  Refusals objections(const Model& model) const override { return refusals_of(model, flavor()); }
  Refusals legalize(Model& model) override { return rewrite_for_parser(model, flavor()); }

  uint64_t write(Model& model, const Path& /*output*/, std::string_view /*source_format*/) override {
    engine_ = builder_->build(model);
    return engine_.bytes;
  }

  /// The machine may have no GPU, so the model stands in for the engine.
  std::unique_ptr<Runner> runner(const Model& model, const Path& /*output*/,
                                 const Strings& /*pythons*/) const override {
    return std::make_unique<ModelRunner>(copy_model(model), "the ONNX model for TensorRT");
  }

  Summary summary(const Model& /*model*/) const override {
    const bool is_dump = options_.dumps_network;
    const Json fields{{"target_format", is_dump ? "onnx-like-trt-network" : "trt"},
                      {"flavor", engine_.flavor == Flavor::Rtx ? "rtx" : "classic"},
                      {"version", engine_.version},
                      {"targets", engine_.targets},
                      {"layers", engine_.layers},
                      {"profiles", engine_.profiles},
                      {"values_compared", false}};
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
    summary.notes += "  The engine was not run, so its values were not compared with the source's.\n";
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
  Flavor flavor() const { return builder_ ? builder_->flavor() : options_.flavor.value_or(Flavor::Classic); }

  BuildOptions options_;
  std::optional<EngineBuilder> builder_;
  Engine engine_{};
};

template <bool dumps_network>
std::unique_ptr<TargetWriter> open_writer(const OptionValues& given) {
  return std::make_unique<EngineWriter>(given, dumps_network);
}

}  // namespace

Target engine_target() {
  const Option flavor{"--trt-flavor", Option::Takes::One, "classic|rtx",
                      "TensorRT, or TensorRT for RTX; their engines aren't interchangeable"};
  return {.name = "tensorrt",
          .alias = "trt",
          .title = "TensorRT",
          .extensions = {".engine", ".plan", ".trt"},
          .legalizing_options = {flavor},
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
