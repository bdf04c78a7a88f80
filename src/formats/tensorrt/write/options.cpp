#include "formats/tensorrt/write/options.hpp"

#include <algorithm>

#include "platform/error.hpp"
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

}  // namespace

Release BuildOptions::named_release() const {
  const Release newest = Release::newest(flavor.value_or(Flavor::Classic));
  return {newest.flavor, version.value_or(newest.version), truncates_nms};
}

Needs BuildOptions::needs() const {
  Needs needs{
      .known_ranks = true, .frozen_weights = true, .opset_for_precision = true, .integer_form = IntegerForm::Engine};
  const std::vector<Profile> given = profiles_as_given(profiles);
  if (given.empty()) return needs;
  for (const auto& [name, bounds] : given[0]) needs.data_shapes.push_back({name, to_shape(bounds[1])});
  return needs;
}

OptionRows release_options() {
  using enum Option::Takes;
  return {
      {"--trt-flavor", One, "classic|rtx", "TensorRT, or TensorRT for RTX; their engines aren't interchangeable"},
      {"--trt-version", One, "VERSION",
       "Such as 10.3 for JetPack 6, or 8.5 for JetPack 5 (default: the installed one)"},
      {"--trt-truncate-nms", Nothing, "", "Accept that NonMaxSuppression sees only the best 5,000 candidates"},
  };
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
  given.for_each("--trt-version", [&](const std::string& text) {
    const Version version = options.version.emplace(parse_version(text));
    const Flavor flavor = version.major < 5 ? Flavor::Rtx : Flavor::Classic;
    if (options.flavor.value_or(flavor) != flavor)
      throw UsageError(fmt::format("that flavour has no version {}", text));
    if (flavor == Flavor::Classic && version < kOldestClassic)
      throw UsageError(fmt::format("TensorRT {} is too old; netgraft knows the rules from 8.5 on", text));
    options.flavor = flavor;
  });
  options.truncates_nms = given.has("--trt-truncate-nms");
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

}  // namespace netgraft::tensorrt
