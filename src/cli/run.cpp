// `run` and `compare`.
#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "check/data_files.hpp"
#include "check/inputs.hpp"
#include "check/wide_range.hpp"
#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/compare_flags.hpp"
#include "cli/data_flags.hpp"
#include "cli/file_flags.hpp"
#include "support/output_transaction.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

struct Options {
  ConvertOptions conversion;
  InputOptions data;
  Path saved_inputs;
  Path saved_outputs;
  int64_t warm_ups = 0;
  Path other;
  std::vector<Path> stored_outputs;
  CompareOptions comparing;
};

/// An ONNX file runs as it is, unless it is to be cut. Anything else is converted first.
std::unique_ptr<OnnxRunner> open_model(ConvertOptions options) {
  const Path& path = options.load.request.path;
  const auto open = [&] {
    const bool is_cut = !options.inputs.empty() || !options.outputs.empty() || !options.pinned.empty() ||
                        !options.renames.empty() || options.batch_size || options.input_size ||
                        !options.op_libraries.empty() || !options.load.onnx.external_data_folder.empty();
    if (!is_cut && format_of(options.load) == "onnx")
      return std::make_unique<OnnxRunner>(load(options.load).model, path.string(), path);
    // Wildcards are for the data alone.
    std::erase_if(options.input_shapes, [](const TensorSpec& spec) { return spec.name.contains('*'); });
    return std::make_unique<OnnxRunner>(convert(load_and_cut(options), options), path.string());
  };
  std::unique_ptr<OnnxRunner> runner;
  naming_model(path, [&] { runner = open(); });
  return runner;
}

void add_run_flags(Command& command, Options& options) {
  add_data_flags(command, options.data);
  command.option("--save-inputs,--save-input-data", "FILE", "Write the inputs as Polygraphy's JSON",
                 store_in(options.saved_inputs));
  add_interface_flags(command, options.conversion);
  add_op_library_flag(command, options.conversion);
}

/// The shapes of the model's inputs are those of the data too.
InputOptions data_for(const Options& options) {
  InputOptions data = options.data;
  std::ranges::copy_if(options.conversion.input_shapes, std::back_inserter(data.shapes),
                       [](const TensorSpec& spec) { return spec.shape.has_value(); });
  return data;
}

void print_run(const SavedRun& run) {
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
  if (wants_json())
    return print_json(
        {{"iterations", seconds.size()}, {"seconds", run.seconds}, {"median_seconds", median}, {"outputs", outputs}});
  fmt::print("{} run{}, median {:.3f} ms, fastest {:.3f} ms. The last gave:\n{}", seconds.size(),
             seconds.size() == 1 ? "" : "s", median * 1e3, seconds[0] * 1e3, printable(lines));
}

