// The flags of `python -m tf2onnx.convert`.
#include <algorithm>
#include <ranges>

#include "cli/common_flags.hpp"
#include "cli/compat/native_call.hpp"
#include "cli/compat/tools.hpp"
#include "cli/file_flags.hpp"
#include "support/destination.hpp"
#include "support/error.hpp"
#include "support/process.hpp"
#include "support/scratch.hpp"
#include "support/text.hpp"
#include "support/zip.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

struct Options {
  ConvertOptions conversion;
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
  Strings turned;
  bool is_zipped = false;
  Strings native;
};

Command::Handler append_each_to(Strings& names) {
  return [&names](Text text) {
    for (const std::string_view name : split(text, ',')) {
      if (!trimmed(name).empty()) names.emplace_back(trimmed(name));
    }
  };
}

/// a:0[1,224,224,3],b:0
void parse_inputs(std::string_view text, Options& options) {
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
void speak_of_signature(Options& options) {
  ConvertOptions conversion{.load = options.conversion.load};
  const bool keeps_graph_names = std::exchange(conversion.load.request.graph_names, false);
  const Interface keys = interface_of(conversion);
  Interface tensors = keys;
  if (keeps_graph_names || !options.inputs.empty() || !options.outputs.empty() || !options.turned.empty()) {
    conversion.load.request.graph_names = true;
    tensors = interface_of(conversion);
  }
  const auto settle = [&](Strings& chosen, const Strings& by_key, const Strings& by_tensor) {
    std::vector<std::pair<std::string, std::string>> pairs;
    for (size_t i = 0; i < by_key.size(); ++i) pairs.emplace_back(by_key[i], by_tensor[i]);
    std::ranges::sort(pairs);
    const bool is_reordered = !options.trace && chosen.empty() && !std::ranges::is_sorted(by_key);
    for (const auto& [key, tensor] : pairs) {
      if (is_reordered) chosen.push_back(key);
      for (Strings* names : {&chosen, &options.turned})
        std::ranges::replace(*names, keeps_graph_names ? key : tensor, keeps_graph_names ? tensor : key);
    }
  };
  const auto names = [](const Interface& of) { return std::views::keys(of.inputs) | std::ranges::to<Strings>(); };
  settle(options.inputs, names(keys), names(tensors));
  settle(options.outputs, keys.outputs, tensors.outputs);
}

void add_renames(NativeCall& call, Options& options) {
  if (options.input_names.empty() && options.output_names.empty()) return;
  const Interface interface = interface_of(options.conversion);
  const auto rename = [&](std::string_view flag, const Strings& old_names, const Strings& new_names) {
    require(new_names.empty() || new_names.size() == old_names.size(), "{} gives {} names for {}", flag,
            new_names.size(), quoted_list(old_names));
    for (const auto& [old_name, new_name] : std::views::zip(old_names, new_names)) call.rename(old_name, new_name);
  };
  rename("--rename-inputs", std::views::keys(interface.inputs) | std::ranges::to<Strings>(), options.input_names);
  rename("--rename-outputs", interface.outputs, options.output_names);
}

void run(Options& options) {
  if (options.source.empty())
    throw UsageError("name the model with --saved-model, --graphdef, --checkpoint or --keras");
  ReadRequest& request = options.conversion.load.request;
  if (options.trace && request.signature) not_needed("--signature_def", "--concrete_function chooses what to convert");
  if (options.trace) request.signature = "__call__:" + *options.trace;
  if (options.source == "--saved-model") speak_of_signature(options);
  std::ranges::copy_if(options.fed_defaults, std::back_inserter(options.inputs), [&](Text name) {
    return !std::ranges::contains(options.inputs, name) && !std::ranges::contains(options.inputs, name + ":0");
  });
  options.conversion.inputs = options.inputs;
  options.conversion.outputs = options.outputs;

  std::optional<ScratchFolder> scratch;
  if (options.output.empty()) notify_later("There is no --output, so the result is not kept");
  if (options.output.empty()) scratch.emplace(temporary_folder());
  if (!scratch && options.is_zipped) scratch.emplace(Destination(options.output).scratch_parent());
  NativeCall call{"convert", request.path, "-o", scratch ? scratch->path() / "__MODEL_PROTO.onnx" : options.output,
                  "--to=onnx"};
  call.add("--opset", options.opset);
  if (request.tag) call.add("--tag", *request.tag);
  if (request.signature) call.add("--signature", *request.signature);
  if (request.graph_names) call.add("--graph-names");
  for (const std::string& name : options.inputs) call.add("--inputs", name);
  for (const auto& [name, shape] : std::views::zip(options.inputs, options.input_shapes)) {
    if (!shape.empty()) call.add("--input-shapes", fmt::format("{}:{}", name, shape));
  }
  for (const std::string& name : options.outputs) call.add("--outputs", name);
  for (const std::string& name : options.turned) call.add("--as-nchw", name);
  add_renames(call, options);
  if (options.is_zipped) call.add("--save-external-data");
  call.add(options.native);
  call.run();
  if (options.is_zipped && !options.output.empty()) write_zip(options.output, scratch->path());
}

void add_source_flags(Command& command, Options& options) {
  ReadRequest& request = options.conversion.load.request;
  const auto source = [&options, &request](const std::string& flag) {
    return [&options, &request, flag](Text path) {
      if (!options.source.empty()) throw UsageError(fmt::format("{} names the model already", options.source));
      options.source = flag;
      request.path = path;
    };
  };
  command.group("Source");
  command.option("--saved-model", "FOLDER", "A SavedModel", source("--saved-model"));
  command.option("--graphdef,--input", "FILE", "A frozen graph", source("--graphdef"));
  command.option("--checkpoint", "FILE", "A checkpoint's .meta", source("--checkpoint"));
  command.option("--keras", "FILE", "A Keras model", source("--keras"));
  command.option("--tag", "TAG", "The graph of a SavedModel (default: serve)", [&](Text tag) {
    if (!tag.empty()) request.tag = tag;
  });
  command.option("--signature_def", "NAME", "Its signature", store_in(request.signature));
  command.option("--concrete_function", "N", "Or this trace of its __call__", store_in(options.trace));
}

void add_interface_flags(Command& command, Options& options) {
  command.group("Inputs and outputs; lists have commas");
  command.option("--inputs", "NAME:0[1,224,224,3],...", "Start the model at these tensors",
                 [&](Text text) { parse_inputs(text, options); });
  command.option("--outputs", "NAMES", "End it at these", append_each_to(options.outputs));
  command.flag("--use-graph-names", "Use the names of tensors, not the signature's",
               options.conversion.load.request.graph_names);
  command.option("--rename-inputs", "NAMES", "New names, by position", append_each_to(options.input_names));
  command.option("--rename-outputs", "NAMES", "The same for outputs", append_each_to(options.output_names));
  command.option("--inputs-as-nchw", "NAMES", "Make these NHWC inputs NCHW", append_each_to(options.turned));
  command.option("--outputs-as-nchw", "NAMES", "The same for outputs", append_each_to(options.turned));
  command.option("--ignore_default", "NAMES", "Make inputs of these PlaceholderWithDefault nodes",
                 append_each_to(options.fed_defaults));
}

void add_obsolete_flags(Command& command) {
  command.group("No longer needed, or refused");
  add_not_needed(command, "--use_default", "NAMES", "a placeholder that isn't among --inputs has its default");
  add_not_needed(command, "--extra_opset", "DOMAIN:N", "every supported operator becomes standard ONNX");
  add_not_needed(command, "--target", "NAMES", "the result is standard ONNX, with no workarounds for one runtime");
  add_not_needed(command, "--output_frozen_graph", "FILE", "no graph is frozen on the way, so none is written");
  add_refused(command, "--tflite", "FILE", "netgraft doesn't read TFLite; convert the SavedModel that it came from");
  add_refused(command, "--dequantize", "", "it is for TFLite, which netgraft doesn't read");
  add_refused(command, "--tfjs", "FILE", "netgraft doesn't read TF.js; convert the model that it came from");
  add_refused(command, "--load_op_libraries", "FILES",
              "netgraft runs no TensorFlow op libraries; use --custom-ops or an operator library");
}

}  // namespace

