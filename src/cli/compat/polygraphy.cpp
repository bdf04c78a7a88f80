// `polygraphy convert`, `surgeon` and `inspect model`. Most of their flags are netgraft's own, and are passed on.

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/compat/native_call.hpp"
#include "cli/compat/tools.hpp"
#include "cli/data_flags.hpp"
#include "cli/file_flags.hpp"
#include "cli/precision_flags.hpp"
#include "cli/tensorrt_flags.hpp"
#include "support/log.hpp"
#include "support/output_file.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

struct Options {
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
  Strings reading, checkpoint, onnx_outputs, writing, building, logging;
};

bool has_flag(const Strings& flags, std::string_view name) {
  return std::ranges::any_of(flags, [&](Text flag) { return flag.substr(0, flag.find('=')) == name; });
}

void ignore_all(const Strings& flags, std::string_view reason) {
  Strings told;
  for (const std::string& flag : flags) {
    if (!has_flag(told, flag.substr(0, flag.find('='))))
      not_needed(told.emplace_back(flag.substr(0, flag.find('='))), reason);
  }
}

/// Polygraphy's name for it, but that every source which needs translating is "framework".
std::string kind_of_model(const Options& options) {
  const std::string extension = Path(options.model).extension().string();
  const std::string& type = options.model_type;
  if (type == "uff" || (type.empty() && extension == ".uff"))
    refuse("UFF", "convert the TensorFlow model that it came from");
  if (type == "engine" || (type.empty() && (extension == ".engine" || extension == ".plan"))) return "engine";
  if (type == "trt-network-script" || (type.empty() && extension.starts_with(".py"))) return "trt-network-script";
  if (!type.empty()) return type == "onnx" ? "onnx" : "framework";
  const auto format =
      in_context([&] { return options.model; }, [&] { return format_of({.request = {.path = options.model}}); });
  return format == "onnx" ? "onnx" : "framework";
}

void translate_to_onnx(Options& options, const Path& output, const Strings& writing) {
  NativeCall call{"convert", options.model, "-o", output, "--to=onnx"};
  call.add("--opset", options.opset.value_or("11"));
  if (options.tensorflow_outputs == Strings{"mark", "all"}) options.tensorflow_outputs.clear();
  // Tensors that are named later must survive.
  if (!options.onnx_outputs.empty()) call.add("--no-optimize");
  for (const std::string& name : options.tensorflow_outputs) call.add("--outputs", name);
  call.add(options.checkpoint);
  call.add(writing);
  call.add(options.logging);
  call.run();
}

void edit_onnx(const Options& options, const Path& input, const Path& output, const Strings& writing) {
  NativeCall call{"surgeon", "sanitize", input, "-o", output};
  if (!options.infers && options.onnx_outputs.empty()) call.add("--no-shape-inference");
  if (options.is_half) call.add("--fp-to-fp16");
  for (const Strings* flags : {&options.reading, &options.onnx_outputs, &writing, &options.logging}) call.add(*flags);
  call.run();
}

void build_engine(Options& options, const std::string& input) {
  NativeCall call{"convert", input, "-o", options.output};
  call.add("--to", options.target);
  if (has_flag(options.building, "--fp16") && std::erase(options.building, "--bf16") > 0)
    not_needed("--bf16", "a graph computes in one 16-bit type, and --fp16 chooses it");
  for (const std::string& shape : options.input_shapes) {
    call.add("--data-shapes", shape);
    if (!to_ints(parse_shape_spec(shape).shape.value_or(Shape()))) continue;
    for (const char* bound : {"--trt-min-shapes", "--trt-opt-shapes", "--trt-max-shapes"}) {
      if (!has_flag(options.building, bound)) call.add(bound, shape);
    }
  }
  if (!options.config_script.empty()) call.add("--trt-config-script", options.config_script + options.config_function);
  const auto quantizes = [](Text flag) {
    return flag == "--int8" || (flag.starts_with("--layer-precisions") && lowercase(flag).ends_with(":int8"));
  };
  if (std::ranges::any_of(options.building, quantizes)) call.add("--calibrate-from=any");
  if (input == options.model) call.add(options.reading);
  call.add(options.building);
  call.add(options.logging);
  call.run();
}

