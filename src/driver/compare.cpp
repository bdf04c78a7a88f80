#include "driver/compare.hpp"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "check/compare_options.hpp"
#include "check/comparison_json.hpp"
#include "check/wide_range.hpp"
#include "driver/files.hpp"
#include "driver/pipeline.hpp"
#include "driver/source_options.hpp"
#include "driver/source_runner.hpp"
#include "platform/output_transaction.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"
#include "workers/data_files.hpp"
#include "workers/inputs/input_options.hpp"

namespace netgraft {
namespace {

using Text = const std::string&;

struct RunnableModel {
  /// For a compiled model it has only the interface, and can't run.
  std::unique_ptr<ModelRunner> translation;
  /// It may be null.
  std::unique_ptr<Runner> framework;
  bool is_compiled = false;

  Runner& runner() const { return framework ? *framework : *translation; }
  const Model& model() const { return *translation->model(); }
};

std::unique_ptr<Runner> start_framework(const OpenSource& opened, const Pipeline& pipeline, const Graph& graph) {
  require(!opened.frontend->worker.empty(), "netgraft can't run {} itself; leave out --in-framework",
          opened.frontend->title);
  ResultInterface interface{.inputs = names_of(graph.inputs()), .stated = opened->stated_inputs()};
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    interface.outputs.push_back(graph.output_info(i).name);
    interface.output_types.push_back(graph.outputs()[i]->type);
  }
  return source_runner(opened, pipeline, interface);
}

/// A file in the IR's own operators runs as it is, unless it is to be cut. Anything else is converted first.
RunnableModel open_model(SourceRequest request, const Feeding& feeding, bool optimizes) {
  request.pythons = feeding.data.pythons;
  const InterfaceEdits& edits = request.edits;
  const bool is_cut = !edits.inputs.empty() || !edits.outputs.empty() || !edits.pinned.empty() ||
                      !edits.renames.empty() || edits.batch_size || edits.input_size ||
                      !request.operators.libraries.empty() || !request.options.empty();
  // Wildcards are for the data alone.
  std::erase_if(request.edits.input_shapes, [](const TensorSpec& spec) { return spec.name.contains('*'); });
  RunnableModel runnable;
  naming_model(request.path, [&] {
    const OpenSource opened = open_source(request);
    const std::string label = request.path.string();
    const Pipeline pipeline{.source = request, .graph = {.optimize = optimizes}, .data = feeding.data};
    runnable.is_compiled = opened.frontend->is_compiled;
    if (runnable.is_compiled) {
      pipeline.cut(opened);
      runnable.translation = std::make_unique<ModelRunner>(opened->outline(), label);
    } else if (!is_cut && opened.frontend->is_native()) {
      runnable.translation = std::make_unique<ModelRunner>(std::move(opened->interface()), label, request.path);
    } else {
      runnable.translation = std::make_unique<ModelRunner>(pipeline.convert(opened).model, label);
    }
    if (runnable.is_compiled || (feeding.in_framework && !opened.frontend->is_native()))
      runnable.framework = start_framework(opened, pipeline, *runnable.model().graph);
  });
  return runnable;
}

void add_feeding_options(OptionTable& table, Feeding& request) {
  table.flag("--in-framework", "Run a model in its own framework or runtime, and not as ONNX", request.in_framework);
  add_input_options(table, request.data);
  table
      .option("--save-inputs,--save-input-data", "FILE", "Write the inputs as Polygraphy's JSON",
              store_in(request.saved_inputs))
      .role = Option::Role::Output;
  add_interface_options(table, request.source.edits);
  add_op_library_options(table, request.source.operators);
  add_source_options(table, request.source);
}

/// The shapes of the model's inputs are those of the data too.
InputOptions data_for(const Feeding& request) {
  InputOptions data = request.data;
  std::ranges::copy_if(request.source.edits.input_shapes, std::back_inserter(data.shapes),
                       [](const TensorSpec& spec) { return spec.shape.has_value(); });
  return data;
}

void require_same_inputs(const RunnableModel& first, const RunnableModel& second) {
  for (const Value* x : required_inputs(*first.model().graph)) {
    for (const Value* y : required_inputs(*second.model().graph)) {
      if (x->name != y->name || !x->has_rank() || !y->has_rank()) continue;
      const auto may_agree = [](const Dim& a, const Dim& b) { return !a.differs_from(b); };
      // A framework runs another batch in pieces.
      require(std::ranges::equal(x->shape() | std::views::drop(1), y->shape() | std::views::drop(1), may_agree),
              "the input '{}' is {} in {}, but {} in {}. To check a result that has another layout or size than its "
              "source, convert it with --check",
              x->name, x->type.to_string(), first.translation->label(), y->type.to_string(),
              second.translation->label());
    }
  }
}

Report report_of_run(const SavedRun& run) {
  Reals seconds = run.seconds;
  std::ranges::sort(seconds);
  const double median = (seconds[seconds.size() / 2] + seconds[(seconds.size() - 1) / 2]) / 2;
  Json outputs = Json::array();
  std::string lines;
  for (const auto& [name, tensor] : run.outputs.back()) {
    const Statistics numbers = statistics_of(tensor);
    outputs.emplace_back(tensor_json(name, Type::of(tensor))).update(statistics_json(numbers));
    lines += fmt::format("  {}: {}", name, Type::of(tensor).to_string());
    if (is_arithmetic(tensor.dtype()) && tensor.count() > numbers.non_finite)
      lines += fmt::format(", from {:.5g} to {:.5g}, mean {:.5g}, deviation {:.5g}", numbers.lowest, numbers.highest,
                           numbers.mean, numbers.deviation);
    lines += numbers.non_finite > 0 ? fmt::format(", {} NaN or infinite\n", numbers.non_finite) : "\n";
  }
  const Json json{
      {"iterations", seconds.size()}, {"seconds", run.seconds}, {"median_seconds", median}, {"outputs", outputs}};
  return report_of(fmt::format("{} run{}, median {:.3f} ms, fastest {:.3f} ms. The last gave:\n{}", seconds.size(),
                               seconds.size() == 1 ? "" : "s", median * 1e3, seconds[0] * 1e3, printable(lines)),
                   json_text(json));
}

class StoredRunner final : public Runner {
 public:
  explicit StoredRunner(const std::vector<Path>& files) : label_(files[0].string()) {
    for (const Path& file : files) {
      const std::vector<SavedRun> runs = read_output_file(file);
      require(!runs.empty(), "{}: it holds no results", file.string());
      sets_.insert(sets_.end(), runs[0].outputs.begin(), runs[0].outputs.end());
    }
  }

