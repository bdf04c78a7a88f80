#include "driver/convert.hpp"

#include <fmt/ranges.h>
#include <deque>
#include <nlohmann/json.hpp>
#include <thread>

#include "builder/conditions.hpp"
#include "check/compare_options.hpp"
#include "check/comparison_json.hpp"
#include "driver/conversion_check.hpp"
#include "driver/files.hpp"
#include "driver/format_options.hpp"
#include "driver/own_precision.hpp"
#include "driver/registry.hpp"
#include "driver/result_folder.hpp"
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
  if (request.graph.precision.weights && target.file_format() != native_target().name && !target.has_own_precisions)
    throw UsageError(fmt::format("--quantize doesn't apply to {}", target.title));
  if (!target.variant_of.empty() && !request.graph.optimize) throw UsageError("--target doesn't go with --no-optimize");
  if (!target.has_own_operators) return;
  const auto refuse = [&](std::string_view option) {
    throw UsageError(fmt::format("{} doesn't apply to {}", option, target.title));
  };
  if (request.graph.opset) refuse("--opset");
  if (request.graph.min_opset) refuse("--min-opset");
  if (request.graph.precision.is_lowered() && !target.has_own_precisions) refuse("a lower precision");
  if (target.has_own_precisions) require_fit_for_own(request.graph.precision, target);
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

void require_options_for_parts(const ConvertRequest& request, const Strings& parts) {
  const auto& calibration = request.graph.precision.calibration;
  const bool names_one_file = !request.comparing.report.empty() || !request.comparing.repro.empty() ||
                              (calibration && !calibration->cache.empty()) ||
                              !request.target_options.last("--save-external-data").value_or("").empty();
  require(!names_one_file,
          "its parts {} can't share a report, a repro, a calibration cache or a file of weights; convert one at a time "
          "with --signature",
          quoted_list(parts));
}

/// In a format that quantises tensors and not nodes, --fp32 widens those too.
void dequantize_too(SourceRequest& source) {
  if (std::ranges::contains(frontend_for(source).options, "--dequantize", &Option::flags))
    source.options.add("--dequantize");
}

UserTranslator keeper_for(Text text) {
  const auto [op, target] = parse_assignment(text);
  const auto [domain, name] = split_name(target);
  if (name.empty()) throw UsageError("a name can't be empty");
  return {op, [domain, name](const Node& node, const Values& inputs, Builder& b, UserOperators& user) {
            return user.keep(node, inputs, b, domain.empty() ? node.domain : domain, name);
          }};
}

/// Of those that the command has read so far.
uint64_t size_of_model_files() {
  std::map<std::string, uint64_t> sizes;
  for (const InputFile& file : OutputTransaction::current().inputs()) {
    std::error_code failure;
    const uint64_t size = file_size(file.path, failure);
    if (file.kind != InputFile::Kind::Option && !failure) sizes[identity_of(file.path)] = size;
  }
  return std::ranges::fold_left(std::views::values(sizes), uint64_t{0}, std::plus());
}

const Target& chosen_target(const ConvertRequest& request) {
  const Target& format = request.target.empty() ? target_for(request.output) : target_named(request.target);
  if (request.runtime.empty()) return format;
  const Target& variant = variant_named(request.runtime);
  if (variant.name == format.name) return format;
  if (variant.variant_of != format.file_format())
    throw UsageError(fmt::format("--target {} doesn't apply to {}", variant.name, format.title));
  return variant;
}

/// Makes one file, or one folder of a format that needs it.
class Conversion {
 public:
  explicit Conversion(ConvertRequest request) : request_(std::move(request)), target_(chosen_target(request_)) {
    require_options_for(target_, request_);
    writer_ = open_target(target_, request_.target_options);
    require_consistent(request_.graph, writer_->needs());
    require_options_for_checking(request_);
    require_source_spared(request_, target_);
    request_.source.pythons = request_.data.pythons;
  }

  /// `opened` may be empty. Returns what the reader has found.
  Findings open(OpenSource opened) {
    writer_->prepare(request_.output, request_.data.pythons);
    opened_ = std::move(opened);
    if (!opened_.source && writer_->runs_script(request_.source.path)) return {};
    if (!opened_.source && request_.graph.precision.floats == DType::Float32) dequantize_too(request_.source);
    SourceRequest source = request_.source;
    source.takes_parts = true;
    if (!opened_.source) opened_ = open_source(source);
    source_bytes_ = size_of_model_files();
    return *opened_->request().findings;
  }

  /// The result then waits for the commit.
  void write() {
    if (!opened_.source) return run_script();
    Pipeline pipeline{request_.source, request_.graph, writer_->needs(), request_.data};
    if (pipeline.data.shapes.empty()) pipeline.data.shapes = pipeline.needs.data_shapes;
    if (!target_.has_own_operators) pipeline.legalizer = writer_.get();
    const Precision& precision = request_.graph.precision;
    if (target_.has_own_precisions) pipeline.graph.precision = left_to_passes(precision);
    writer_->simplification = request_.graph.optimize
                                  ? std::optional(OptimizeOptions{.skipped = request_.graph.skipped_passes})
                                  : std::nullopt;
    source_nodes_ = opened_->interface().graph->all_nodes().size();
    pipeline.cut(opened_);
    // A program has nodes only once it is cut.
    if (source_nodes_ == 0) source_nodes_ = opened_->interface().graph->all_nodes().size();
    std::optional<ConversionCheck> check;
    if (request_.checks) check.emplace(opened_, pipeline, target_, request_.comparing);
    Converted converted = pipeline.convert(opened_);
    log_refusals(converted.refusals);
    if (*pipeline.calibrated) int8_error_ = (*pipeline.calibrated)->error;
    if (check) check->start(opened_, converted);

    model_ = std::make_shared<Model>(std::move(converted.model));
    if (target_.has_own_operators) require_none(writer_->legalize(*model_), target_.title);
    if (const auto rounding = target_.has_own_precisions ? rounding_in_target(precision) : std::nullopt) {
      int8_error_ = lower_in_target(*writer_, *model_, precision, pipeline.data);
      if (check) check->allow_for(*rounding);
    }
    bytes_ = writer_->write(*model_, request_.output, opened_.frontend->name);
    if (check) compare_result(*check);
  }