void run(const Options& options) {
  const auto model = open_model(options.conversion);
  const InputOptions data = data_for(options);
  const InputSets sets(*model->model()->graph, data);
  std::vector<NamedTensors> fed;
  SavedRun saved{"netgraft"};
  std::string non_finite;
  in_context([&] { return model->label(); }, [&] { model->load(); });
  for (size_t i = 0; i < sets.size(); ++i) {
    const NamedTensors inputs = sets[i];
    for (int64_t k = 0; i == 0 && k < options.warm_ups; ++k) model->outputs(inputs);
    if (options.saved_outputs.empty()) saved.outputs.clear();
    const auto start = std::chrono::steady_clock::now();
    saved.outputs.push_back(model->outputs(inputs));
    saved.seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (!options.saved_inputs.empty()) fed.push_back(inputs);
    for (const auto& [name, tensor] : saved.outputs.back()) {
      if (options.comparing.tolerances.rejects_non_finite && statistics_of(tensor).non_finite > 0) non_finite = name;
    }
  }
  if (!options.saved_inputs.empty()) write_input_file(options.saved_inputs, fed);
  if (!options.saved_outputs.empty()) write_output_file(options.saved_outputs, saved);
  commit_outputs();
  require(non_finite.empty(), "{}: the output '{}' holds NaN or infinity", model->label(), non_finite);
  print_run(saved);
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

void compare(Options& options) {
  if (options.other.empty() == options.stored_outputs.empty())
    throw UsageError("give either a second model or --load-outputs");
  // Unsimplified, a model keeps all the tensors of its source.
  options.conversion.optimize = false;
  const auto first = open_model(options.conversion);
  std::unique_ptr<Runner> second;
  StoredRunner* stored = nullptr;
  InputOptions data = data_for(options);
  if (options.other.empty()) {
    auto results = std::make_unique<StoredRunner>(options.stored_outputs);
    stored = results.get();
    second = std::move(results);
    data.iterations = std::max(data.iterations, stored->size());
  } else {
    ConvertOptions conversion{.input_shapes = options.conversion.input_shapes,
                              .op_libraries = options.conversion.op_libraries,
                              .translators = options.conversion.translators,
                              .optimize = false};
    conversion.load.request.path = options.other;
    second = open_model(conversion);
  }
  Comparison blank{
      .first = first->label(), .second = second->label(), .first_contents = count_contents(*first->model())};
  if (second->model() != nullptr) blank.second_contents = count_contents(*second->model());
  blank.set_roundings(*first->model(), second->model());
  NamedTensors worst_inputs;
  std::vector<NamedTensors> fed;
  const auto attempt = [&](const InputOptions& chosen) {
    const InputSets sets(*first->model()->graph, chosen);
    if (stored != nullptr)
      require(stored->size() == sets.size(), "{} has results for {} sets of inputs, not {}", stored->label(),
              stored->size(), sets.size());
    Comparison result = blank;
    fed.clear();
    for (size_t i = 0; i < sets.size(); ++i) {
      const NamedTensors inputs = sets[i];
      if (stored != nullptr) stored->choose(i);
      compare_outputs(result, inputs, first->outputs(inputs), second->outputs(inputs), options.comparing.tolerances,
                      *first);
      if (!options.saved_inputs.empty()) fed.push_back(inputs);
    }
    worst_inputs = sets[result.worst().input_set];
    return result;
  };
  Comparison comparison = stored != nullptr ? attempt(data) : in_a_telling_range(data, attempt);
  if (stored == nullptr && comparison.matches()) {
    WideRange wide(comparison, options.comparing.tolerances, *first);
    if (const auto mismatch = wide.find_mismatch(data, *first, *second)) {
      add_mismatch(comparison, *mismatch);
      worst_inputs = fed.emplace_back(mismatch->inputs);
    }
    if (!wide.note().empty()) comparison.notes.push_back(wide.note());
  }
  if (!options.saved_inputs.empty()) write_input_file(options.saved_inputs, fed);
  if (!comparison.matches() || !options.comparing.report.empty()) {
    if (stored != nullptr) stored->choose(comparison.worst().input_set);
    trace_difference(comparison, worst_inputs, *first, *second, options.comparing.repro);
  }
  if (!options.comparing.report.empty()) write_report(comparison, options.comparing.report);
  commit_outputs();
  if (wants_json()) print_json(comparison_json(comparison));
  if (!wants_json()) fmt::print("{}", describe(comparison));
  if (!comparison.matches()) throw Mismatch();
}

}  // namespace

void declare_run(Command& program) {
  Command command = program.subcommand(
      "run", "Run a model of any format in ONNX Runtime",
      "Examples:\n"
      "  netgraft run model.onnx --input-shapes 'x:[1,3,224,224]' --iterations 10\n"
      "  netgraft run saved_model --load-inputs images/ --image-scale 1/255 --save-outputs outputs.json");
  auto& options = command.state<Options>();
  command.group("Results");
  command.option("--save-outputs,--save-results", "FILE", "Write the outputs as Polygraphy's JSON",
                 store_in(options.saved_outputs));
  command.option("--warm-up", "N", "Runs before the timed ones",
                 [&](Text text) { options.warm_ups = parse_number(text, 0, INT32_MAX); });
  command.flag("--validate", "Fail on NaN and infinity in the outputs",
               options.comparing.tolerances.rejects_non_finite);
  add_run_flags(command, options);
  add_source_flags(command, options.conversion.load);
  finish_command(command, [&options] { run(options); });
}

void declare_compare(Command& program) {
  Command command =
      program.subcommand("compare", "Compare the results of two models, and name the first node that differs",
                         "Examples:\n"
                         "  netgraft compare before.onnx after.onnx --report report.html\n"
                         "  netgraft compare model.onnx --load-inputs in.json --load-outputs out.json");
  auto& options = command.state<Options>();
  add_source_flags(command, options.conversion.load);
  command.optional_positional("OTHER", "The model to compare it with", store_in(options.other));
  add_compare_flags(command, options.comparing);
  add_overwrite_flag(command);
  command.list("--load-outputs,--load-results", "FILE", "Compare with stored results instead",
               [&](Text text) { options.stored_outputs.emplace_back(text); });
  add_run_flags(command, options);
  finish_command(command, [&options] { compare(options); });
}

}  // namespace netgraft::cli