void declare_tf2onnx(Command& compat) {
  Command command =
      compat.subcommand("tf2onnx", "TensorFlow or Keras to ONNX",
                        "Example:\n  netgraft compat tf2onnx --saved-model saved_model --output model.onnx");
  auto& options = command.state<Options>();
  const auto native = [&options](const std::string& flag) {
    return [&options, flag] { options.native.push_back(flag); };
  };
  add_source_flags(command, options);
  add_interface_flags(command, options);
  command.group("Result");
  command.option("--output", "FILE", "Where to write it", store_in(options.output));
  command.option("--opset", "N", "The opset (default: 15)", store_in(options.opset));
  command.flag("--large_model", "Write a zip of the model and its weights", options.is_zipped);
  command.option("--custom-ops", "OP[:DOMAIN],...", "Write these as custom nodes", [&](Text text) {
    for (const std::string_view entry : split(text, ',')) {
      const auto parts = split(entry, ':');
      const std::string_view domain = parts.size() > 1 ? parts[1] : "ai.onnx.converters.tensorflow";
      options.native.push_back(fmt::format("--keep-as={0}={1}:{0}", parts.at(0), domain));
    }
  });
  command.flag("--continue_on_error", "Write unknown operators as custom nodes", native("--keep-unsupported"));
  command.flag("-v,--verbose,--debug", "Log more; may be repeated", native("--verbose"));
  add_json_flag(command);
  add_overwrite_flag(command);
  add_obsolete_flags(command);
  command.on_run([&options] { run(options); });
}

}  // namespace netgraft::cli