  const Target& target() const { return target_; }
  bool has_passed() const { return !comparison_ || comparison_->matches(); }

  /// For after a failed check. Returns whether the result would have replaced something.
  bool put_aside() {
    const auto aside = OutputTransaction::current().put_aside(request_.output);
    if (!aside) return false;
    log::warning("The check failed, so {} stays as it was. The result is kept as {}", request_.output.string(),
                 aside->string());
    request_.output = *aside;
    return true;
  }

  Report report() const {
    Report report = report_on(*model_, opened_.source ? opened_.frontend->name : "script");
    if (opened_.source) report.result = model_;
    return report;
  }

 private:
  void run_script() {
    if (request_.graph.precision.is_chosen() || request_.checks)
      throw UsageError("precisions and --check work on a graph, which a network script doesn't have");
    model_ = std::make_shared<Model>();
    bytes_ = writer_->write_from_script(request_.source.path);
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

  Report report_on(const Model& model, std::string_view source_format) const {
    const Summary summary = writer_->summary(model);
    const Path& output = request_.output;
    std::string lines;
    if (source_bytes_ > 0)
      lines = fmt::format("  source  {} node{}, {}\n", source_nodes_, source_nodes_ == 1 ? "" : "s",
                          readable_size(source_bytes_));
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
              {"bytes", bytes_},
              {"source_nodes", source_nodes_},
              {"source_bytes", source_bytes_},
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
    std::string text = fmt::format("{}: {}, {}\n{}", output.string(), summary.headline, readable_size(bytes_),
                                   printable(lines + summary.notes));
    if (comparison_) {
      text += describe(*comparison_);
    } else if (!summary.unchecked.empty()) {
      text += fmt::format("  {}\n", summary.unchecked);
    }
    return report_of(text, json_text(json), has_passed());
  }

  ConvertRequest request_;
  const Target& target_;
  std::unique_ptr<TargetWriter> writer_;
  OpenSource opened_;
  std::shared_ptr<Model> model_;
  uint64_t bytes_ = 0;
  uint64_t source_bytes_ = 0;
  size_t source_nodes_ = 0;
  std::optional<Comparison> comparison_;
  std::optional<double> int8_error_;
};

/// The fields are those of the first part, or of the first that has failed its check.
Report joint_report(const std::deque<Conversion>& conversions, const Strings& side_files) {
  if (conversions.size() == 1 && side_files.empty()) return conversions[0].report();
  std::string text;
  Json parts = Json::array();
  for (const Conversion& conversion : conversions) {
    const Report report = conversion.report();
    text += report.text();
    parts.push_back(Json::parse(report.json()));
  }
  const auto failed = std::ranges::find_if_not(conversions, &Conversion::has_passed);
  Json json = parts[failed != conversions.end() ? failed - conversions.begin() : 0];
  if (conversions.size() > 1) json["parts"] = parts;
  json["side_files"] = side_files;
  if (!side_files.empty()) text += printable(fmt::format("  beside  {}\n", fmt::join(side_files, ", ")));
  return report_of(text, json_text(json), failed == conversions.end());
}

/// Takes the conversion of the whole request. A source with parts puts one for each in its place.
Report convert_all(std::deque<Conversion>& conversions, const ConvertRequest& request, OpenSource opened) {
  const Target& target = conversions[0].target();
  const Findings findings = conversions[0].open(std::move(opened));
  const Strings& parts = findings.parts;
  if (!parts.empty()) {
    require_options_for_parts(request, parts);
    conversions.clear();
  }
  for (const std::string& part : parts) {
    ConvertRequest own = request;
    own.source.options.add("--signature", part);
    own.output = path_of_part(request.output, part);
    conversions.emplace_back(std::move(own)).open({});
  }
  const bool has_side_files = findings.side_files && target.file_format() == native_target().name;
  const ResultFolder folder(
      request.output, parts,
      has_side_files ? findings.side_files(request.output.filename(), target.name) : std::vector<SideFile>());
  check_outputs();

  for (Conversion& conversion : conversions) conversion.write();
  bool is_aside = false;
  if (!std::ranges::all_of(conversions, &Conversion::has_passed)) {
    for (Conversion& conversion : conversions) is_aside = conversion.put_aside() || is_aside;
  }
  if (!is_aside) folder.write();
  commit_outputs();
  return joint_report(conversions, is_aside ? Strings() : folder.side_file_names());
}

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
  table.option("--target", "RUNTIME",
               fmt::format("Write ONNX that is made for one runtime: {}", fmt::join(runtimes, ", ")),
               [&](Text text) { request.runtime = variant_named(text).name; });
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
  std::deque<Conversion> conversions;
  conversions.emplace_back(request);
  const std::jthread warm_up(load_schemas);
  Report report;
  naming_model(request.source.path, [&] { report = convert_all(conversions, request, std::move(opened)); });
  return report;
}

}  // namespace netgraft
