#include "driver/convert.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <thread>

#include "builder/conditions.hpp"
#include "check/compare_options.hpp"
#include "check/comparison_json.hpp"
#include "driver/conversion_check.hpp"
#include "driver/files.hpp"
#include "driver/format_options.hpp"
#include "driver/registry.hpp"
#include "driver/source_options.hpp"
#include "frontend/user_operators.hpp"
#include "onnx/schema.hpp"
#include "platform/output_transaction.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"
#include "workers/inputs/input_options.hpp"

namespace netgraft {
namespace {

using Text = const std::string&;

void require_options_for(const Target& target, const ConvertRequest& request) {
  if (request.graph.precision.weights && target.file_format() != native_target().name)
    throw UsageError(fmt::format("--quantize doesn't apply to {}", target.title));
  if (!target.variant_of.empty() && !request.graph.optimize) throw UsageError("--target doesn't go with --no-optimize");
  if (!target.has_own_operators) return;
  const auto refuse = [&](std::string_view option) {
    throw UsageError(fmt::format("{} doesn't apply to {}", option, target.title));
  };
  if (request.graph.opset) refuse("--opset");
  if (request.graph.min_opset) refuse("--min-opset");
  if (request.graph.precision.is_lowered()) refuse("a lower precision");
  if (request.source.operators.keep_unsupported) refuse("--keep-unsupported");
}

void require_options_for_checking(const ConvertRequest& request) {
  const CompareOptions& comparing = request.comparing;
  const Tolerances& tolerances = comparing.tolerances;
  const bool compares = !comparing.report.empty() || !comparing.repro.empty() || !tolerances.absolute.empty() ||
                        !tolerances.relative.empty() || !tolerances.quantiles.empty() ||
                        !tolerances.statistics.empty() || tolerances.rejects_non_finite;
  if (compares && !request.checks)
    throw UsageError("--report, --save-repro, --validate and tolerances go with --check");
  const Precision& precision = request.graph.precision;
  if (request.data.is_chosen() && !request.checks && !precision.has_16_bits() && !precision.has_integer_weights())
    throw UsageError("the flags for input data go with --check, --fp16, --bf16, --int8 or --quantize");
  if (request.checks && (request.source.options.has("--random-weights") || request.source.operators.keep_unsupported))
    throw UsageError("--check can't run a model with --random-weights or --keep-unsupported");
}

void require_source_spared(const ConvertRequest& request, const Target& target) {
  std::error_code ignored;
  const Path& source = request.source.path;
  if (!is_regular_file(source, ignored) || !equivalent(source, request.output, ignored)) return;
  if (request.checks) throw UsageError("--check needs the source, so the result can't replace it");
  if (target.file_format() != native_target().name)
    throw UsageError("the result would replace the source, and only ONNX may replace ONNX");
}

/// Returns where the result is. One that has failed its check replaces nothing.
Path commit_result(const Path& output, bool has_failed) {
  const auto aside = has_failed ? OutputTransaction::current().put_aside(output) : std::nullopt;
  if (aside)
    log::warning("The check failed, so {} stays as it was. The result is kept as {}", output.string(), aside->string());
  commit_outputs();
  return aside.value_or(output);
}

UserTranslator keeper_for(Text text) {
  const auto [op, target] = parse_assignment(text);
  const auto [domain, name] = split_name(target);
  if (name.empty()) throw UsageError("a name can't be empty");
  return {op, [domain, name](const Node& node, const Values& inputs, Builder& b, UserOperators& user) {
            return user.keep(node, inputs, b, domain.empty() ? node.domain : domain, name);
          }};
}

const Target& chosen_target(const ConvertRequest& request) {
  const Target& format = request.target.empty() ? target_for(request.output) : target_named(request.target);
  if (request.runtime.empty()) return format;
  const Target& variant = target_named(request.runtime);
  if (variant.variant_of != format.file_format())
    throw UsageError(fmt::format("--target {} doesn't apply to {}", variant.name, format.title));
  return variant;
}

class Conversion {
 public:
  explicit Conversion(const ConvertRequest& request) : request_(request), target_(chosen_target(request)) {
    require_options_for(target_, request);
    writer_ = open_target(target_, request.target_options);
    require_consistent(request.graph, writer_->needs());
    require_options_for_checking(request);
    require_source_spared(request, target_);
  }

  /// `opened` may be empty.
  Report run(OpenSource opened) {
    writer_->prepare(request_.output, request_.data.pythons);
    if (!opened.source && writer_->runs_script(request_.source.path)) return run_script();
    Pipeline pipeline{request_.source, request_.graph, writer_->needs(), request_.data};
    if (pipeline.data.shapes.empty()) pipeline.data.shapes = pipeline.needs.data_shapes;
    if (!target_.has_own_operators) pipeline.legalizer = writer_.get();

    if (opened.source) {
      check_outputs();
    } else {
      opened = open_source(request_.source);
    }
    pipeline.cut(opened);
    std::optional<ConversionCheck> check;
    if (request_.checks) check.emplace(opened, pipeline, target_, request_.comparing);
    Converted converted = pipeline.convert(opened);
    log_refusals(converted.refusals);
    if (*pipeline.calibrated) int8_error_ = (*pipeline.calibrated)->error;
    if (check) check->start(opened, converted);

    const auto model = std::make_shared<Model>(std::move(converted.model));
    if (target_.has_own_operators) require_none(writer_->legalize(*model), target_.title);
    const uint64_t bytes = writer_->write(*model, request_.output, opened.frontend->name);
    const Summary summary = writer_->summary(*model);
    if (check) compare_result(*check);
    Report report = finish(*model, summary, opened.frontend->name, bytes);
    report.result = model;
    return report;
  }

