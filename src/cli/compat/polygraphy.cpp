// `polygraphy convert`, `surgeon` and `inspect model`. Most of their flags are netgraft's own, and are passed on.
#include <algorithm>

#include "cli/banner.hpp"
#include "cli/compat/native_call.hpp"
#include "cli/compat/tools.hpp"
#include "cli/results.hpp"
#include "driver/files.hpp"
#include "driver/inspect.hpp"
#include "driver/registry.hpp"
#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "platform/process.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"
#include "workers/inputs/input_options.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

struct PolygraphyOptions {
  std::string model;
  std::string model_type;
  Path output;
  std::string target;
  std::optional<std::string> opset;
  Strings input_shapes;
  Strings tensorflow_outputs;
  bool infers = false;
  bool is_half = false;
  std::string config_script;
  std::string config_function;
  std::string network_function;
  /// Native flags, by the step that takes them.
  OptionValues reading, checkpoint, onnx_outputs, writing, building, data;
};

void ignore_all(const OptionValues& values, std::string_view reason) {
  Strings told;
  for (const auto& [flag, value] : values) {
    if (!std::ranges::contains(told, flag)) not_needed(told.emplace_back(flag), reason);
  }
}

void add_all(OptionValues& values, const OptionValues& more) {
  for (const auto& [flag, value] : more) values.add(flag, value);
}

/// Polygraphy's name for it, but that every source which needs translating is "framework".
std::string kind_of_model(const PolygraphyOptions& options) {
  const std::string extension = Path(options.model).extension().string();
  const std::string& type = options.model_type;
  if (type == "uff" || (type.empty() && extension == ".uff"))
    refuse("UFF", "convert the TensorFlow model that it came from");
  if (type == "engine" || (type.empty() && (extension == ".engine" || extension == ".plan"))) return "engine";
  if (type == "trt-network-script" || (type.empty() && extension.starts_with(".py"))) return "trt-network-script";
  if (!type.empty()) return type == "onnx" ? "onnx" : "framework";
  const bool is_onnx =
      in_context([&] { return options.model; }, [&] { return frontend_for({.path = options.model}).is_native(); });
  return is_onnx ? "onnx" : "framework";
}

void translate_to_onnx(const PolygraphyOptions& options, const Path& output, const OptionValues& writing) {
  Conversion conversion(options.model, output, "onnx");
  conversion.set("--opset", options.opset.value_or("11"));
  // Tensors that are named later must survive.
  conversion.request.graph.optimize = options.onnx_outputs.empty();
  if (options.tensorflow_outputs != Strings{"mark", "all"})
    conversion.request.source.edits.outputs = options.tensorflow_outputs;
  conversion.set(options.checkpoint);
  conversion.set(writing);
  conversion.run();
}

void edit_onnx(const PolygraphyOptions& options, const Path& input, const Path& output, const OptionValues& writing) {
  OptionValues values = writing;
  values.add("MODEL", input);
  values.add("--output", output);
  if (!options.infers && options.onnx_outputs.empty()) values.add("--no-shape-inference");
  if (options.is_half) values.add("--fp-to-fp16");
  add_all(values, options.reading);
  add_all(values, options.onnx_outputs);
  const std::vector<CommandInfo> edits = edit_commands();
  open_banner();
  run_job(std::ranges::find(edits, "sanitize", &CommandInfo::name)->make_job(), values);
}

void build_engine(PolygraphyOptions& options, const std::string& input) {
  Conversion conversion(input, options.output, options.target);
  if (options.building.has("--fp16") && options.building.has("--bf16")) {
    options.building.erase("--bf16");
    not_needed("--bf16", "a graph computes in one 16-bit type, and --fp16 chooses it");
  }
  for (const std::string& shape : options.input_shapes) {
    options.data.add("--data-shapes", shape);
    if (!to_ints(parse_shape_spec(shape).shape.value_or(Shape()))) continue;
    for (const char* bound : {"--trt-min-shapes", "--trt-opt-shapes", "--trt-max-shapes"}) {
      if (!options.building.has(bound)) conversion.set(bound, shape);
    }
  }
  if (!options.config_script.empty())
    conversion.set("--trt-config-script", options.config_script + options.config_function);
  const Precision& precision = conversion.request.graph.precision;
  if (input == options.model) conversion.set(options.reading);
  conversion.set(options.building);
  if (precision.quantizes() && !options.building.has("--calibrate-from")) conversion.set("--calibrate-from", "any");
  conversion.set(options.data);
  if (!precision.quantizes() && !precision.has_16_bits()) {
    options.data.erase("--data-shapes");
    options.data.erase("--python");
    ignore_all(options.data, "input data only serve to lower the precision");
    conversion.request.data = {.pythons = conversion.request.data.pythons};
  }
  conversion.run();
}

