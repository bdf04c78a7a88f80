// The flags of X2Paddle 0.8 and 1.x.
#include <algorithm>
#include <iostream>

#include "cli/common_flags.hpp"
#include "cli/compat/native_call.hpp"
#include "cli/compat/python_literal.hpp"
#include "cli/compat/tools.hpp"
#include "cli/file_flags.hpp"
#include "support/error.hpp"
#include "support/output_transaction.hpp"
#include "support/system.hpp"
#include "support/text.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

constexpr std::string_view kNoLite = "netgraft writes no Paddle Lite models; run Paddle Lite's `opt` on the result";
constexpr std::string_view kNoProjects = "netgraft converts models, and doesn't rewrite training projects";

struct Options {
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

  Strings native;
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

/// X2Paddle knows an ONNX input only by the name that it has cleaned.
Strings shapes_by_own_names(const Options& options, const ConvertOptions& conversion) {
  Strings shapes = options.shapes;
  if (options.framework != "onnx" || shapes.empty()) return shapes;
  for (const auto& [name, type] : interface_of(conversion).inputs) {
    for (std::string& shape : shapes) {
      const std::string given = parse_shape_spec(shape).name;
      if ("x2paddle_" + given == renamed_input("onnx", name, 0)) shape.replace(0, given.size(), name);
    }
  }
  return shapes;
}

void add_interface(NativeCall& call, const Options& options, ConvertOptions conversion) {
  for (const std::string& shape : shapes_by_own_names(options, conversion)) {
    conversion.input_shapes.push_back(parse_shape_spec(shape));
    call.add("--input-shapes", shape);
  }
  const bool asks = options.asks_for_shapes && input_is_terminal();
  if (options.asks_for_shapes && !asks) {
    notify_later("--define_input_shape asks only on a terminal, so the shapes are kept; --input_shape_dict sets them");
  }
  size_t position = 0;
  const auto inputs = interface_of(conversion).inputs;
  // X2Paddle frees the batch of a Caffe net's images.
  const auto is_image = [](const auto& input) { return input.second.shape && input.second.shape->size() == 4; };
  if (options.framework == "caffe" && options.shapes.empty() && !asks && std::ranges::all_of(inputs, is_image))
    call.add("--batch-size=N");
  for (const auto& [name, type] : inputs) {
    const std::string sizes = asks ? ask_for_shape(name, type) : "";
    if (!sizes.empty()) call.add("--input-shapes", fmt::format("{}:[{}]", name, sizes));
    call.rename(name, renamed_input(options.framework, name, position++));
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

void convert_to_onnx(const Options& options) {
  if (options.is_legacy || options.asks_for_shapes)
    not_needed("-pm, -wo or -d", "with --framework paddle2onnx the result is ONNX, with the model's own inputs");
  const Path file = options.folder / "x2paddle_model.onnx";
  // The user named only the folder.
  plan_output({file, "the result"});
  if (is_by_netgraft(file)) OutputTransaction::current().add_owned(file);
  NativeCall call{"convert", options.model, "-o", file, "--from=paddle"};
  call.add("--opset", options.opset.value_or("10"));
  for (const std::string& shape : options.shapes) call.add("--input-shapes", shape);
  call.run();
}

void run(const Options& options) {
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

  const ReadRequest request{.path = is_caffe ? options.prototxt : options.model,
                            .weights = is_caffe ? options.weights : ""};
  NativeCall call{"convert", request.path, "-o", options.folder, "--to=paddle"};
  call.add("--from", framework);
  if (is_caffe) call.add("--weights", options.weights);
  add_interface(call, options, {.load = {request, framework}});
  if (options.is_legacy && framework == "pytorch") {
    call.add("--paddle-layout=legacy-pytorch");
    if (options.merges_parameters) not_needed("--params_merge", "a PyTorch model's parameters are always in one file");
  } else if (options.is_legacy) {
    call.add("--paddle-layout=legacy");
    if (options.merges_parameters) call.add("--params-merge");
    if (framework == "tensorflow") call.add("--layout=nchw");
  }
  call.add(options.native);
  call.run();
}

void add_legacy_flags(Command& command, Options& options) {
  command.group("Flags of 0.8; -pm, -wo and -is choose its layout of files");
  command.optional_value("-pm,--params_merge", "", "Put the parameters in one file", [&](Text file) {
    // X2Paddle 1 gave -pm another meaning, with a value.
    if (!file.empty()) refuse("--pretrain_model", kNoProjects);
    options.is_legacy = options.merges_parameters = true;
  });
  command.option("-wo,--without_data_format_optimization", "True|False", "With either, TensorFlow's images become NCHW",
                 [&](Text text) {
                   parse_python_bool(text);
                   options.is_legacy = true;
                 });
  command.list("-is,--input_shapes", "[1,3,224,224]", "The shape of each input, in order", [&](Text text) {
    options.shapes.push_back(text);
    options.is_legacy = true;
  });
  command.option("-oo,--onnx_opset", "N", "For paddle2onnx (default: 10)", store_in(options.opset));
}

void add_obsolete_flags(Command& command) {
  command.group("No longer needed, or refused");
  add_not_needed(command, "-c,--caffe_proto", "FILE", "layers are read without a schema");
  add_not_needed(command, "-eo,--enable_optim", "True|False", "the model is always simplified");
  add_not_needed(command, "-oc,--enable_onnx_checker", "True|False", "every node is checked as it is read");
  add_not_needed(command, "-co,--enable_code_optim", "True|False", "the code has one form");
  add_not_needed(command, "-df,--disable_feedback", "True|False", "netgraft sends nothing anywhere");
  command.option("-tl,--to_lite", "True|False", "True is refused", [](Text text) {
    if (parse_python_bool(text)) refuse("--to_lite", kNoLite);
  });
  add_refused(command, "-vp,--lite_valid_places", "NAMES", std::string(kNoLite));
  add_refused(command, "-mt,--lite_model_type", "NAME", std::string(kNoLite));
  add_refused(command, "-tp,--convert_torch_project", "", std::string(kNoProjects));
  add_refused(command, "-pd,--project_dir", "FOLDER", std::string(kNoProjects));
  add_refused(command, "--pretrain_model", "FILE", std::string(kNoProjects));
}

}  // namespace

void declare_x2paddle(Command& compat) {
  Command command = compat.subcommand("x2paddle", "TensorFlow, Caffe, ONNX or PyTorch to Paddle",
                                      "Example:\n  netgraft compat x2paddle -f onnx -m model.onnx -s pd_model");
  auto& options = command.state<Options>();
  command.required("-f,--framework", "NAME", "tensorflow, caffe, onnx, pytorch or paddle2onnx", [&](Text text) {
    options.framework = parse_choice(text, {"tensorflow", "caffe", "onnx", "pytorch", "paddle2onnx"});
  });
  command.option("-m,--model", "PATH", "The model", store_in(options.model));
  command.option("-p,--prototxt", "FILE", "Caffe's net", store_in(options.prototxt));
  command.option("-w,--weight", "FILE", "Caffe's weights", store_in(options.weights));
  command.required("-s,--save_dir", "FOLDER", "Where to write the result", store_in(options.folder));
  command.flag("-d,--define_input_shape", "Ask for the inputs' shapes, on a terminal", options.asks_for_shapes);
  command.option("-isd,--input_shape_dict", "DICT", "Such as \"{'image':[1,3,608,608]}\"",
                 [&](Text text) { std::ranges::move(parse_python_shapes(text), std::back_inserter(options.shapes)); });
  add_version_flag(command, "x2paddle");
  add_json_flag(command);
  add_overwrite_flag(command);
  command.forwarding_to(options.native).hidden_option("--op-mappers", {});
  command.hidden_option("--example-shapes", append_to(options.shapes));
  add_legacy_flags(command, options);
  add_obsolete_flags(command);
  command.on_run([&options] { run(options); });
}

}  // namespace netgraft::cli
