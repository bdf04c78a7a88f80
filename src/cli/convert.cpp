#include "pipeline/convert.hpp"

#include <algorithm>
#include <thread>

#include "check/conversion_check.hpp"
#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/compare_flags.hpp"
#include "cli/data_flags.hpp"
#include "cli/file_flags.hpp"
#include "cli/precision_flags.hpp"
#include "cli/results.hpp"
#include "cli/tensorrt_flags.hpp"
#include "frameworks/paddle/writer/writer.hpp"
#include "lowering/lowering.hpp"
#include "lowering/user_operators.hpp"
#include "onnx/schema.hpp"
#include "onnx/weight_files.hpp"
#include "support/log.hpp"
#include "support/output_transaction.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

/// Opsets 7 and 8 are out of reach for most models, but some old runtimes take nothing else.
constexpr int kOldestTarget = 7;

struct Options {
  ConvertOptions conversion;
  Path output;
  std::string target;
  OnnxWriteOptions write;
  paddle::WriteOptions paddle;
  bool has_paddle_layout = false;
  PrecisionFlags precision;
  tensorrt::BuildOptions engine;
  bool checks = false;
  CheckOptions check;
};

bool is_for_tensorrt(const Options& options) { return options.target.contains("trt"); }

std::string target_for(const Path& output) {
  const std::string extension = lowercase(output.extension().string());
  if (extension == ".onnx") return "onnx";
  if (extension == ".engine" || extension == ".plan" || extension == ".trt") return "trt";
  throw UsageError(
      fmt::format("'{}' doesn't end in .onnx, .engine or .plan; say what to write with --to", output.string()));
}

void check_flags_for_target(const Options& options) {
  const ConvertOptions& conversion = options.conversion;
  const bool reduces = conversion.precision && conversion.precision->dtype != DType::Float32;
  const bool has_onnx_flags = conversion.opset || conversion.first_opset || reduces || conversion.after_precision ||
                              conversion.keep_unsupported || options.write.external_data;
  if (options.target == "paddle" && has_onnx_flags) {
    throw UsageError(
        "--opset, lower precisions, --keep-unsupported and --save-external-data are for ONNX, not for Paddle");
  }
  const tensorrt::BuildOptions& engine = options.engine;
  const bool has_engine_flags = engine.flavor || !engine.choices.empty() ||
                                !std::ranges::all_of(engine.profiles, [](const auto& specs) { return specs.empty(); });
  if (has_engine_flags && !is_for_tensorrt(options))
    throw UsageError("the flags for TensorRT go with -o FILE.engine or --to trt");
  if (conversion.opset && conversion.first_opset) throw UsageError("--opset and --min-opset exclude each other");
  if (options.has_paddle_layout && options.target != "paddle")
    throw UsageError("--paddle-layout goes with --to paddle");
  if (options.paddle.merges_parameters && !options.paddle.is_legacy)
    throw UsageError("--params-merge goes with --paddle-layout legacy");
}

void check_flags_for_checking(const Options& options) {
  const CompareOptions& comparing = options.check.comparing;
  const bool is_asked_for = !comparing.report.empty() || !comparing.repro.empty() ||
                            !comparing.tolerances.absolute.empty() || !comparing.tolerances.relative.empty() ||
                            comparing.tolerances.rejects_non_finite;
  if (is_asked_for && !options.checks)
    throw UsageError("--report, --save-repro, --validate and tolerances go with --check");
}

void plan_files(const Options& options) {
  const Path& source = options.conversion.load.request.path;
  std::error_code ignored;
  const bool is_in_place = is_regular_file(source, ignored) && equivalent(source, options.output, ignored);
  if (is_in_place && options.checks) throw UsageError("--check needs the source, so the result can't replace it");
  if (is_in_place && options.target != "onnx")
    throw UsageError("the result would replace the source, and only ONNX may replace ONNX");
  if (options.target == "onnx") plan_weight_files(options.output, options.write);
  if (options.target == "paddle") paddle::plan_files(options.output, options.paddle);
}

/// Returns where the result is. One that has failed its check replaces nothing.
Path commit_result(const Path& output, bool has_failed) {
  const auto aside = has_failed ? OutputTransaction::current().put_aside(output) : std::nullopt;
  if (aside)
    log::warning("The check failed, so {} stays as it was. The result is kept as {}", output.string(), aside->string());
  commit_outputs();
  return aside.value_or(output);
}

/// X2Paddle names the class after the source.
std::string class_name_for(std::string_view format) {
  if (format == "onnx" || format == "tensorflow") return format == "onnx" ? "ONNXModel" : "TFModel";
  return fmt::format("{}{}Model", static_cast<char>(std::toupper(format[0])), format.substr(1));
}

