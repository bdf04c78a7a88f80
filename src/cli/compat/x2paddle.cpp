// The flags of X2Paddle 0.8 and 1.x.
#include <algorithm>
#include <iostream>

#include "cli/compat/native_call.hpp"
#include "cli/compat/python_literal.hpp"
#include "cli/compat/tools.hpp"
#include "cli/results.hpp"
#include "driver/files.hpp"
#include "onnx/io.hpp"
#include "platform/error.hpp"
#include "platform/output_transaction.hpp"
#include "platform/system.hpp"
#include "support/option_syntax.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

constexpr std::string_view kNoLite = "netgraft writes no Paddle Lite models; run Paddle Lite's `opt` on the result";
constexpr std::string_view kNoProjects = "netgraft converts models, and doesn't rewrite training projects";

struct X2PaddleOptions {
  std::string framework;
  std::string model;
  std::string prototxt;
  std::string weights;
  Path folder;
  Strings shapes;
  std::optional<std::string> opset;
  bool asks_for_shapes = false;
  /// Whether a flag was given that only 0.8 had.
  bool is_legacy = false;
  bool merges_parameters = false;

  OptionValues native;
};

std::string renamed_input(const std::string& framework, std::string name, size_t position) {
  if (framework == "pytorch") return fmt::format("x{}", position);
  if (framework == "tensorflow" && name.ends_with(":0")) name.resize(name.size() - 2);
  const std::string_view replaced = framework == "onnx" ? " .*?\\/-:;" : "/-";
  std::ranges::replace_if(name, [&](char letter) { return replaced.contains(letter); }, '_');
  return framework == "onnx" ? "x2paddle_" + name : name;
}

std::string ask_for_shape(const std::string& name, const Type& type) {
  fmt::print(stderr,
             "The input '{}' is {}. Its shape, such as None,224,224,3, or nothing to keep it: ", printable(name),
             printable(type.to_string()));
  std::string line;
  std::getline(std::cin, line);
  return std::string(trimmed(line));
}

void shape_inputs(Conversion& conversion, const X2PaddleOptions& options) {
  for (const std::string& shape : options.shapes) conversion.set("--input-shapes", shape);
  const bool asks = options.asks_for_shapes && input_is_terminal();
  if (options.asks_for_shapes && !asks) {
    notify_later("--define_input_shape asks only on a terminal, so the shapes are kept; --input_shape_dict sets them");
  }
  InterfaceEdits& edits = conversion.request.source.edits;
  const NamedTypes inputs = conversion.inputs();
  // X2Paddle frees the batch of a Caffe net's images.
  const auto is_image = [](const auto& input) { return input.second.shape && input.second.shape->size() == 4; };
  if (options.framework == "caffe" && options.shapes.empty() && !asks && std::ranges::all_of(inputs, is_image))
    conversion.set("--batch-size", "N");
  size_t position = 0;
  for (const auto& [name, type] : inputs) {
    const std::string new_name = renamed_input(options.framework, name, position++);
    if (new_name != name) edits.renames.emplace_back(name, new_name);
    // X2Paddle knows an ONNX input only by the name that it has cleaned.
    for (TensorSpec& spec : edits.input_shapes) {
      if (options.framework == "onnx" && "x2paddle_" + spec.name == new_name) spec.name = name;
    }
    const std::string sizes = asks ? ask_for_shape(name, type) : "";
    if (!sizes.empty()) conversion.set("--input-shapes", fmt::format("{}:[{}]", name, sizes));
  }
}

bool is_by_netgraft(const Path& file) {
  const Peeking peeking;
  try {
    return read_onnx(file, {.ignore_external_data = true}).producer_name == "netgraft";
  } catch (const Error&) {
    return false;
  }
}

void convert_to_onnx(const X2PaddleOptions& options) {
  if (options.is_legacy || options.asks_for_shapes)
    not_needed("-pm, -wo or -d", "with --framework paddle2onnx the result is ONNX, with the model's own inputs");
  const Path file = options.folder / "x2paddle_model.onnx";
  // The user named only the folder.
  plan_output({file, "the result"});
  if (is_by_netgraft(file)) OutputTransaction::current().add_owned(file);
  Conversion conversion(options.model, file, "onnx");
  conversion.set("--from", "paddle");
  conversion.set("--opset", options.opset.value_or("10"));
  for (const std::string& shape : options.shapes) conversion.set("--input-shapes", shape);
  conversion.run();
}