  std::string label() const override { return label_; }
  size_t size() const { return sets_.size(); }
  void choose(size_t set) { chosen_ = set; }
  NamedTensors outputs(const NamedTensors&) override { return sets_.at(chosen_); }
  /// Polygraphy stores these with `--onnx-outputs mark all`.
  NamedTensors inner(const NamedTensors&, const Strings& names) override {
    NamedTensors found = sets_.at(chosen_);
    std::erase_if(found, [&](const auto& entry) { return !std::ranges::contains(names, entry.first); });
    return found;
  }

 private:
  std::string label_;
  std::vector<NamedTensors> sets_;
  size_t chosen_ = 0;
};

}  // namespace

void add_options(OptionTable& table, RunRequest& request) {
  table.group("Results");
  table
      .option("--save-outputs,--save-results", "FILE", "Write the outputs as Polygraphy's JSON",
              store_in(request.saved_outputs))
      .role = Option::Role::Output;
  table.option("--warm-up", "N", "Runs before the timed ones",
               [&](Text text) { request.warm_ups = parse_number(text, 0, INT32_MAX); });
  table.flag("--validate", "Fail on NaN and infinity in the outputs", request.rejects_non_finite);
  add_feeding_options(table, request);
}

void add_options(OptionTable& table, CompareRequest& request) {
  add_compare_options(table, request.comparing);
  add_overwrite_option(table);
  table.list("--load-outputs,--load-results", "FILE", "Compare with stored results instead",
             [&](Text text) { request.stored_outputs.emplace_back(text); });
  add_feeding_options(table, request);
  table.positional("OTHER", "The model to compare it with", store_in(request.other)).is_required = false;
}