void prepare_for_tensorrt(Options& options, tensorrt::Flavor flavor) {
  ConvertOptions& conversion = options.conversion;
  conversion.freeze_weights = conversion.needs_ranks = true;
  if (conversion.precision && conversion.precision->dtype == DType::BFloat16)
    conversion.lowest_opset = std::max(conversion.lowest_opset, kOpsetForBFloat16);
  conversion.for_target = [flavor](Model& model) {
    for (const auto& [place, reason, is_rewritten] : tensorrt::rewrite_for_parser(model, flavor)) {
      if (is_rewritten) log::info("{} is rewritten for TensorRT: {}", place, reason);
      if (!is_rewritten) log::warning("TensorRT will refuse {}: {}", place, reason);
    }
  };
  // Generated data gets the shapes that the engine is tuned for.
  std::vector<TensorSpec>& shapes = options.check.data.shapes;
  const auto profiles = tensorrt::profiles_as_given(options.engine.profiles);
  if (!shapes.empty() || profiles.empty()) return;
  for (const auto& [name, bounds] : profiles[0]) shapes.push_back({name, to_shape(bounds[1])});
}

/// Returns whether the check passed, if there was one. `builder` is null unless the target is TensorRT.
bool convert_and_write(Options& options, tensorrt::EngineBuilder* builder) {
  std::optional<ConversionCheck> check;
  if (options.checks) check.emplace(options.conversion, options.check);
  Source source = load_and_cut(options.conversion);
  if (check) check->loaded(source);
  const std::string_view format = source.format();
  Model model = convert(std::move(source), options.conversion);
  if (check) check->converted(model);

  const bool to_paddle = options.target == "paddle";
  std::optional<tensorrt::Engine> engine;
  WrittenOnnx written;
  std::vector<MissingKernel> missing_kernels;
  if (builder != nullptr) {
    engine = builder->build(model);
  } else if (to_paddle) {
    options.paddle.class_name = class_name_for(format);
    paddle::lower(model);
    written.bytes = paddle::write(model, options.output, options.paddle);
  } else {
    written = write_onnx(model, options.output, options.write);
    missing_kernels = missing_cpu_kernels(model);
  }

  std::optional<Comparison> comparison;
  if (check) {
    auto result = to_paddle ? paddle_result_runner(preview_of(options.output), options.paddle.is_legacy,
                                                   check->outputs(), options.check.data.pythons)
                            : nullptr;
    comparison = check->compare(engine ? Path() : options.output, std::move(result));
    if (!options.check.comparing.report.empty()) write_report(*comparison, options.check.comparing.report);
  }
  const Comparison* compared = comparison ? &*comparison : nullptr;
  const Path output = commit_result(options.output, compared != nullptr && !compared->matches());
  if (engine) print_engine(*engine, output, format, options.engine.dumps_network, compared);
  if (!engine)
    print_conversion({model, format, output, written.bytes, to_paddle, compared, written.objections, missing_kernels});
  // The process is about to end, and freeing a large graph takes a tenth of the run.
  static Model kept;
  kept = std::move(model);
  return compared == nullptr || compared->matches();
}

bool is_network_script(std::string_view path) { return path.ends_with(".py") || path.contains(".py:"); }

void run(Options& options) {
  ConvertOptions& conversion = options.conversion;
  if (options.target.empty()) options.target = target_for(options.output);
  plan_precision(options.precision, options.check.data, conversion);
  check_flags_for_target(options);
  check_flags_for_checking(options);
  plan_files(options);
  if (options.target == "paddle") {
    conversion.opset = kLoweringOpset;
    conversion.freeze_weights = conversion.needs_ranks = true;
  }
  const std::jthread warm_up(load_schemas);
  const std::string model_path = conversion.load.request.path.string();
  naming_model(model_path, [&] {
    std::optional<tensorrt::EngineBuilder> builder;
    if (is_for_tensorrt(options)) {
      options.engine.dumps_network = options.target != "trt";
      prepare_for_tensorrt(options,
                           builder.emplace(options.engine, options.check.data.pythons, options.output).flavor());
    }
    if (builder && is_network_script(model_path)) {
      if (conversion.precision || conversion.after_precision || options.checks)
        throw UsageError("precisions and --check work on a graph, which a network script doesn't have");
      check_outputs();
      const tensorrt::Engine engine = builder->build_from_script(model_path);
      commit_outputs();
      print_engine(engine, options.output, "script", options.engine.dumps_network, nullptr);
    } else if (!convert_and_write(options, builder ? &*builder : nullptr)) {
      throw Mismatch();
    }
  });
}

