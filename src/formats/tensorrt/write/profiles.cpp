#include "formats/tensorrt/write/profiles.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/infer.hpp"
#include "ir/copy_model.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::tensorrt {
namespace {

using Bounds = std::array<std::optional<Ints>, kBoundNames.size()>;
using Naming = std::function<std::string(const std::string&)>;

std::array<Ints, kBoundNames.size()> filled(const std::string& input, const Bounds& given) {
  const Ints usual = given[1].value_or(given[2].value_or(given[0].value_or(Ints())));
  std::array all{given[0].value_or(usual), usual, given[2].value_or(usual)};
  const auto is_ordered = [](const Ints& a, const Ints& b) { return std::ranges::equal(a, b, std::less_equal()); };
  require(is_ordered(all[0], all[1]) && is_ordered(all[1], all[2]),
          "the shapes of '{}' must have one rank, and grow from min {} over opt {} to max {}", input, all[0], all[1],
          all[2]);
  return all;
}

std::vector<Profile> gathered(const ProfileSpecs& specs, const Naming& input_named) {
  std::vector<std::map<std::string, Bounds>> given;
  std::array<size_t, kBoundNames.size()> counts{};
  for (size_t bound = 0; bound < specs.size(); ++bound) {
    for (const TensorSpec& spec : specs[bound]) {
      const auto sizes = spec.shape ? to_ints(*spec.shape) : std::nullopt;
      require(sizes.has_value(), "--trt-{}-shapes needs numbers for '{}'", kBoundNames[bound], spec.name);
      const std::string input = input_named(spec.name);
      if (counts[bound] == 0 || given[counts[bound] - 1][input][bound]) ++counts[bound];
      given.resize(std::max(given.size(), counts[bound]));
      given[counts[bound] - 1][input][bound] = sizes;
    }
  }
  require(
      std::ranges::all_of(counts, [&](size_t count) { return count == 0 || count == given.size(); }),
      "--trt-min-shapes, --trt-opt-shapes and --trt-max-shapes give {} profiles; repeat each once for every profile",
      counts);
  std::vector<Profile> profiles;
  for (const auto& bounds : given) {
    Profile& profile = profiles.emplace_back();
    for (const auto& [input, shapes] : bounds) profile[input] = filled(input, shapes);
  }
  return profiles;
}

/// An integer scalar or vector of a fixed length that isn't given its own shape.
bool is_given_values(const Value& input, const Ints& given) {
  const auto shape = input.type.fixed_shape();
  return is_integer(input.dtype()) && shape && shape->size() <= 1 && element_count(*shape) == std::ssize(given) &&
         *shape != given;
}

void check_bound(const Model& model, const Profile& profile, size_t bound) {
  Model trial = copy_model(model);
  std::map<std::string, int64_t> named_sizes;
  for (Value* input : trial.graph->inputs()) {
    const auto found = profile.find(input->name);
    if (found == profile.end() || is_given_values(*input, found->second[bound])) continue;
    const Ints& sizes = found->second[bound];
    const auto fits = [&](Dim size, int64_t given) {
      return size.is_constant()
                 ? size == given
                 : !size.is_named() || named_sizes.emplace(size.to_string(), given).first->second == given;
    };
    require(!input->has_rank() || std::ranges::equal(input->shape(), sizes, fits),
            "{} doesn't fit the input '{}', which is {}; --input-shapes makes dimensions dynamic", sizes, input->name,
            input->type.to_string());
    input->type.shape = to_shape(sizes);
  }
  infer_model(trial);
}

}  // namespace

std::vector<Profile> profiles_as_given(const ProfileSpecs& specs) {
  return gathered(specs, [](const std::string& name) { return name; });
}

std::vector<Profile> complete_profiles(const Model& model, const ProfileSpecs& specs) {
  const Values inputs = required_inputs(*model.graph);
  const Strings names = names_of(inputs);
  std::vector<Profile> profiles = gathered(specs, [&](const std::string& name) {
    if (name.empty() && names.size() == 1) return names[0];
    const std::string full = std::ranges::contains(names, name + ":0") ? name + ":0" : name;
    require(std::ranges::contains(names, full), "a profile names '{}', but the inputs are {}", name,
            quoted_list(names));
    return full;
  });
  const auto is_open = [](const Value* input) { return !input->type.fixed_shape(); };
  if (profiles.empty() && std::ranges::any_of(inputs, is_open)) profiles.emplace_back();
  for (Profile& profile : profiles) {
    for (const Value* input : inputs) {
      if (!is_open(input) || profile.contains(input->name)) continue;
      Ints sizes;
      for (const Dim size : input->shape()) sizes.push_back(size.constant().value_or(1));
      log::warning(
          "The engine will take '{}' only as {}; give its range with --trt-min-shapes, --trt-opt-shapes and "
          "--trt-max-shapes",
          input->name, sizes);
      profile[input->name].fill(sizes);
    }
    for (size_t bound = 0; bound < kBoundNames.size(); ++bound) {
      in_context(
          [&] { return fmt::format("--trt-{}-shapes of profile {}", kBoundNames[bound], &profile - profiles.data()); },
          [&] { check_bound(model, profile, bound); });
    }
  }
  return profiles;
}

}  // namespace netgraft::tensorrt
