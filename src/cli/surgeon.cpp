#include <algorithm>

#include "cli/commands.hpp"
#include "cli/common_flags.hpp"
#include "cli/data_flags.hpp"
#include "cli/operation.hpp"
#include "support/encoding.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "surgery/edits.hpp"
#include "surgery/pruning.hpp"
#include "surgery/weights.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

void accept_inference_choice(Command& command) {
  command.flag("--no-onnxruntime-shape-inference", "Accepted; netgraft has one inference, its own", [] {});
}

void add_fallback_flag(Command& command, bool& target) {
  command.flag("--force-fallback-shape-inference", "Find shapes by running the model; dynamic sizes become fixed",
               target);
}

TensorSpec parse_named_spec(Text text) {
  TensorSpec spec = parse_tensor_spec(text);
  if (spec.name.empty()) throw UsageError(fmt::format("'{}' names no tensor", text));
  return spec;
}

void declare_extract(Command& surgeon) {
  Command command =
      surgeon.subcommand("extract", "Keep the part of a model between some tensors",
                         "Example:\n"
                         "  netgraft surgeon extract model.onnx -o part.onnx --inputs x:auto:auto --outputs y:auto");
  Operation& operation = Operation::declare(command);
  auto& request = command.state<Extraction>();
  command.list("--inputs", "NAME:SHAPE:TYPE", "The new inputs; `auto` has a field worked out",
               [&](Text text) { request.inputs.push_back(parse_named_spec(text)); });
  command.list("--outputs", "NAME:TYPE", "The new outputs",
               [&](Text text) { request.outputs.push_back(parse_named_spec(text)); });
  command.group("Shapes");
  add_keep_constants_flag(command, request.kept);
  operation.add_inference_flags(command);
  accept_inference_choice(command);
  add_fallback_flag(command, request.force_probe);
  command.list("--model-input-shapes,--model-inputs", "NAME:SHAPE",
               "The shapes of the model's own inputs, if it is run",
               [&](Text text) { operation.data.shapes.push_back(parse_shape_spec(text)); });
  add_data_flags(command, operation.data);
  operation.finish(command, [&](Model& model) { extract(model, request, operation.probe()); });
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

void declare_insert(Command& surgeon) {
  Command command = surgeon.subcommand(
      "insert", "Put in one node, in place of whatever lies between its tensors",
      "Example:\n"
      "  netgraft surgeon insert model.onnx -o new.onnx --op LeakyRelu --inputs a --outputs b --attrs alpha=0.1");
  Operation& operation = Operation::declare(command);
  operation.has_banner = false;
  auto& request = command.state<Insertion>();
  command.required("--op", "OPERATOR", "An ONNX operator, or a plugin's name", store_in(request.op));
  command.list("--inputs", "NAME", "The node's inputs, in order (required)", append_to(request.inputs));
  command.list("--outputs", "NAME", "Its outputs (required); one that is also an input has the node spliced in",
               append_to(request.outputs));
  command.option("--name", "NAME", "Its name", store_in(request.name));
  command.list("--attrs", "KEY=VALUE", "Its attributes: 1, 1.0, text, \"'1'\" or [0,1]", [&](Text text) {
    const auto [key, value] = parse_assignment(text);
    request.attributes.set({key, parse_attribute(value)});
  });
  command.group("Shapes");
  operation.add_inference_flags(command);
  accept_inference_choice(command);
  operation.check_usage = [&] {
    if (request.inputs.empty() || request.outputs.empty()) throw UsageError("--inputs and --outputs are required");
  };
  operation.finish(command, [&](Model& model) { insert_node(model, request); });
}

void declare_remove(Command& surgeon) {
  Command command =
      surgeon.subcommand("remove", "Take nodes out, and join what they stood between",
                         "Example:\n"
                         "  netgraft surgeon remove model.onnx -o new.onnx --nodes final_softmax --ops Dropout");
  Operation& operation = Operation::declare(command);
  auto& request = command.state<Removal>();
  command.list("--nodes", "NAME", "Nodes, by their names or by those of their outputs", append_to(request.nodes));
  command.list("--ops", "OPERATOR", "All nodes of these operators", append_to(request.operators));
  command.option("--keep-input", "INDEX",
                 "The input that replaces a node's output (default: the first that isn't constant)",
                 [&](Text text) { request.kept_input = parse_number(text, 0, INT32_MAX); });
  operation.add_inference_flags(command);
  operation.check_usage = [&] {
    if (request.nodes.empty() && request.operators.empty())
      throw UsageError("say what to remove with --nodes or --ops");
  };
  operation.finish(command, [&](Model& model) { log::info("Removed {} node(s)", remove_nodes(model, request)); });
}

void declare_merge(Command& surgeon) {
  Command command =
      surgeon.subcommand("merge", "Join two models into one",
                         "Example:\n"
                         "  netgraft surgeon merge backbone.onnx head.onnx -o whole.onnx --connect features=x");
  Operation& operation = Operation::declare(command);
  operation.converts_last = true;
  auto& request = command.state<Merger>();
  auto& second = command.state<Path>();
  command.positional("SECOND", "The ONNX file that MODEL feeds", store_in(second));
  command.list("--connect", "TENSOR=INPUT", "A tensor of MODEL, and the input of SECOND that it feeds",
               [&](Text text) { request.connections.push_back(parse_assignment(text)); });
  command.flag("--keep-connected", "Connected outputs stay outputs", request.keep_connected);
  command.option("--prefix", "TEXT", "Goes before all names from SECOND", store_in(request.prefix));
  operation.finish(command, [&](Model& model) { merge_into(model, operation.read_and_show(second), request); });
}

/// `tuning` gets the flags that mean nothing without --fold-constants.
void add_folding_flags(Command& command, Sanitizing& request, Strings& tuning, bool& no_passes) {
  command.group("Constant folding");
  command.flag("--fold-constants", "Work out what doesn't depend on the inputs' values", request.fold);
  command.flag("--no-fold-shapes", "Leave Shape nodes alone", [&] {
    request.fold_shapes = false;
    tuning.emplace_back("--no-fold-shapes");
  });
  command.option("--fold-size-threshold", "BYTES", "Leave nodes with larger results alone", [&](Text text) {
    request.largest_folded = parse_byte_size(text);
    tuning.emplace_back("--fold-size-threshold");
  });
  command.option("--num-passes,--num-const-fold-passes", "N", "0 folds nothing; one pass folds everything",
                 [&](Text text) {
                   no_passes = parse_number(text, 0, INT32_MAX) == 0;
                   tuning.emplace_back("--num-passes");
                 });
  command.option("--partitioning", "basic|recursive", "Accepted; each node is always folded by itself", [&](Text text) {
    parse_choice(text, {"basic", "recursive"});
    tuning.emplace_back("--partitioning");
  });
  command.flag("--no-per-pass-shape-inference", "Accepted; shapes are inferred within the pass",
               [&] { tuning.emplace_back("--no-per-pass-shape-inference"); });
}

void declare_sanitize(Command& surgeon) {
  Command command = surgeon.subcommand(
      "sanitize", "Fold constants, drop dead nodes, or change shapes and outputs",
      "Example:\n"
      "  netgraft surgeon sanitize model.onnx -o new.onnx --override-input-shapes x:[1,3,224,224] --fold-constants");
  Operation& operation = Operation::declare(command);
  operation.converts_last = true;
  auto& request = command.state<Sanitizing>();
  auto& tuning = command.state<Strings>();
  auto& no_passes = command.state<bool>();
  command.list("--override-input-shapes,--override-inputs", "NAME:SHAPE", "New shapes for inputs",
               [&](Text text) { request.input_shapes.push_back(parse_shape_spec(text)); });
  add_keep_constants_flag(command, request.kept);
  command.list("--outputs", "NAME", "The new outputs; `mark all` for every computed tensor",
               append_to(request.outputs));
  command.list("--exclude-outputs", "NAME", "Tensors that are not to be outputs", append_to(request.excluded_outputs));
  command.flag("--cleanup", "Drop what no output depends on", request.cleanup);
  command.flag("--toposort", "Put the nodes in dependency order, which every command does", [] {});
  command.list("--set-unbounded-dds-upper-bound", "[TENSOR:]N", "Cap data-dependent sizes with Min nodes",
               [&](Text text) {
                 const auto [name, bound] = split_name(text);
                 request.upper_bounds.emplace_back(name, parse_number(bound, 0, INT64_MAX));
               });
  add_folding_flags(command, request, tuning, no_passes);
  command.group("Shapes");
  command.flag("--no-shape-inference", "Store no shapes that the file doesn't have", [&] { request.infer = false; });
  accept_inference_choice(command);
  add_fallback_flag(command, request.force_probe);
  add_data_flags(command, operation.data);
  operation.finish(command, [&](Model& model) {
    if (!request.fold) {
      for (const std::string& flag : tuning) log::warning("{} is ignored without --fold-constants", flag);
    }
    request.fold = request.fold && !no_passes;
    request.mark_all_outputs = request.outputs == Strings{"mark", "all"};
    sanitize(model, request, operation.probe());
  });
}

void report_weights(std::string_view done, size_t count, std::string_view advice) {
  if (count > 0) return log::info("{} {} weight tensor(s)", done, count);
  log::warning("{} no weights; {}", done, advice);
}

constexpr std::string_view kFoldFirst = "if they are in Constant nodes, first run `surgeon sanitize --fold-constants`";

void declare_prune(Command& surgeon) {
  Command command =
      surgeon.subcommand("prune", "Zero two of every four weights, to time sparse kernels; accuracy is lost");
  Operation::declare(command).finish(command,
                                     [](Model& model) { report_weights("Pruned", prune_weights(model), kFoldFirst); });
}

Strings lines_of(const Path& path) {
  if (path.empty()) return {};
  const Bytes content = in_context([&] { return path.string(); }, [&] { return FileRange::open(path).read(); });
  const std::string_view text = without_byte_order_mark(content.view);
  require(!text.contains('\0'), "{}: it is not UTF-8 text; save it as that", path.string());
  Strings lines;
  for (const std::string_view line : split(text, '\n')) {
    if (!trimmed(line).empty()) lines.emplace_back(trimmed(line));
  }
  return lines;
}

void declare_strip(Command& surgeon) {
  Command command = surgeon.subcommand("weight-strip", "Take the weights out, and leave TensorRT's marks");
  Operation& operation = Operation::declare(command);
  auto& list = command.state<Path>();
  command.option("--exclude-list", "FILE", "The initializers to keep, one name a line", store_in(list));
  operation.finish(command,
                   [&](Model& model) { report_weights("Stripped", strip_weights(model, lines_of(list)), kFoldFirst); });
}

void declare_reconstruct(Command& surgeon) {
  Command command =
      surgeon.subcommand("weight-reconstruct", "Fill a stripped model with stand-ins, or with the real weights");
  Operation& operation = Operation::declare(command);
  operation.converts_last = true;
  auto& source = command.state<Path>();
  command.option("--weights-from", "MODEL", "The model that was stripped", store_in(source));
  operation.finish(command, [&](Model& model) {
    constexpr std::string_view kAdvice = "none is marked as stripped";
    if (source.empty()) return report_weights("Made up", invent_weights(model), kAdvice);
    const Model donor = operation.read(source);
    const size_t count =
        in_context([&] { return "--weights-from " + source.string(); }, [&] { return restore_weights(model, donor); });
    report_weights("Restored", count, kAdvice);
  });
}

}  // namespace

void declare_surgeon(Command& program) {
  Command surgeon = program.subcommand("surgeon", "Edit an ONNX model, with the flags of `polygraphy surgeon`",
                                       "Examples:\n"
                                       "  netgraft surgeon extract model.onnx -o head.onnx --outputs features:auto\n"
                                       "  netgraft surgeon sanitize model.onnx -o folded.onnx --fold-constants");
  for (const auto declare : {declare_extract, declare_insert, declare_remove, declare_merge, declare_sanitize,
                             declare_prune, declare_strip, declare_reconstruct}) {
    declare(surgeon);
  }
}

}  // namespace netgraft::cli
