// The commands of `surgeon`, with the flags of Polygraphy's.
#include <algorithm>

#include "driver/edit.hpp"
#include "driver/files.hpp"
#include "driver/registry.hpp"
#include "driver/source_options.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"
#include "workers/inputs/input_options.hpp"

namespace netgraft {
namespace {

using Text = const std::string&;

void accept_inference_choice(OptionTable& table) {
  table.flag("--no-onnxruntime-shape-inference", "Accepted; netgraft has one inference, its own", [] {});
}

void add_fallback_flag(OptionTable& table, bool& target) {
  table.flag("--force-fallback-shape-inference", "Find shapes by running the model; dynamic sizes become fixed",
             target);
}

TensorSpec parse_named_spec(Text text) {
  TensorSpec spec = parse_tensor_spec(text);
  if (spec.name.empty()) throw UsageError(fmt::format("'{}' names no tensor", text));
  return spec;
}

std::string unquoted(std::string_view text) {
  const size_t first = std::min(text.find_first_not_of("'\""), text.size());
  return std::string(text.substr(first, text.find_last_not_of("'\"") + 1 - first));
}

/// An integer, else a float, else a string; or a list of whichever of those fits all its items.
AttributeValue parse_attribute(std::string_view text) {
  text = trimmed(text);
  const bool is_list = text.starts_with('[') && text.ends_with(']');
  const std::string_view inner = is_list ? trimmed(text.substr(1, text.size() - 2)) : text;
  if (is_list && inner.empty()) return Ints();
  Ints integers;
  Reals reals;
  Strings strings;
  for (const std::string_view item : is_list ? split(inner, ',') : std::vector{inner}) {
    if (const auto number = parse_integer(trimmed(item))) integers.push_back(*number);
    if (const auto number = parse_real(trimmed(item))) reals.push_back(*number);
    strings.push_back(unquoted(trimmed(item)));
  }
  if (integers.size() == strings.size()) return is_list ? AttributeValue(integers) : integers[0];
  if (reals.size() == strings.size()) return is_list ? AttributeValue(reals) : reals[0];
  return is_list ? AttributeValue(strings) : strings[0];
}

void add_inference_option(OptionTable& table, EditRequest& request) {
  table.flag("--shape-inference,--do-shape-inference", "Infer and store all shapes", request.infers);
}

void add_edit_options(OptionTable& table, EditRequest& request, Extraction& edit) {
  table.list("--inputs", "NAME:SHAPE:TYPE", "The new inputs; `auto` has a field worked out",
             [&](Text text) { edit.inputs.push_back(parse_named_spec(text)); });
  table.list("--outputs", "NAME:TYPE", "The new outputs",
             [&](Text text) { edit.outputs.push_back(parse_named_spec(text)); });
  table.group("Shapes");
  add_keep_constants_option(table, edit.kept);
  add_inference_option(table, request);
  accept_inference_choice(table);
  add_fallback_flag(table, edit.force_probe);
  table.list("--model-input-shapes,--model-inputs", "NAME:SHAPE", "The shapes of the model's own inputs, if it is run",
             [&](Text text) { request.data.shapes.push_back(parse_shape_spec(text)); });
  add_input_options(table, request.data);
}

void add_edit_options(OptionTable& table, EditRequest& request, Insertion& edit) {
  table.required("--op", "OPERATOR", "An ONNX operator, or a plugin's name", store_in(edit.op));
  table.list("--inputs", "NAME", "The node's inputs, in order (required)", append_to(edit.inputs));
  table.list("--outputs", "NAME", "Its outputs (required); one that is also an input has the node spliced in",
             append_to(edit.outputs));
  table.option("--name", "NAME", "Its name", store_in(edit.name));
  table.list("--attrs", "KEY=VALUE", "Its attributes: 1, 1.0, text, \"'1'\" or [0,1]", [&](Text text) {
    const auto [key, value] = parse_assignment(text);
    edit.attributes.set({key, parse_attribute(value)});
  });
  table.group("Shapes");
  add_inference_option(table, request);
  accept_inference_choice(table);
}

void add_edit_options(OptionTable& table, EditRequest& request, Removal& edit) {
  table.list("--nodes", "NAME", "Nodes, by their names or by those of their outputs", append_to(edit.nodes));
  table.list("--ops", "OPERATOR", "All nodes of these operators", append_to(edit.operators));
  table.option("--keep-input", "N", "The input that replaces a node's output (default: the first that isn't constant)",
               [&](Text text) { edit.kept_input = parse_number(text, 0, INT32_MAX); });
  add_inference_option(table, request);
}

void add_edit_options(OptionTable& table, EditRequest& /*request*/, Merging& edit) {
  table.positional("SECOND", "The ONNX file that MODEL feeds", store_in(edit.second));
  table.list("--connect", "TENSOR=INPUT", "A tensor of MODEL, and the input of SECOND that it feeds",
             [&](Text text) { edit.connections.push_back(parse_assignment(text)); });
  table.flag("--keep-connected", "Connected outputs stay outputs", edit.keep_connected);
  table.option("--prefix", "TEXT", "Goes before all names from SECOND", store_in(edit.prefix));
}

void add_folding_options(OptionTable& table, Sanitizing& edit) {
  table.group("Constant folding");
  table.flag("--fold-constants", "Work out what doesn't depend on the inputs' values", edit.fold);
  table.flag("--no-fold-shapes", "Leave Shape nodes alone", [&] { edit.fold_shapes = false; });
  table.option("--fold-size-threshold", "BYTES", "Leave nodes with larger results alone",
               [&](Text text) { edit.largest_folded = parse_byte_size(text); });
  table.option("--num-passes,--num-const-fold-passes", "N", "0 folds nothing; one pass folds everything",
               [](Text text) { parse_number(text, 0, INT32_MAX); });
  table.option("--partitioning", "basic|recursive", "Accepted; each node is always folded by itself", [](Text) {});
  table.flag("--no-per-pass-shape-inference", "Accepted; shapes are inferred within the pass", [] {});
}

void add_edit_options(OptionTable& table, EditRequest& request, Sanitizing& edit) {
  table.list("--override-input-shapes,--override-inputs", "NAME:SHAPE", "New shapes for inputs",
             [&](Text text) { edit.input_shapes.push_back(parse_shape_spec(text)); });
  add_keep_constants_option(table, edit.kept);
  table.list("--outputs", "NAME", "The new outputs; `mark all` for every computed tensor", append_to(edit.outputs));
  table.list("--exclude-outputs", "NAME", "Tensors that are not to be outputs", append_to(edit.excluded_outputs));
  table.flag("--cleanup", "Drop what no output depends on", edit.cleanup);
  table.flag("--toposort", "Put the nodes in dependency order, which every command does", [] {});
  table.list("--set-unbounded-dds-upper-bound", "[TENSOR:]N", "Cap data-dependent sizes with Min nodes",
             [&](Text text) {
               const auto [name, bound] = split_name(text);
               edit.upper_bounds.emplace_back(name, parse_number(bound, 0, INT64_MAX));
             });
  add_folding_options(table, edit);
  table.group("Shapes");
  table.flag("--no-shape-inference", "Store no shapes that the file doesn't have", [&] { edit.infer = false; });
  accept_inference_choice(table);
  add_fallback_flag(table, edit.force_probe);
  add_input_options(table, request.data);
}

void add_edit_options(OptionTable& /*table*/, EditRequest& /*request*/, Pruning& /*edit*/) {}

void add_edit_options(OptionTable& table, EditRequest& /*request*/, Stripping& edit) {
  table.option("--exclude-list", "FILE", "The initializers to keep, one name a line", store_in(edit.exclude_list));
}

void add_edit_options(OptionTable& table, EditRequest& /*request*/, Reconstruction& edit) {
  table.option("--weights-from", "MODEL", "The model that was stripped", store_in(edit.donor));
}

// These see to what no single option can.

void complete(const OptionTable& /*table*/, auto& /*edit*/) {}

void complete(const OptionTable& /*table*/, Insertion& edit) {
  if (edit.inputs.empty() || edit.outputs.empty()) throw UsageError("--inputs and --outputs are required");
}

void complete(const OptionTable& /*table*/, Removal& edit) {
  if (edit.nodes.empty() && edit.operators.empty()) throw UsageError("say what to remove with --nodes or --ops");
}

void complete(const OptionTable& table, Sanitizing& edit) {
  // As in Polygraphy, this is no error.
  for (const char* flag : {"--no-fold-shapes", "--fold-size-threshold", "--num-passes", "--partitioning",
                           "--no-per-pass-shape-inference"}) {
    if (!edit.fold && !table.find(flag)->given.empty()) log::warning("{} is ignored without --fold-constants", flag);
  }
  const Strings& passes = table.find("--num-passes")->given;
  if (!passes.empty() && parse_integer(passes.back()) == 0) edit.fold = false;
  edit.mark_all_outputs = edit.outputs == Strings{"mark", "all"};
}

void add_file_options(OptionTable& table, EditRequest& request) {
  const Frontend& native = native_frontend();
  table.group(fmt::format("Reading {}", native.title));
  table.add(native.options, request.read_options);
  // Every edit leaves the inputs as they are.
  table.erase("--freeze-weights");
  table.option("--model-type", std::string(native.name), "Accepted; there is no other type",
               [&native](Text text) { parse_choice(text, {std::string(native.name)}); });
  table.flag("--fp-to-fp16", "Compute in float16 where that is safe; inputs and outputs keep their types",
             request.makes_half);
  table.group(fmt::format("Writing {}", native.title));
  table.add(native_target().options, request.write_options);
}

template <typename Edit>
Job edit_job() {
  const auto request = std::make_shared<EditRequest>(EditRequest{.edit = Edit()});
  Job job{.work = [request](const OptionTable& given) {
    complete(given, std::get<Edit>(request->edit));
    return edit(*request);
  }};
  job.options.positional("MODEL", "An ONNX file", store_in(request->input));
  add_output_option(job.options, "Where to write the result; it may be MODEL itself", store_in(request->output));
  add_edit_options(job.options, *request, std::get<Edit>(request->edit));
  add_file_options(job.options, *request);
  return job;
}

}  // namespace

std::vector<CommandInfo> edit_commands() {
  return {
      {"extract",
       "Keep the part of a model between some tensors",
       {"model.onnx -o part.onnx --inputs x:auto:auto --outputs y:auto"},
       edit_job<Extraction>},
      {"insert",
       "Put in one node, in place of whatever lies between its tensors",
       {"model.onnx -o new.onnx --op LeakyRelu --inputs a --outputs b --attrs alpha=0.1"},
       edit_job<Insertion>},
      {"remove",
       "Take nodes out, and join what they stood between",
       {"model.onnx -o new.onnx --nodes final_softmax --ops Dropout"},
       edit_job<Removal>},
      {"merge",
       "Join two models into one",
       {"backbone.onnx head.onnx -o whole.onnx --connect features=x"},
       edit_job<Merging>},
      {"sanitize",
       "Fold constants, drop dead nodes, or change shapes and outputs",
       {"model.onnx -o new.onnx --override-input-shapes x:[1,3,224,224] --fold-constants"},
       edit_job<Sanitizing>},
      {"prune", "Zero two of every four weights, to time sparse kernels; accuracy is lost", {}, edit_job<Pruning>},
      {"weight-strip",
       "Take the weights out, and leave marks from which an engine can be refitted",
       {},
       edit_job<Stripping>},
      {"weight-reconstruct",
       "Fill a stripped model with stand-ins, or with the real weights",
       {},
       edit_job<Reconstruction>},
  };
}

}  // namespace netgraft