void run_polygraphy(PolygraphyOptions& options) {
  const std::string extension = lowercase(options.output.extension().string());
  if (options.target.empty() && extension != ".onnx" && extension != ".engine" && extension != ".plan")
    throw UsageError("-o doesn't end in .onnx, .engine or .plan; say what to write with --convert-to");
  if (options.target.empty()) options.target = extension == ".onnx" ? "onnx" : "trt";
  const bool to_onnx = options.target == "onnx";
  const std::string kind = kind_of_model(options);
  require(!to_onnx || kind == "onnx" || kind == "framework", "{}: TensorRT's networks and engines can't become ONNX",
          options.model);
  if (kind == "engine") {
    log::warning("{} is an engine already, so it is copied, and no other flag has any effect", options.model);
    return write_file(
        options.output,
        in_context([&] { return options.model; }, [&] { return FileRange::open(options.model).read(); }).view);
  }
  if (kind != "framework") {
    ignore_all(options.checkpoint, "it is for TensorFlow");
    if (options.opset) not_needed("--opset", "it is for TensorFlow; `netgraft convert --opset` moves an ONNX model");
    if (!options.tensorflow_outputs.empty()) not_needed("--tf-outputs", "it is for TensorFlow");
  } else if (options.tensorflow_outputs == Strings{"mark", "all"}) {
    options.onnx_outputs = {};
    for (const char* word : {"mark", "all"}) options.onnx_outputs.add("--outputs", word);
  }
  if (to_onnx) {
    ignore_all(options.building, "it only affects an engine");
    ignore_all(options.data, "it only affects an engine");
    if (!options.config_script.empty()) not_needed("--trt-config-script", "it only affects an engine");
    if (!options.input_shapes.empty())
      not_needed("--input-shapes", "it only affects an engine; `netgraft convert --input-shapes` changes a model");
  } else {
    ignore_all(options.writing, "it only affects an ONNX file");
    if (options.infers) not_needed("--shape-inference", "shapes are always inferred for an engine");
  }

  const bool edits = options.is_half || !options.onnx_outputs.empty() || (to_onnx && kind == "onnx");
  std::optional<ScratchFolder> scratch;
  const auto next_file = [&](bool is_last, const char* name) {
    if (!is_last && !scratch) scratch.emplace(Destination(options.output).scratch_parent());
    return is_last ? options.output : scratch->path() / name;
  };
  std::string current = options.model + (kind == "trt-network-script" ? options.network_function : "");
  if (kind == "framework") {
    const bool is_last = to_onnx && !edits;
    current = next_file(is_last, "translated.onnx");
    ignore_all(std::exchange(options.reading, {}), "it is for an ONNX input");
    translate_to_onnx(options, current, is_last ? options.writing : OptionValues());
  }
  if (edits) {
    const Path input = std::exchange(current, next_file(to_onnx, "edited.onnx"));
    edit_onnx(options, input, current, to_onnx ? options.writing : OptionValues());
  }
  if (!to_onnx) build_engine(options, current);
}

/// What `convert` and `inspect model` share.
void add_model_flags(OldCommand<PolygraphyOptions>& old) {
  OptionTable& table = old.table;
  PolygraphyOptions& options = old.state;
  table.positional("MODEL", "A model's file or folder", store_in(options.model));
  table.group("Source");
  table.option("--model-type", "TYPE", "By default it is recognised from the content", [&](Text text) {
    options.model_type =
        parse_choice(text, {"frozen", "keras", "ckpt", "onnx", "engine", "uff", "trt-network-script", "caffe"});
  });
  table.add(OptionRows{{"--ckpt", Option::Takes::One, "NAME", "The checkpoint in a folder of several"}},
            options.checkpoint);
  add_not_needed(table, "--freeze-graph", "", "variables always become constants");
  table.flag("--shape-inference,--do-shape-inference", "Infer all shapes", options.infers);
  add_not_needed(table, "--no-onnxruntime-shape-inference", "", "netgraft has one inference, its own");
  table.group("Reading ONNX");
  table.add(native_frontend().options, options.reading);
  table.erase("--freeze-weights");
  add_logging_options(table, old.logging);
  add_json_option(table);
}

void add_builder_flags(OptionTable& table, OptionValues& building) {
  table.group("TensorRT");
  table.add(target_named("tensorrt").legalizing_options, building);
  table.add(target_named("tensorrt").options, building);
}

/// The rows of a native group, for their values to be collected.
template <typename State>
OptionTable rows_of(void (*add)(OptionTable&, State&)) {
  static State unused;
  OptionTable table;
  add(table, unused);
  return table;
}

void add_engine_flags(OptionTable& table, PolygraphyOptions& options) {
  table.add(rows_of<Precision>(add_options), options.building);
  // Here --fp-to-fp16 means something else.
  table.erase("--fp16");
  table.add(OptionRows{{"--fp16", Option::Takes::Nothing, "", "Let the engine compute in float16"}}, options.building);
  add_builder_flags(table, options.building);
  table.erase("--trt-config-script");
  table.option("--trt-config-script", "FILE[:FUNCTION]", "Python that makes the config",
               store_in(options.config_script));
  table.option("--trt-config-func-name", "NAME", "Its function",
               [&](Text name) { options.config_function = ":" + name; });
  table.option("--trt-network-func-name", "NAME", "The function of a network script",
               [&](Text name) { options.network_function = ":" + name; });
  table.add(rows_of(add_input_options), options.data);

  table.group("No longer needed, or refused");
  add_not_needed(table, "--fp8", "", "an engine computes in 8-bit floats where the model has such Q/DQ nodes");
  add_not_needed(table, "--regression-cutoff", "X", "the percentile calibration has only --quantile");
  table.add(
      {"--quantization-flags", Option::Takes::AnyNumber, "NAME", "Not needed: calibration always comes before fusion"},
      [](Text) { not_needed("--quantization-flags", "calibration always comes before fusion"); });
  for (const char* names : {"--save-tactic-replay,--save-tactics", "--load-tactic-replay,--load-tactics"})
    add_refused(table, names, "FILE", "in place of tactic replay, use --save-timing-cache and --load-timing-cache");
}