UserTranslator keeper_for(Text text) {
  const auto [op, target] = parse_assignment(text);
  const auto [domain, name] = split_name(target);
  if (name.empty()) throw UsageError("a name can't be empty");
  return {op, [domain, name](const Node& node, const Values& inputs, Builder& b, UserOperators& user) {
            return user.keep(node, inputs, b, domain.empty() ? node.domain : domain, name);
          }};
}

std::string known_pass(Text name) {
  const Strings names = pass_names();
  if (std::ranges::contains(names, name)) return name;
  throw UsageError(fmt::format("there is no pass '{}'; the passes are {}", name, quoted_list(names, names.size())));
}

}  // namespace

void declare_convert(Command& program) {
  Command command =
      program.subcommand("convert", "Convert a model to ONNX, Paddle or TensorRT, or simplify one that is ONNX already",
                         "Examples:\n"
                         "  netgraft convert saved_model -o model.onnx --batch-size 8 --input-size 224 --opset 11\n"
                         "  netgraft convert frozen.pb -o model.onnx --outputs logits --set is_training=false\n"
                         "  netgraft convert model.onnx -o simplified.onnx\n"
                         "  netgraft convert model.pt2 --to paddle -o paddle_model\n"
                         "  netgraft convert model.keras -o model.engine --int8 --load-inputs images/ --check");
  auto& options = command.state<Options>();
  ConvertOptions& conversion = options.conversion;
  command.group("Result");
  command.required("-o,--output", "FILE", "Where to write it; folders are created", store_in(options.output));
  add_overwrite_flag(command);
  command.option(
      "--to,--convert-to", "FORMAT",
      "onnx, paddle, trt or onnx-like-trt-network; by default it follows from the extension",
      [&](Text text) { options.target = parse_choice(text, {"onnx", "paddle", "trt", "onnx-like-trt-network"}); });
  command.option("--opset", "N", "Exactly this opset (default: 18 or the lowest above that fits; ONNX keeps its own)",
                 [&](Text text) { conversion.opset = parse_number(text, kOldestTarget, kNewestOpset); });
  command.option("--min-opset", "N", "This opset, or the lowest above it that fits",
                 [&](Text text) { conversion.first_opset = parse_number(text, kOldestTarget, kNewestOpset); });
  command.option("--layout", "nchw", "Make NHWC image inputs and outputs NCHW",
                 [&](Text text) { conversion.channels_first = parse_choice(text, {"nchw"}) == "nchw"; });
  command.list("--as-nchw", "NAME", "The same for these inputs and outputs alone", append_to(conversion.turned));
  command.flag("--no-optimize", "Don't simplify", [&] { conversion.optimize = false; });
  command.list("--skip-passes", "NAME", "Simplify without these passes",
               [&](Text text) { conversion.optimization.skipped.push_back(known_pass(text)); });
  command.flag("--freeze-weights", "Make constants of the weights that an ONNX file lists as inputs",
               [&] { conversion.freeze_weights = true; });
  add_precision_flags(command, options.precision, conversion.precision);
  add_tensorrt_flags(command, options.engine);
  command.group("Writing Paddle");
  command.option("--paddle-layout", "LAYOUT", "current, or legacy or legacy-pytorch for the files of X2Paddle 0.8",
                 [&](Text text) {
                   const std::string layout = parse_choice(text, {"current", "legacy", "legacy-pytorch"});
                   options.has_paddle_layout = layout != "current";
                   options.paddle.is_legacy = layout == "legacy";
                   if (layout == "legacy-pytorch") options.paddle.program = "inference";
                 });
  command.flag("--params-merge", "In the legacy layout, put the parameters in one file",
               options.paddle.merges_parameters);

  command.group("Checking");
  command.flag("--check", "Run the source in its own framework, and compare the result with it", options.checks);
  command.list("--check-shapes,--data-shapes", "NAME:[1,3,224,224]",
               "The shapes of generated data (default: open sizes are tried at two)",
               [&](Text text) { options.check.data.shapes.push_back(parse_shape_spec(text)); });
  add_compare_flags(command, options.check.comparing);
  add_data_flags(command, options.check.data);
  add_op_library_flag(command, conversion);
  command.flag("--keep-unsupported", "Write unknown operators as custom nodes, for a runtime's plugins",
               conversion.keep_unsupported);
  command.list("--keep-as", "OP=[DOMAIN:]NAME", "Write an operator as a custom node of this name",
               [&](Text text) { conversion.translators.push_back(keeper_for(text)); });
  add_interface_flags(command, conversion);
  add_source_flags(command, conversion.load);
  add_onnx_write_flags(command, options.write);
  finish_command(command, [&options] { run(options); });
}

}  // namespace netgraft::cli
