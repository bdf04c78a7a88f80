// The flags of `python -m tf2onnx.convert`.
#include <algorithm>
#include <ranges>

#include "cli/compat/native_call.hpp"
#include "cli/compat/tools.hpp"
#include "cli/results.hpp"
#include "driver/files.hpp"
#include "platform/destination.hpp"
#include "platform/error.hpp"
#include "platform/process.hpp"
#include "platform/scratch.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"
#include "support/zip.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

struct Tf2OnnxOptions {
  Path model;
  /// Those of the TensorFlow frontend.
  OptionValues reading;
  /// The flag that named the model.
  std::string source;
  std::optional<std::string> trace;
  Path output;
  std::string opset = "15";
  Strings inputs;
  Strings input_shapes;
  Strings outputs;
  Strings fed_defaults;
  Strings input_names;
  Strings output_names;
  Strings as_nchw;
  bool is_zipped = false;
  OptionValues native;
};

OptionHandler append_each_to(Strings& names) {
  return [&names](Text text) {
    for (const std::string_view name : split(text, ',')) {
      if (!trimmed(name).empty()) names.emplace_back(trimmed(name));
    }
  };
}

/// a:0[1,224,224,3],b:0
void parse_inputs(std::string_view text, Tf2OnnxOptions& options) {
  while (!text.empty()) {
    const std::string_view name = text.substr(0, text.find_first_of("[,"));
    text.remove_prefix(name.size());
    const std::string_view shape = text.substr(0, text.starts_with('[') ? text.find(']') + 1 : 0);
    if (name.empty() || (text.starts_with('[') && shape.empty()))
      throw UsageError("write it as NAME:0[1,224,224,3],NAME:0");
    text.remove_prefix(shape.size());
    if (text.starts_with(',')) text.remove_prefix(1);
    options.inputs.emplace_back(trimmed(name));
    options.input_shapes.emplace_back(shape);
  }
}

/// tf2onnx addresses a signature by the names of its tensors, and lists it in the order of its keys.
void speak_of_signature(Conversion& conversion, const Tf2OnnxOptions& options) {
  const bool keeps_graph_names = options.reading.has("--graph-names");
  const auto settle = [&](Strings& chosen, NamePairs keys) {
    const bool is_reordered = !options.trace && chosen.empty() && !std::ranges::is_sorted(keys);
    std::ranges::sort(keys);
    for (const auto& [key, tensor] : keys) {
      if (is_reordered) chosen.push_back(key);
      for (Strings* names : {&chosen, &conversion.request.graph.as_nchw})
        std::ranges::replace(*names, keeps_graph_names ? key : tensor, keeps_graph_names ? tensor : key);
    }
  };
  const Findings& findings = *conversion.source()->request().findings;
  settle(conversion.request.source.edits.inputs, findings.input_keys);
  settle(conversion.request.source.edits.outputs, findings.output_keys);
}

void add_interface(Conversion& conversion, const Tf2OnnxOptions& options) {
  InterfaceEdits& edits = conversion.request.source.edits;
  edits = {.inputs = options.inputs,
           .outputs = options.outputs,
           .input_names = options.input_names,
           .output_names = options.output_names};
  conversion.request.graph.as_nchw = options.as_nchw;
  if (options.source == "--saved-model") {
    // The reader must know of these too, but they come after the signature's own.
    std::ranges::copy(options.fed_defaults, std::back_inserter(edits.inputs));
    conversion.source();
    edits.inputs = options.inputs;
    speak_of_signature(conversion, options);
  }
  for (const auto& [name, shape] : std::views::zip(edits.inputs, options.input_shapes)) {
    if (!shape.empty()) conversion.set("--input-shapes", fmt::format("{}:{}", name, shape));
  }
  for (const std::string& name : options.fed_defaults) {
    if (!std::ranges::contains(edits.inputs, name) && !std::ranges::contains(edits.inputs, name + ":0"))
      edits.inputs.push_back(name);
  }
}

void run_tf2onnx(Tf2OnnxOptions& options) {
  if (options.source.empty())
    throw UsageError("name the model with --saved-model, --graphdef, --checkpoint, --keras, --tflite or --tfjs");
  if (options.trace && options.reading.has("--signature"))
    not_needed("--signature_def", "--concrete_function chooses what to convert");
  if (options.trace) options.reading.add("--signature", "__call__:" + *options.trace);
  if (options.source != "--tflite" && options.reading.has("--dequantize")) {
    not_needed("--dequantize", "it is for TFLite");
    options.reading.erase("--dequantize");
  }
  // tf2onnx knows these by their tensors alone.
  if (options.source == "--tflite" || options.source == "--tfjs") options.reading.add("--graph-names");
  if (options.source == "--keras" && !options.reading.empty()) {
    not_needed(options.reading.begin()->first, "it is for a SavedModel");
    options.reading = {};
  }

  std::optional<ScratchFolder> scratch;
  if (options.output.empty()) notify_later("There is no --output, so the result is not kept");
  if (options.output.empty()) scratch.emplace(temporary_folder());
  if (!scratch && options.is_zipped) scratch.emplace(Destination(options.output).scratch_parent());
  Conversion conversion(options.model, scratch ? scratch->path() / "__MODEL_PROTO.onnx" : options.output, "onnx");
  conversion.set("--opset", options.opset);
  conversion.set(options.reading);
  conversion.set(options.native);
  if (options.is_zipped) conversion.set("--save-external-data");
  add_interface(conversion, options);
  conversion.run();
  if (options.is_zipped && !options.output.empty()) write_zip(options.output, scratch->path());
}

