#include "formats/tensorrt/write/output_check.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/infer.hpp"
#include "ir/copy_model.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "workers/probe.hpp"

namespace netgraft::tensorrt {
namespace {

/// Whether TensorRT has a number for a size that the graph leaves to the data.
bool is_more_certain(const Type& parsed, const Type& inferred) {
  if (!parsed.shape) return false;
  if (!inferred.shape) return true;
  for (size_t axis = 0; axis < std::min(parsed.shape->size(), inferred.shape->size()); ++axis) {
    if ((*parsed.shape)[axis].is_constant() && !(*inferred.shape)[axis].is_constant()) return true;
  }
  return false;
}

/// What the outputs are in a run on generated data. Empty if the model doesn't run on that.
std::vector<Type> types_in_a_run(const Model& model) {
  Strings names;
  for (size_t i = 0; i < model.graph->outputs().size(); ++i) names.push_back(model.graph->output_info(i).name);
  try {
    const log::Muted quiet;
    return probe_types(model, names, {}, std::filesystem::temp_directory_path());
  } catch (const Error& error) {
    log::verbose("The shapes of the outputs can't be found by running the model: {}", error.what());
    return {};
  }
}

bool have_same_shape(const Type& a, const Type& b) {
  const auto may_be_equal = [](Dim x, Dim y) { return !x.is_constant() || !y.is_constant() || x == y; };
  return !a.shape || !b.shape || std::ranges::equal(*a.shape, *b.shape, may_be_equal);
}

}  // namespace

std::vector<InputSizes> sizes_to_check(const Model& model, const std::vector<Profile>& profiles) {
  if (profiles.empty()) return {InputSizes()};
  std::vector<InputSizes> samples;
  for (const Profile& profile : profiles) {
    std::array<InputSizes, kBoundNames.size() + 1> found;
    for (const Value* input : required_inputs(*model.graph)) {
      if (input->type.fixed_shape()) continue;
      const auto& bounds = profile.at(input->name);
      for (size_t bound = 0; bound < bounds.size(); ++bound) found[bound][input->name] = bounds[bound];
      Ints& next = found.back()[input->name];
      std::ranges::transform(bounds.front(), bounds.back(), std::back_inserter(next),
                             [](int64_t lowest, int64_t highest) { return std::min(lowest + 1, highest); });
    }
    for (const InputSizes& sizes : found) {
      if (!std::ranges::contains(samples, sizes)) samples.push_back(sizes);
    }
  }
  return samples;
}

void require_same_outputs(const Model& model, const InputSizes& sizes,
                          const std::vector<std::pair<std::string, Type>>& parsed) {
  Model fixed = copy_model(model);
  Graph& graph = *fixed.graph;
  for (Value* input : graph.inputs()) {
    if (sizes.contains(input->name)) input->type.shape = to_shape(sizes.at(input->name));
  }
  try {
    infer_model(fixed);
  } catch (const Error& error) {
    log::verbose("The model doesn't take the sizes {}: {}", sizes, error.what());
    return;
  }
  require(parsed.size() == graph.outputs().size(), "TensorRT gives it {} outputs in place of {}", parsed.size(),
          graph.outputs().size());
  std::optional<std::vector<Type>> observed;
  for (size_t i = 0; i < parsed.size(); ++i) {
    const std::string& name = graph.output_info(i).name;
    const Type& theirs = parsed[i].second;
    Type ours = graph.outputs()[i]->type;
    require(!ours.is_known() || !theirs.is_known() || ours.dtype == theirs.dtype,
            "TensorRT would give the output '{0}' as {1}, not {2}, so no engine is written; to accept that type, add "
            "--tensor-dtypes {0}:{1}",
            name, theirs.dtype, ours.dtype);
    if (is_more_certain(theirs, ours)) {
      if (!observed) observed = types_in_a_run(fixed);
      if (!observed->empty()) ours = observed->at(i);
    }
    require(
        have_same_shape(ours, theirs),
        "TensorRT would give the output '{}' as {}, where the graph gives {}{}, so no engine is written. It reads a "
        "node on the way otherwise than ONNX does; --to onnx-like-trt-network shows its shapes, and --op-library "
        "replaces a node",
        name, theirs.to_string(), ours.to_string(), sizes.empty() ? "" : fmt::format(" for the inputs {}", sizes));
  }
}

}  // namespace netgraft::tensorrt