void convert(Options& options) {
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
    options.onnx_outputs = {"--outputs=mark", "--outputs=all"};
  }
  if (to_onnx) {
    ignore_all(options.building, "it only affects an engine");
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
    translate_to_onnx(options, current, is_last ? options.writing : Strings());
  }
  if (edits) {
    const Path input = std::exchange(current, next_file(to_onnx, "edited.onnx"));
    edit_onnx(options, input, current, to_onnx ? options.writing : Strings());
  }
  if (!to_onnx) build_engine(options, current);
}

/// What `convert` and `inspect model` share. The command ends by running `run`.
void finish_with_model_flags(Command& command, Options& options, std::function<void()> run) {
  command.positional("MODEL", "A model's file or folder", store_in(options.model));
  command.group("Source");
  command.option("--model-type", "TYPE", "By default it is recognised from the content", [&](Text text) {
    options.model_type =
        parse_choice(text, {"frozen", "keras", "ckpt", "onnx", "engine", "uff", "trt-network-script", "caffe"});
  });
  command.forwarding_to(options.checkpoint).option("--ckpt", "NAME", "The checkpoint in a folder of several", {});
  add_not_needed(command, "--freeze-graph", "", "variables always become constants");
  command.flag("--shape-inference,--do-shape-inference", "Infer all shapes", options.infers);
  add_not_needed(command, "--no-onnxruntime-shape-inference", "", "netgraft has one inference, its own");
  Command reading = command.forwarding_to(options.reading);
  add_onnx_read_flags(reading, command.state<OnnxReadOptions>());
  Command logging = command.forwarding_to(options.logging);
  finish_command(logging, {});
  command.on_run(std::move(run));
}

void add_engine_flags(Command& command, Options& options) {
  Command building = command.forwarding_to(options.building, {"--fp16", "--trt-config-script"});
  add_precision_flags(building, command.state<PrecisionFlags>(), command.state<std::optional<PrecisionOptions>>());
  command.group("Precision");
  command.forwarding_to(options.building).flag("--fp16", "Let the engine compute in float16", [] {});
  add_tensorrt_flags(building, command.state<tensorrt::BuildOptions>());
  command.group("TensorRT");
  command.option("--trt-config-script", "FILE[:FUNCTION]", "Python that makes the config",
                 store_in(options.config_script));
  command.option("--trt-config-func-name", "NAME", "Its function",
                 [&](Text name) { options.config_function = ":" + name; });
  command.option("--trt-network-func-name", "NAME", "The function of a network script",
                 [&](Text name) { options.network_function = ":" + name; });
  add_data_flags(building, command.state<InputOptions>());

  command.group("No longer needed, or refused");
  add_not_needed(command, "--fp8", "", "an engine computes in 8-bit floats where the model has such Q/DQ nodes");
  add_not_needed(command, "--regression-cutoff", "X", "the percentile calibration has only --quantile");
  command.optional_list("--quantization-flags", "NAME", "Not needed: calibration always comes before fusion",
                        [](Text) { not_needed("--quantization-flags", "calibration always comes before fusion"); });
  for (const char* names : {"--save-tactic-replay,--save-tactics", "--load-tactic-replay,--load-tactics"})
    add_refused(command, names, "FILE", "in place of tactic replay, use --save-timing-cache and --load-timing-cache");
}