void declare_conversion(Command& polygraphy) {
  Command command =
      polygraphy.subcommand("convert", "TensorFlow or ONNX to ONNX or TensorRT",
                            "Example:\n  netgraft compat polygraphy convert model.onnx -o model.engine --fp16");
  auto& old = command.state<OldCommand<PolygraphyOptions>>();
  OptionTable& table = old.table;
  PolygraphyOptions& options = old.state;
  table.group("Result");
  add_output_option(table, "Where to write it", store_in(options.output));
  table.option("--convert-to", "FORMAT", "onnx, trt or onnx-like-trt-network; by default it follows from the extension",
               [&](Text text) { options.target = parse_choice(text, {"onnx", "trt", "onnx-like-trt-network"}); });
  table.option("--opset", "N", "For a TensorFlow model (default: 11)", store_in(options.opset));
  table.flag("--fp-to-fp16", "Make the ONNX model compute in float16", options.is_half);
  table.list("--input-shapes,--inputs", "NAME:[1,3,224,224]", "For generated data, and the default profile",
             append_to(options.input_shapes));
  table.list("--tf-outputs", "NAME", "The outputs of a TensorFlow model", append_to(options.tensorflow_outputs));
  table.list("--onnx-outputs", "NAME", "The outputs of the ONNX model, or `mark all`",
             [&](Text name) { options.onnx_outputs.add("--outputs", name); });
  table.list("--onnx-exclude-outputs", "NAME", "Tensors that aren't to be outputs",
             [&](Text name) { options.onnx_outputs.add("--exclude-outputs", name); });
  table.group("Writing ONNX");
  table.add(native_target().options, options.writing);
  add_engine_flags(table, options);
  add_model_flags(old);
  define_with_logging(command, table, old.logging, [&options] { run_polygraphy(options); });
}

void inspect_model(const PolygraphyOptions& options, OptionValues values) {
  const std::string kind = kind_of_model(options);
  require(kind == "onnx" || kind == "framework",
          "{}: netgraft doesn't list TensorRT's engines and networks; `trtexec --dumpLayerInfo` does", options.model);
  ignore_all(options.building, "it only affects an engine");
  values.add("MODEL", options.model);
  if (options.infers) values.add("--shape-inference");
  if (kind == "onnx") {
    add_all(values, options.reading);
    ignore_all(options.checkpoint, "it is for TensorFlow");
  } else {
    add_all(values, options.checkpoint);
    ignore_all(options.reading, "it is for an ONNX input");
  }
  run_job(job_of(inspect), values);
}

void declare_inspect_model(Command& parent) {
  Command command = parent.subcommand("model", "Show a model's interface and layers",
                                      "Example:\n  netgraft compat polygraphy inspect model model.onnx --show layers");
  auto& old = command.state<OldCommand<PolygraphyOptions>>();
  OptionTable& table = old.table;
  auto& shown = command.state<OptionValues>();
  table.add(OptionRows{{"--show", Option::Takes::Several, "layers|attrs|weights", "Any of these"},
                       {"--list-unbounded-dds", Option::Takes::Nothing, "", "The tensors whose sizes depend on data"}},
            shown);
  table.option("--display-as,--convert-to", "trt", "Add what TensorRT will refuse", [&](Text text) {
    shown.add("--target", parse_choice(text, {"trt"}));
    notify_later(
        "--display-as trt shows the model with what TensorRT will refuse in it. For TensorRT's own layers, use "
        "`convert --convert-to onnx-like-trt-network`");
  });
  add_not_needed(table, "--fp-to-fp16", "", "the model is shown as it is");
  for (const char* name : {"--combine-tensor-info", "--load-runtime"})
    add_not_needed(table, name, "FILE", "it is for engines");
  add_builder_flags(table, old.state.building);
  add_model_flags(old);
  define_with_logging(command, table, old.logging, [&old, &shown] { inspect_model(old.state, shown); });
}

}  // namespace

void declare_polygraphy(Command& compat) {
  Command polygraphy = compat.subcommand("polygraphy", "Polygraphy's convert, surgeon and inspect model",
                                         "In place of `polygraphy run`, use `netgraft run` and `netgraft compare`.");
  add_version_flag(polygraphy, "polygraphy");
  declare_conversion(polygraphy);
  declare_surgeon(polygraphy);
  Command inspecting = polygraphy.subcommand("inspect", "Show a model");
  declare_inspect_model(inspecting);
}

}  // namespace netgraft::cli