void run_x2paddle(const X2PaddleOptions& options) {
  const std::string& framework = options.framework;

  const bool is_caffe = framework == "caffe";
  if (is_caffe && (options.prototxt.empty() || options.weights.empty()))
    throw UsageError("--framework caffe needs --prototxt and --weight");
  if (!is_caffe && options.model.empty()) throw UsageError(fmt::format("--framework {} needs --model", framework));
  if (is_caffe && !options.model.empty()) not_needed("--model", "Caffe's files are --prototxt and --weight");
  if (!is_caffe && !(options.prototxt + options.weights).empty())
    not_needed("--prototxt or --weight", "it is for Caffe");
  if (framework == "paddle2onnx") return convert_to_onnx(options);
  if (options.opset) not_needed("--onnx_opset", "it is for --framework paddle2onnx");

  Conversion conversion(is_caffe ? options.prototxt : options.model, options.folder, "paddle");
  conversion.set("--from", framework);
  if (is_caffe) conversion.set("--weights", options.weights);
  conversion.set(options.native);
  shape_inputs(conversion, options);
  if (options.is_legacy && framework == "pytorch") {
    conversion.set("--paddle-layout", "legacy-pytorch");
    if (options.merges_parameters) not_needed("--params_merge", "a PyTorch model's parameters are always in one file");
  } else if (options.is_legacy) {
    conversion.set("--paddle-layout", "legacy");
    if (options.merges_parameters) conversion.set("--params-merge");
    if (framework == "tensorflow") conversion.set("--layout", "nchw");
  }
  conversion.run();
}

void add_legacy_flags(OptionTable& table, X2PaddleOptions& options) {
  table.group("Flags of 0.8; -pm, -wo and -is choose its layout of files");
  table.add({"-pm,--params_merge", Option::Takes::OneOrNone, "", "Put the parameters in one file"}, [&](Text file) {
    // X2Paddle 1 gave -pm another meaning, with a value.
    if (!file.empty()) refuse("--pretrain_model", kNoProjects);
    options.is_legacy = options.merges_parameters = true;
  });
  table.option("-wo,--without_data_format_optimization", "True|False", "With either, TensorFlow's images become NCHW",
               [&](Text text) {
                 parse_python_bool(text);
                 options.is_legacy = true;
               });
  table.list("-is,--input_shapes", "[1,3,224,224]", "The shape of each input, in order", [&](Text text) {
    options.shapes.push_back(text);
    options.is_legacy = true;
  });
  table.option("-oo,--onnx_opset", "N", "For paddle2onnx (default: 10)", store_in(options.opset));
}

void add_obsolete_x2paddle_flags(OptionTable& table) {
  table.group("No longer needed, or refused");
  add_not_needed(table, "-c,--caffe_proto", "FILE", "layers are read without a schema");
  add_not_needed(table, "-eo,--enable_optim", "True|False", "the model is always simplified");
  add_not_needed(table, "-oc,--enable_onnx_checker", "True|False", "every node is checked as it is read");
  add_not_needed(table, "-co,--enable_code_optim", "True|False", "the code has one form");
  add_not_needed(table, "-df,--disable_feedback", "True|False", "netgraft sends nothing anywhere");
  table.option("-tl,--to_lite", "True|False", "True is refused", [](Text text) {
    if (parse_python_bool(text)) refuse("--to_lite", kNoLite);
  });
  add_refused(table, "-vp,--lite_valid_places", "NAMES", std::string(kNoLite));
  add_refused(table, "-mt,--lite_model_type", "NAME", std::string(kNoLite));
  add_refused(table, "-tp,--convert_torch_project", "", std::string(kNoProjects));
  add_refused(table, "-pd,--project_dir", "FOLDER", std::string(kNoProjects));
  add_refused(table, "--pretrain_model", "FILE", std::string(kNoProjects));
}

}  // namespace

void declare_x2paddle(Command& compat) {
  Command command = compat.subcommand("x2paddle", "TensorFlow, Caffe, ONNX or PyTorch to Paddle",
                                      "Example:\n  netgraft compat x2paddle -f onnx -m model.onnx -s pd_model");
  auto& old = command.state<OldCommand<X2PaddleOptions>>();
  OptionTable& table = old.table;
  X2PaddleOptions& options = old.state;
  table.required("-f,--framework", "NAME", "tensorflow, caffe, onnx, pytorch or paddle2onnx", [&](Text text) {
    options.framework = parse_choice(text, {"tensorflow", "caffe", "onnx", "pytorch", "paddle2onnx"});
  });
  table.option("-m,--model", "PATH", "The model", store_in(options.model)).role = Option::Role::Model;
  table.option("-p,--prototxt", "FILE", "Caffe's net", store_in(options.prototxt));
  table.option("-w,--weight", "FILE", "Caffe's weights", store_in(options.weights));
  table.required("-s,--save_dir", "FOLDER", "Where to write the result", store_in(options.folder)).role =
      Option::Role::Result;
  table.flag("-d,--define_input_shape", "Ask for the inputs' shapes, on a terminal", options.asks_for_shapes);
  table.option("-isd,--input_shape_dict", "DICT", "Such as \"{'image':[1,3,608,608]}\"",
               [&](Text text) { std::ranges::move(parse_python_shapes(text), std::back_inserter(options.shapes)); });
  add_version_flag(command, "x2paddle");
  add_json_option(table);
  add_overwrite_option(table);
  add_mappers_option(table, options.native);
  table.option("--example-shapes", "SHAPE", "", append_to(options.shapes));
  add_legacy_flags(table, options);
  add_obsolete_x2paddle_flags(table);
  define_with_logging(command, table, old.logging, [&options] { run_x2paddle(options); });
}

}  // namespace netgraft::cli
