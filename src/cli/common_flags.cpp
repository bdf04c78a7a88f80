#include "cli/common_flags.hpp"

#include <algorithm>
#include <cmath>

#include "cli/log_file.hpp"
#include "cli/python_mappers.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

struct Logging {
  log::Settings settings;
  int louder = 0;
  bool silent = false;
};

bool json_wanted = false;
Strings notices;

log::Level parse_level(std::string_view text) {
  const std::initializer_list<std::string_view> names = {"ultra_verbose", "super_verbose", "extra_verbose", "verbose",
                                                         "info",          "start",         "finish",        "warning",
                                                         "error",         "critical"};
  return static_cast<log::Level>(std::ranges::find(names, parse_choice(text, names)) - names.begin());
}

void add_logging_flags(Command& command, Logging& logging) {
  log::Settings& settings = logging.settings;
  command.group("Logging");
  command.flag("-v,--verbose", "Log more; may be repeated", [&] { ++logging.louder; });
  command.flag("-q,--quiet", "Log less; may be repeated", [&] { --logging.louder; });
  command.list("--verbosity", "[PATH:]LEVEL", "The level by name, overall or for a folder of the source",
               [&](Text text) {
                 const size_t colon = text.rfind(':');
                 if (colon == std::string::npos) {
                   settings.level = parse_level(text);
                 } else {
                   settings.path_levels.emplace_back(text.substr(0, colon), parse_level(text.substr(colon + 1)));
                 }
               });
  command.flag("--silent", "Log nothing but failure", logging.silent);
  command.list("--log-format", "FORMAT", "Any of timestamp, line-info and no-colors", [&](Text text) {
    const std::string format = parse_choice(text, {"timestamp", "line-info", "no-colors"});
    if (format == "timestamp") settings.timestamps = true;
    if (format == "line-info") settings.line_info = true;
    if (format == "no-colors") settings.colors = false;
  });
  command.option("--log-file", "FILE", "Log to a file instead of standard error", store_in(settings.file));
}

void start_logging(Logging logging) {
  const auto level = [](log::Level named) { return int{std::to_underlying(named)}; };
  if (logging.louder != 0) {
    logging.settings.level =
        static_cast<log::Level>(std::clamp(level(log::Level::Info) - logging.louder, 0, level(log::Level::Critical)));
  }
  if (logging.silent) logging.settings.level = log::Level::Critical;
  if (!logging.settings.file.empty()) logging.settings.file = open_log_file(logging.settings.file);
  log::configure(std::move(logging.settings));
}

Dim parse_positive_dim(std::string_view text) {
  const Dim size = parse_dim(text);
  if (size == 0) throw UsageError("the size must be at least 1");
  return size;
}

}  // namespace

int64_t parse_number(std::string_view text, int64_t lowest, int64_t highest) {
  const auto number = parse_integer(text);
  if (number && *number >= lowest && *number <= highest) return *number;
  throw UsageError(fmt::format("'{}' is not a whole number from {} to {}", text, lowest, highest));
}

uint64_t parse_byte_size(std::string_view text) {
  const size_t power = text.empty() ? 0 : std::string_view("kmg").find(lowercase(text).back()) + 1;
  const double size =
      parse_real(power > 0 ? text.substr(0, text.size() - 1) : text).value_or(-1) * std::pow(1024, power);
  if (size >= 0 && size < 1e19) return static_cast<uint64_t>(size);
  throw UsageError(fmt::format("'{}' is not a number of bytes, such as 16777216, 16e6 or 16M", text));
}

std::string parse_choice(std::string_view text, std::initializer_list<std::string_view> choices) {
  std::string choice = lowercase(text);
  if (std::ranges::contains(choices, choice)) return choice;
  throw UsageError(fmt::format("'{}' is not one of {}", text, quoted_list(Strings(choices.begin(), choices.end()))));
}

std::pair<std::string, std::string> parse_assignment(std::string_view text) {
  const size_t sign = text.find('=');
  if (sign == 0 || sign == std::string_view::npos)
    throw UsageError(fmt::format("'{}' is not of the form NAME=VALUE", text));
  return {std::string(text.substr(0, sign)), std::string(text.substr(sign + 1))};
}