 private:
  Report run_script() {
    if (request_.graph.precision.is_chosen() || request_.checks)
      throw UsageError("precisions and --check work on a graph, which a network script doesn't have");
    check_outputs();
    const uint64_t bytes = writer_->write_from_script(request_.source.path);
    const Model none;
    return finish(none, writer_->summary(none), "script", bytes);
  }

  void log_refusals(const Refusals& refusals) const {
    for (const Refusal& refusal : refusals) {
      if (refusal.is_rewritten) {
        log::info("{} is rewritten for {}: {}", refusal.place, target_.title, refusal.reason);
      } else {
        log::warning("{} will refuse {}: {}", target_.title, refusal.place, refusal.reason);
      }
    }
  }

  std::unique_ptr<Runner> read_back() const {
    const log::Muted quiet;
    const Peeking peeking;
    const Pipeline reading{.source = {.path = preview_of(request_.output)}, .graph = {.optimize = false}};
    return std::make_unique<ModelRunner>(reading.run().model, request_.output.string());
  }

  void compare_result(ConversionCheck& check) {
    std::unique_ptr<Runner> result = writer_->runner(check.model(), request_.output, request_.data.pythons);
    if (result == nullptr) result = read_back();
    comparison_ = check.compare(request_.output, *result);
    if (!request_.comparing.report.empty()) write_report(*comparison_, request_.comparing.report);
  }

  Report finish(const Model& model, const Summary& summary, std::string_view source_format, uint64_t bytes) const {
    const bool passed = !comparison_ || comparison_->matches();
    const Path output = commit_result(request_.output, !passed);
    std::string lines;
    const auto listed = [&](const NamedTypes& tensors, std::string_view role) {
      Json list = Json::array();
      for (const auto& [name, type] : tensors) {
        list.push_back(tensor_json(name, type));
        lines += fmt::format("  {:7} {}: {}\n", role, name, type.to_string());
      }
      return list;
    };
    const Strings conditions = recorded_conditions(model);
    // The fields that only some targets fill in are there for all.
    Json json{{"output", output.string()},
              {"source_format", source_format},
              {"target_format", target_.file_format()},
              {"opset", Json()},
              {"nodes", model.graph->all_nodes().size()},
              {"bytes", bytes},
              {"inputs", listed(summary.inputs, "input")},
              {"outputs", listed(summary.outputs, "output")},
              {"valid_onnx", Json()},
              {"conditions", conditions},
              {"missing_cpu_kernels", Json::array()},
              {"fused", Json::object()},
              {"int8_error", int8_error_ ? Json(*int8_error_) : Json()},
              {"values_compared", comparison_.has_value()},
              {"check", comparison_ ? comparison_json(*comparison_) : Json()}};
    json.update(Json::parse(summary.fields));

    for (const std::string& condition : conditions) lines += fmt::format("  needs   {}\n", condition);
    if (int8_error_)
      lines += fmt::format("  On the calibration data, the error of 8 bits is {:.1f}% of the results' deviation.\n",
                           100 * *int8_error_);
    std::string text = fmt::format("{}: {}, {}\n{}", output.string(), summary.headline, readable_size(bytes),
                                   printable(lines + summary.notes));
    if (comparison_) {
      text += describe(*comparison_);
    } else if (!summary.unchecked.empty()) {
      text += fmt::format("  {}\n", summary.unchecked);
    }
    return report_of(text, json_text(json), passed);
  }

  const ConvertRequest& request_;
  const Target& target_;
  std::unique_ptr<TargetWriter> writer_;
  std::optional<Comparison> comparison_;
  std::optional<double> int8_error_;
};

}  // namespace

void add_options(OptionTable& table, ConvertRequest& request) {
  table.group("Result");
  add_output_option(table, "Where to write it; folders are created", store_in(request.output));
  Strings names;
  Strings runtimes;
  for (const Target* target : targets()) (target->variant_of.empty() ? names : runtimes).emplace_back(target->name);
  table.option("--to,--convert-to", "FORMAT",
               fmt::format("One of {}; by default it follows from the extension", fmt::join(names, ", ")),
               [&](Text text) { request.target = target_named(text).name; });
  table.option(
      "--target", "RUNTIME",
      fmt::format("Write the fused operators of a runtime, and only what it can run: {}", fmt::join(runtimes, ", ")),
      [&](Text text) { request.runtime = target_named(text).name; });
  add_options(table, request.graph);
  add_target_options(table, request.target_options);

  table.group("Checking");
  table.flag("--check", "Run the source in its own framework, and compare the result with it", request.checks);
  table.list("--check-shapes,--data-shapes", "NAME:[1,3,224,224]",
             "The shapes of generated data (default: dynamic dimensions are tried at two sizes)",
             [&](Text text) { request.data.shapes.push_back(parse_shape_spec(text)); });
  add_compare_options(table, request.comparing);
  add_input_options(table, request.data);

  CustomOperators& operators = request.source.operators;
  add_op_library_options(table, operators);
  table.flag("--keep-unsupported", "Write unknown operators as custom nodes, for a runtime's plugins",
             operators.keep_unsupported);
  table.list("--keep-as", "OP=[DOMAIN:]NAME", "Write an operator as a custom node of this name",
             [&](Text text) { operators.translators.push_back(keeper_for(text)); });
  add_interface_options(table, request.source.edits);
  add_source_options(table, request.source);
}

Report convert(const ConvertRequest& request) { return convert(request, {}); }

Report convert(const ConvertRequest& request, OpenSource opened) {
  Conversion conversion(request);
  const std::jthread warm_up(load_schemas);
  Report report;
  naming_model(request.source.path, [&] { report = conversion.run(std::move(opened)); });
  return report;
}

}  // namespace netgraft
