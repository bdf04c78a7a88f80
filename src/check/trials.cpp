#include "check/trials.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "analysis/operands.hpp"
#include "builder/conditions.hpp"
#include "check/comparison.hpp"
#include "check/input_shapes.hpp"
#include "ir/copy_model.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "workers/inputs/table_indices.hpp"

namespace netgraft {
namespace {

/// For dynamic dimensions, in the order in which they are tried. Many networks take only multiples of 32, or large
/// images. The last are for sound.
constexpr auto kSizes = std::to_array<int64_t>({64, 96, 224, 256, 16, 32, 512, 576, 3, 5, 1, 2, 8000, 16000});
constexpr int64_t kLargestImage = 576;

bool is_too_large(const std::vector<TensorSpec>& specs) {
  constexpr int64_t kMostElements = int64_t{1} << 22;
  return std::ranges::any_of(specs, [](const TensorSpec& spec) {
    return spec.shape && product(*spec.shape).constant().value_or(INT64_MAX) > kMostElements;
  });
}

bool has_dynamic_dimensions(const Graph& graph) {
  return std::ranges::any_of(required_inputs(graph), [](const Value* x) { return !x->type.fixed_shape(); });
}

bool may_draw_random_numbers(const Node* node) {
  return node->op.starts_with("Random") || node->is("Bernoulli") || node->is("Multinomial") ||
         (node->is("Dropout") && node->input(2) != nullptr);
}

/// The operators don't tell, since a dropout that keeps everything still draws its mask.
void require_repeatable(Runner& source, const Trials::Run& run) {
  constexpr int kRepeats = 3;
  constexpr double kOrderOfSums = 1e-5;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const NamedTensors again = source.outputs(run.inputs);
    for (size_t i = 0; i < std::min(again.size(), run.outputs.size()); ++i) {
      require(
          difference_of(run.outputs[i].second, again[i].second).error() <= kOrderOfSums,
          "it draws random numbers for '{}', so --check can't compare it; turn a dropout off with --set, or cut the "
          "random part off with --inputs or --outputs",
          again[i].first);
    }
  }
}

/// An integer scalar may be a setting, such as a sample rate, that is valid only as one of the numbers it is compared
/// to.
Reals numbers_compared_to(const Value& input) {
  Reals numbers;
  if (!is_integer(input.dtype()) || element_count(input.type.fixed_shape().value_or(Ints{0})) != 1) return numbers;
  for (const auto& [user, index] : input.uses()) {
    const auto number = user->is("Equal") ? constant_scalar(user->input(index == 0 ? 1 : 0)) : std::nullopt;
    if (number && !std::ranges::contains(numbers, *number)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

/// In the order in which they are tried, until the source runs.
std::vector<InputOptions> candidates_for(InputOptions data, const Graph& graph) {
  constexpr size_t kMostSettings = 4;
  data.spans_tables = true;
  std::vector<InputOptions> candidates{data};
  if (!data.is_generated()) return candidates;
  const Values inputs = required_inputs(graph);
  for (size_t choice = 0; choice < kMostSettings; ++choice) {
    InputOptions candidate = candidates.back();
    bool is_new = false;
    for (const Value* input : inputs) {
      const Reals numbers = numbers_compared_to(*input);
      if (data.has_range_for(*input) || choice >= numbers.size()) continue;
      candidate.ranges[input->name] = {numbers[choice], numbers[choice]};
      is_new = true;
    }
    if (is_new) candidates.push_back(candidate);
  }
  // A vector of integers may hold the lengths of sequences, which can't be 0.
  InputOptions lengths = data;
  for (const Value* input : inputs) {
    const bool may_be_lengths = is_integer(input->dtype()) && input->has_rank() && input->rank() == 1;
    if (may_be_lengths && !data.has_range_for(*input) && !rows_indexed_by(*input)) lengths.ranges[input->name] = {2, 2};
  }
  if (lengths.ranges.size() > data.ranges.size()) candidates.push_back(lengths);
  // Ids may also go, with an offset, to a table that is smaller.
  data.spans_tables = false;
  if (std::ranges::any_of(inputs, [](const Value* input) { return rows_indexed_by(*input).has_value(); }))
    candidates.push_back(data);
  return candidates;
}

class Search {
 public:
  Search(Runner& source, const Model& result) : source_(source), result_(result) {
    if (!recorded_conditions(result).empty())
      guarded_ = std::make_unique<ModelRunner>(copy_model(result), "the result");
  }

  /// Returns whether the source ran.
  bool run(const InputOptions& data) {
    if (!data.is_generated() || !data.shapes.empty() || !has_dynamic_dimensions(*result_.graph))
      return try_inputs(data);
    tried_.clear();
    const auto first = std::ranges::find_if(kSizes, [&](int64_t size) { return try_sizes(data, 1, size); });
    if (first == kSizes.end()) return false;
    const auto runs_two = [&](int64_t size) { return try_sizes(data, 2, size); };
    if (std::none_of(first + 1, kSizes.end(), runs_two) && !runs_two(*first))
      log::warning("The source ran at only one of the sizes that were tried. It fails {}", obstacle_);
    return true;
  }

  Trials& trials() { return trials_; }
  const std::string& obstacle() const { return obstacle_; }

 private:
  /// A source needn't notice sizes that it wasn't exported for, but the result stops at them.
  bool meets_conditions(const InputOptions& data) {
    if (guarded_ == nullptr) return true;
    const NamedTensors inputs = InputSets(*result_.graph, data)[0];
    try {
      guarded_->outputs(inputs);
      return true;
    } catch (const Error& error) {
      if (!is_broken_condition(error.what())) return true;
      if (obstacle_.empty()) obstacle_ = fmt::format("on {}, {}", shapes_in(inputs), error.what());
      return false;
    }
  }

  /// The `usual` one, unless the result's conditions ask for more.
  int64_t batch_for(int64_t usual, int64_t size, InputOptions data) {
    if (guarded_ == nullptr) return usual;
    constexpr int64_t kLargestBatch = 32;
    for (const int64_t batch : {usual, usual * 8, std::min(size, kLargestBatch)}) {
      data.shapes = InputShapes(result_, batch, size).specs();
      if (meets_conditions(data)) return batch;
    }
    return usual;
  }

  /// The source is asked before each correction, so that a size which the conversion fixed by mistake still shows.
  bool try_sizes(InputOptions data, int64_t batch, int64_t size) {
    if (size > kLargestImage && is_too_large(InputShapes(result_, batch, size).specs())) return false;
    InputShapes shapes(result_, batch_for(batch, size, data), size);
    do {
      data.shapes = shapes.specs();
      std::string key;
      for (const TensorSpec& spec : data.shapes) key += to_string(spec.shape.value_or(Shape()));
      if (tried_.insert(key).second && meets_conditions(data) && try_inputs(data)) return true;
    } while (shapes.resolve_conflict());
    return false;
  }

  bool try_inputs(const InputOptions& data) {
    const InputSets sets(*result_.graph, data);
    std::vector<Trials::Run> runs;
    for (size_t i = 0; i < sets.size(); ++i) {
      const NamedTensors inputs = sets[i];
      try {
        runs.push_back({inputs, source_.outputs(inputs)});
      } catch (const Error& error) {
        const std::string text = fmt::format("on {}, {}", shapes_in(inputs), error.what());
        log::verbose("The source fails {}", text);
        if (obstacle_.empty()) obstacle_ = text;
        return false;
      }
    }
    if (trials_.runs.empty()) trials_.data = data;
    std::ranges::move(runs, std::back_inserter(trials_.runs));
    return true;
  }

  Runner& source_;
  const Model& result_;
  /// Runs the result, if that has conditions.
  std::unique_ptr<ModelRunner> guarded_;
  Trials trials_;
  std::set<std::string> tried_;
  std::string obstacle_;
};

}  // namespace

Trials run_source(Runner& source, const Model& result, InputOptions data) {
  Search search(source, result);
  const auto runs = [&](const InputOptions& candidate) { return search.run(candidate); };
  const bool has_run = std::ranges::any_of(candidates_for(std::move(data), *result.graph), runs);
  require(has_run,
          "the source doesn't run {}\n  If the inputs are to blame, give others with --check-shapes, --val-range or "
          "--load-inputs",
          search.obstacle());
  if (std::ranges::any_of(result.graph->all_nodes(), may_draw_random_numbers))
    require_repeatable(source, search.trials().runs[0]);
  return std::move(search.trials());
}

}  // namespace netgraft