void add_source_flags(Command& command, LoadOptions& options) {
  ReadRequest& request = options.request;
  command.positional("MODEL", "A model's file or folder", store_in(request.path));
  command.group("Source");
  command.option(
      "--from", "FORMAT", "onnx or a framework; by default it is recognised from the content",
      [&](Text text) { options.format = lowercase(text) == "onnx" ? "onnx" : frontend_named(lowercase(text)).name; });
  command.option("--weights", "FILE", "The weights, where they are kept apart from the graph",
                 store_in(request.weights));
  command.flag("--random-weights", "Make up missing weights, for benchmarking", request.random_weights);
  command.option("--ckpt", "NAME", "The checkpoint in a folder of several (default: the latest)",
                 store_in(request.checkpoint));
  command.option("--tag", "TAG", "The graph of a SavedModel (default: serve)", store_in(request.tag));
  command.option("--signature", "NAME",
                 "A SavedModel's signature (default: serving_default), a TorchScript method, or a program in a .pt2",
                 store_in(request.signature));
  command.option("--training-mode", "MODE",
                 "For a PyTorch model in training mode: eval converts it as after eval(), and keep as it is",
                 [&](Text text) {
                   const bool keeps = parse_choice(text, {"eval", "keep"}) == "keep";
                   request.training_mode = keeps ? TrainingMode::Keep : TrainingMode::Eval;
                 });
  command.flag("--graph-names", "Name a SavedModel's inputs and outputs after their tensors", request.graph_names);
  add_onnx_read_flags(command, options.onnx);
}

void add_onnx_read_flags(Command& command, OnnxReadOptions& options) {
  command.group("Reading ONNX");
  command.option("--external-data-dir,--load-external-data,--ext", "FOLDER",
                 "Where external weights are, if not beside the model", store_in(options.external_data_folder));
  command.flag("--ignore-external-data", "Read the graph without its external weights", options.ignore_external_data);
}

void add_onnx_write_flags(Command& command, OnnxWriteOptions& options) {
  command.group("Writing ONNX");
  command.optional_value("--save-external-data,--external-data-path", "NAME",
                         "Put the weights in a file beside the model; past 2 GB they go there anyway",
                         store_in(options.external_data));
  command.option("--external-data-size-threshold", "BYTES", "Smaller tensors stay in the model (default: 1024)",
                 [&](Text text) { options.external_threshold = parse_byte_size(text); });
  command.flag("--no-save-all-tensors-to-one-file", "Give each external tensor a file of its own",
               options.one_file_per_tensor);
}

void add_keep_constants_flag(Command& command, KeptConstants& kept) {
  command.optional_list("--keep-constants", "NODE",
                        "With new sizes, take the model as it stands, or just these nodes or operators",
                        [&](Text name) { kept.add(name); });
}

void add_interface_flags(Command& command, ConvertOptions& options) {
  command.group("Inputs and outputs");
  command.list("--input-shapes", "NAME:[1,3,H,W][:TYPE]", "Fix or free sizes; without a name, by position",
               [&](Text text) { options.input_shapes.push_back(parse_shape_spec(text)); });
  command.option("--batch-size", "N|NAME", "Fix or free the batch size",
                 [&](Text text) { options.batch_size = parse_positive_dim(text); });
  command.option("--input-size", "N", "The height and width of image inputs",
                 [&](Text text) { options.input_size = parse_positive_dim(text); });
  add_keep_constants_flag(command, options.kept_constants);
  command.list("--inputs", "NAME", "Start the model at these tensors", [&](Text text) {
    const TensorSpec spec = parse_tensor_spec(text);
    options.inputs.push_back(spec.name);
    if (spec.shape || spec.dtype) options.input_shapes.push_back(spec);
  });
  command.list("--outputs", "NAME", "End the model at these tensors", append_to(options.outputs));
  command.list("--set", "NAME=VALUE", "Replace a tensor with a constant",
               [&](Text text) { options.pinned.push_back(parse_assignment(text)); });
  command.flag("--freeze-state", "Bake in the state that a module keeps between calls", options.freeze_state);
  command.list("--rename", "OLD=NEW", "Rename inputs and outputs", [&](Text text) {
    if (options.renames.emplace_back(parse_assignment(text)).second.empty()) throw UsageError("a name can't be empty");
  });
}

void add_op_library_flag(Command& command, ConvertOptions& options) {
  command.group("Custom operators");
  command.option("--op-library", "FILE",
                 "Translate operators with the ONNX functions in this text file; may be repeated",
                 [&](Text text) { options.op_libraries.emplace_back(text); });
  command.hidden_option("--op-mappers", [&](Text text) {
    std::ranges::move(python_mappers(parse_number(text, 0, INT32_MAX)), std::back_inserter(options.translators));
  });
}

void finish_command(Command& command, std::function<void()> run) {
  auto& logging = command.state<Logging>();
  add_logging_flags(command, logging);
  add_json_flag(command);
  command.on_run([&logging, run = std::move(run)] {
    start_logging(logging);
    for (const std::string& notice : std::exchange(notices, {})) log::info("{}", notice);
    run();
  });
}

void add_json_flag(Command& command) { command.flag("--json", "Print the result as JSON", json_wanted); }

void notify_later(std::string notice) { notices.push_back(std::move(notice)); }

bool wants_json() { return json_wanted; }

}  // namespace netgraft::cli