void declare_conversion(Command& polygraphy) {
  Command command =
      polygraphy.subcommand("convert", "TensorFlow or ONNX to ONNX or TensorRT",
                            "Example:\n  netgraft compat polygraphy convert model.onnx -o model.engine --fp16");
  auto& options = command.state<Options>();
  command.group("Result");
  command.required("-o,--output", "FILE", "Where to write it", store_in(options.output));
  add_overwrite_flag(command);
  command.option("--convert-to", "FORMAT",
                 "onnx, trt or onnx-like-trt-network; by default it follows from the extension",
                 [&](Text text) { options.target = parse_choice(text, {"onnx", "trt", "onnx-like-trt-network"}); });
  command.option("--opset", "N", "For a TensorFlow model (default: 11)", store_in(options.opset));
  command.flag("--fp-to-fp16", "Make the ONNX model compute in float16", options.is_half);
  command.list("--input-shapes,--inputs", "NAME:[1,3,224,224]", "For generated data, and the default profile",
               append_to(options.input_shapes));
  command.list("--tf-outputs", "NAME", "The outputs of a TensorFlow model", append_to(options.tensorflow_outputs));
  command.list("--onnx-outputs", "NAME", "The outputs of the ONNX model, or `mark all`",
               [&](Text name) { options.onnx_outputs.push_back("--outputs=" + name); });
  command.list("--onnx-exclude-outputs", "NAME", "Tensors that aren't to be outputs",
               [&](Text name) { options.onnx_outputs.push_back("--exclude-outputs=" + name); });
  Command writing = command.forwarding_to(options.writing);
  add_onnx_write_flags(writing, command.state<OnnxWriteOptions>());
  add_engine_flags(command, options);
  finish_with_model_flags(command, options, [&options] { convert(options); });
}

void declare_inspect_model(Command& inspect) {
  Command command = inspect.subcommand("model", "Show a model's interface and layers",
                                       "Example:\n  netgraft compat polygraphy inspect model model.onnx --show layers");
  auto& options = command.state<Options>();
  auto& shown = command.state<Strings>();
  Command showing = command.forwarding_to(shown);
  showing.list("--show", "WHAT", "Any of layers, attrs and weights", {});
  showing.flag("--list-unbounded-dds", "The tensors whose sizes depend on data", [] {});
  command.option("--display-as,--convert-to", "trt", "Add what TensorRT will refuse", [&](Text text) {
    shown.push_back("--target=" + parse_choice(text, {"trt"}));
    notify_later(
        "--display-as trt shows the model with what TensorRT will refuse in it. For TensorRT's own layers, use "
        "`convert --convert-to onnx-like-trt-network`");
  });
  add_not_needed(command, "--fp-to-fp16", "", "the model is shown as it is");
  for (const char* name : {"--combine-tensor-info", "--load-runtime"})
    add_not_needed(command, name, "FILE", "it is for engines");
  Command building = command.forwarding_to(options.building);
  add_tensorrt_flags(building, command.state<tensorrt::BuildOptions>());
  finish_with_model_flags(command, options, [&options, &shown] {
    const std::string kind = kind_of_model(options);
    require(kind == "onnx" || kind == "framework",
            "{}: netgraft doesn't list TensorRT's engines and networks; `trtexec --dumpLayerInfo` does", options.model);
    ignore_all(options.building, "it only affects an engine");
    NativeCall call{"inspect", options.model};
    if (options.infers) call.add("--shape-inference");
    for (const Strings* flags : {&shown, &options.reading, &options.checkpoint, &options.logging}) call.add(*flags);
    call.run();
  });
}

}  // namespace

void declare_polygraphy(Command& compat) {
  Command polygraphy = compat.subcommand("polygraphy", "Polygraphy's convert, surgeon and inspect model",
                                         "In place of `polygraphy run`, use `netgraft run` and `netgraft compare`.");
  add_version_flag(polygraphy, "polygraphy");
  declare_conversion(polygraphy);
  declare_surgeon(polygraphy);
  Command inspect = polygraphy.subcommand("inspect", "Show a model");
  declare_inspect_model(inspect);
}

}  // namespace netgraft::cli