Report run_model(const RunRequest& request) {
  const RunnableModel runnable = open_model(request.source, request, true);
  Runner& model = runnable.runner();
  const InputOptions data = data_for(request);
  const InputSets sets(*runnable.model().graph, data);
  std::vector<NamedTensors> fed;
  SavedRun saved{"netgraft"};
  std::string non_finite;
  if (!runnable.framework) in_context([&] { return model.label(); }, [&] { runnable.translation->load(); });
  for (size_t i = 0; i < sets.size(); ++i) {
    const NamedTensors inputs = sets[i];
    if (i == 0) {
      for (int64_t k = 0; k < request.warm_ups; ++k) model.outputs(inputs);
    }
    if (request.saved_outputs.empty()) saved.outputs.clear();
    const auto start = std::chrono::steady_clock::now();
    saved.outputs.push_back(model.outputs(inputs));
    saved.seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (!request.saved_inputs.empty()) fed.push_back(inputs);
    for (const auto& [name, tensor] : saved.outputs.back()) {
      if (request.rejects_non_finite && statistics_of(tensor).non_finite > 0) non_finite = name;
    }
  }
  if (!request.saved_inputs.empty()) write_input_file(request.saved_inputs, fed);
  if (!request.saved_outputs.empty()) write_output_file(request.saved_outputs, saved);
  commit_outputs();
  require(non_finite.empty(), "{}: the output '{}' holds NaN or infinity", model.label(), non_finite);
  return report_of_run(saved);
}

Report compare(const CompareRequest& request) {
  if (request.other.empty() == request.stored_outputs.empty())
    throw UsageError("give either a second model or --load-outputs");
  // Unsimplified, a model keeps all the tensors of its source.
  RunnableModel first = open_model(request.source, request, false);
  RunnableModel other;
  StoredRunner* stored = nullptr;
  InputOptions data = data_for(request);
  if (request.other.empty()) {
    auto results = std::make_unique<StoredRunner>(request.stored_outputs);
    stored = results.get();
    other.framework = std::move(results);
    data.iterations = std::max(data.iterations, stored->size());
  } else {
    other = open_model({.path = request.other,
                        .edits = {.input_shapes = request.source.edits.input_shapes},
                        .operators = request.source.operators},
                       request, false);
    require_same_inputs(first, other);
    // The first guides the comparison, for which it needs a graph.
    if (first.is_compiled) std::swap(first, other);
  }
  Runner& second = other.runner();
  const Model* second_model = other.translation && !other.is_compiled ? &other.model() : nullptr;
  const auto label_of = [](const RunnableModel& side) {
    return side.framework && side.translation
               ? fmt::format("{} in {}", side.translation->label(), side.framework->label())
               : side.runner().label();
  };
  Comparison blank{
      .first = label_of(first), .second = label_of(other), .first_contents = count_contents(first.model())};
  if (second_model != nullptr) blank.second_contents = count_contents(*second_model);
  blank.set_roundings(first.model(), second_model);
  Runner& guide = first.is_compiled ? first.runner() : *first.translation;
  NamedTensors worst_inputs;
  std::vector<NamedTensors> fed;
  const auto attempt = [&](const InputOptions& chosen) {
    const InputSets sets(*first.model().graph, chosen);
    if (stored != nullptr)
      require(stored->size() == sets.size(), "{} has results for {} sets of inputs, not {}", stored->label(),
              stored->size(), sets.size());
    Comparison result = blank;
    fed.clear();
    for (size_t i = 0; i < sets.size(); ++i) {
      const NamedTensors inputs = sets[i];
      if (stored != nullptr) stored->choose(i);
      compare_outputs(result, inputs, first.runner().outputs(inputs), second.outputs(inputs),
                      request.comparing.tolerances, guide);
      if (!request.saved_inputs.empty()) fed.push_back(inputs);
    }
    worst_inputs = sets[result.worst().input_set];
    return result;
  };
  Comparison comparison = stored != nullptr ? attempt(data) : in_a_telling_range(data, attempt);
  if (stored == nullptr && comparison.matches()) {
    WideRange wide(comparison, request.comparing.tolerances, guide);
    if (const auto mismatch = wide.find_mismatch(data, first.runner(), second)) {
      add_mismatch(comparison, *mismatch);
      worst_inputs = fed.emplace_back(mismatch->inputs);
    }
    if (!wide.note().empty()) comparison.notes.push_back(wide.note());
  }
  if (!request.saved_inputs.empty()) write_input_file(request.saved_inputs, fed);
  if (!first.is_compiled && (!comparison.matches() || !request.comparing.report.empty())) {
    if (stored != nullptr) stored->choose(comparison.worst().input_set);
    trace_difference(comparison, worst_inputs, *first.translation, second, request.comparing.repro);
  }
  if (!request.comparing.report.empty()) write_report(comparison, request.comparing.report);
  commit_outputs();
  return report_of(describe(comparison), json_text(comparison_json(comparison)), comparison.matches());
}

}  // namespace netgraft