void add_source_flags(OptionTable& table, Tf2OnnxOptions& options) {
  const auto source = [&options](const std::string& flag) {
    return [&options, flag](Text path) {
      if (!options.source.empty()) throw UsageError(fmt::format("{} names the model already", options.source));
      options.source = flag;
      options.model = path;
    };
  };
  table.group("Source");
  table.option("--saved-model", "FOLDER", "A SavedModel", source("--saved-model"));
  table.option("--graphdef,--input", "FILE", "A frozen graph", source("--graphdef")).role = Option::Role::Model;
  table.option("--checkpoint", "FILE", "A checkpoint's .meta", source("--checkpoint"));
  table.option("--keras", "FILE", "A Keras model", source("--keras"));
  table.option("--tflite", "FILE", "A TFLite model", source("--tflite"));
  table.option("--tfjs", "FILE", "A TF.js model's JSON", source("--tfjs"));
  table.flag("--dequantize", "Make a float model of a quantised TFLite one",
             [&] { options.reading.add("--dequantize"); });
  table.option("--tag", "TAG", "The graph of a SavedModel (default: serve)", [&](Text tag) {
    if (!tag.empty()) options.reading.add("--tag", tag);
  });
  table.option("--signature_def", "NAME", "Its signature",
               [&](Text name) { options.reading.add("--signature", name); });
  table.option("--concrete_function", "N", "Or this trace of its __call__", store_in(options.trace));
}

void add_interface_flags(OptionTable& table, Tf2OnnxOptions& options) {
  table.group("Inputs and outputs; lists have commas");
  table.option("--inputs", "NAME:0[1,224,224,3],...", "Start the model at these tensors",
               [&](Text text) { parse_inputs(text, options); });
  table.option("--outputs", "NAMES", "End it at these", append_each_to(options.outputs));
  table.flag("--use-graph-names", "Use the names of tensors, not the signature's",
             [&] { options.reading.add("--graph-names"); });
  table.option("--rename-inputs", "NAMES", "New names, by position", append_each_to(options.input_names));
  table.option("--rename-outputs", "NAMES", "The same for outputs", append_each_to(options.output_names));
  table.option("--inputs-as-nchw", "NAMES", "Make these NHWC inputs NCHW", append_each_to(options.as_nchw));
  table.option("--outputs-as-nchw", "NAMES", "The same for outputs", append_each_to(options.as_nchw));
  table.option("--ignore_default", "NAMES", "Make inputs of these PlaceholderWithDefault nodes",
               append_each_to(options.fed_defaults));
}

void add_obsolete_tf2onnx_flags(OptionTable& table) {
  table.group("No longer needed, or refused");
  add_not_needed(table, "--use_default", "NAMES", "a placeholder that isn't among --inputs has its default");
  add_not_needed(table, "--extra_opset", "DOMAIN:N", "every supported operator becomes standard ONNX");
  add_not_needed(table, "--target", "NAMES", "the result is standard ONNX, with no workarounds for one runtime");
  add_not_needed(table, "--output_frozen_graph", "FILE", "no graph is frozen on the way, so none is written");
  add_refused(table, "--load_op_libraries", "FILES",
              "netgraft runs no TensorFlow op libraries; use --custom-ops or an operator library");
}

}  // namespace

void declare_tf2onnx(Command& compat) {
  Command command =
      compat.subcommand("tf2onnx", "TensorFlow, Keras, TFLite or TF.js to ONNX",
                        "Example:\n  netgraft compat tf2onnx --saved-model saved_model --output model.onnx");
  auto& old = command.state<OldCommand<Tf2OnnxOptions>>();
  OptionTable& table = old.table;
  Tf2OnnxOptions& options = old.state;
  add_source_flags(table, options);
  add_interface_flags(table, options);
  table.group("Result");
  table.option("--output", "FILE", "Where to write it", store_in(options.output)).role = Option::Role::Result;
  table.option("--opset", "N", "The opset (default: 15)", store_in(options.opset));
  table.flag("--large_model", "Write a zip of the model and its weights", options.is_zipped);
  table.option("--custom-ops", "OP[:DOMAIN],...", "Write these as custom nodes", [&](Text text) {
    for (const std::string_view entry : split(text, ',')) {
      const auto parts = split(entry, ':');
      const std::string_view domain = parts.size() > 1 ? parts[1] : "ai.onnx.converters.tensorflow";
      options.native.add("--keep-as", fmt::format("{0}={1}:{0}", parts.at(0), domain));
    }
  });
  table.flag("--continue_on_error", "Write unknown operators as custom nodes",
             [&] { options.native.add("--keep-unsupported"); });
  table.flag("-v,--verbose,--debug", "Log more; may be repeated", [&] { ++old.logging.louder; });
  add_json_option(table);
  add_overwrite_option(table);
  add_obsolete_tf2onnx_flags(table);
  define_with_logging(command, table, old.logging, [&options] { run_tf2onnx(options); });
}

}  // namespace netgraft::cli
