// The flags of paddle2onnx 0.9.6 to 2.1.
#include <climits>

#include "cli/common_flags.hpp"
#include "cli/compat/native_call.hpp"
#include "cli/compat/python_literal.hpp"
#include "cli/compat/tools.hpp"
#include "cli/file_flags.hpp"
#include "support/error.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

struct Options {
  Path folder;
  std::string program;
  std::string parameters;
  std::string output;
  std::string opset = "9";
  bool raises_opset = true;
  NamePairs output_names;
  std::optional<std::string> external_data;

  Strings native;
};

void rename_outputs(NativeCall& call, const NamePairs& names, const ReadRequest& request) {
  if (names.empty()) return;
  const bool by_position = names[0].first.empty();
  const Strings outputs = by_position ? interface_of({.load = {request, "paddle"}}).outputs : Strings();
  require(!by_position || outputs.size() == names.size(), "--output_names gives {} names, but the model has {} outputs",
          names.size(), outputs.size());
  for (size_t i = 0; i < names.size(); ++i) call.rename(by_position ? outputs[i] : names[i].first, names[i].second);
}

void run(const Options& options) {
  const ReadRequest request{.path = options.program.empty() ? options.folder : options.folder / options.program,
                            .weights = options.parameters.empty() ? Path() : options.folder / options.parameters};
  NativeCall call{"convert", request.path, "-o", options.output, "--from=paddle", "--to=onnx"};
  if (!request.weights.empty()) call.add("--weights", request.weights.string());
  call.add(options.raises_opset ? "--min-opset" : "--opset", options.opset);
  rename_outputs(call, options.output_names, request);
  std::error_code missing;
  if (std::filesystem::file_size(request.weights, missing) > INT_MAX && !missing) {
    call.add("--save-external-data", options.external_data.value_or("external_data"));
  } else if (options.external_data) {
    not_needed("--external_filename", "the weights fit in the model's file");
  }
  call.add(options.native);
  call.run();
}

void add_result_flags(Command& command, Options& options) {
  const auto native_if_true = [&options](const std::string& flag) {
    return [&options, flag](Text text) {
      if (parse_python_bool(text)) options.native.push_back(flag);
    };
  };
  command.group("Result");
  command.required("-s,--save_file", "FILE", "Where to write it", store_in(options.output));
  command.option("-ov,--opset_version", "N", "The opset (default: 9)", store_in(options.opset));
  command.option("--enable_auto_update_opset", "True|False", "Raise the opset if the model needs that (default: True)",
                 [&](Text text) { options.raises_opset = parse_python_bool(text); });
  command.option("-isd,--input_shape_dict", "DICT", "Such as \"{'x':[1,3,224,224]}\"", [&](Text text) {
    for (const std::string& spec : parse_python_shapes(text)) options.native.push_back("--input-shapes=" + spec);
  });
  command.option("-on,--output_names", "LIST|DICT", "Such as \"['a','b']\" or \"{'old':'new'}\"",
                 [&](Text text) { options.output_names = parse_python_names(text); });
  command.option("--export_fp16_model", "True|False", "Compute in float16", native_if_true("--fp16"));
  command.option("--external_filename", "NAME", "For the weights of a model over 2 GB (default: external_data)",
                 store_in(options.external_data));
  command.option("--custom_ops", "DICT", "Operators to write as custom nodes: '{\"paddle_op\":\"onnx_op\"}'",
                 [&](Text text) {
                   for (const auto& [op, name] : parse_python_names(text))
                     options.native.push_back(fmt::format("--keep-as={}=Paddle:{}", op, name));
                 });
  command.option("--enable_verbose", "True|False", "Log more", native_if_true("--verbose"));
}

void add_obsolete_flags(Command& command) {
  command.group("No longer needed, or refused");
  add_not_needed(command, "--enable_onnx_checker", "True|False", "the result is always checked");
  add_not_needed(command, "--enable_dev_version", "True|False", "there is one converter");
  add_not_needed(command, "--enable_dist_prim_all", "True|False", "composite operators are translated as they are");
  add_not_needed(command, "--optimize_tool", "NAME", "netgraft simplifies the result itself");
  add_not_needed(command, "--save_calibration_file", "FILE", "scales stay in the model, so no such file is written");
  command.option("-d,--deploy_backend", "NAME", "Not needed, but rknn is refused", [](Text text) {
    if (parse_choice(text, {"onnxruntime", "tensorrt", "rknn", "others"}) == "rknn")
      refuse("--deploy_backend rknn", "netgraft doesn't write its form of quantisation");
    not_needed("--deploy_backend", "quantisation becomes Q/DQ nodes, which ONNX Runtime and TensorRT both read");
  });
  command.option("--enable_paddle_fallback", "True|False", "True is refused", [](Text text) {
    if (parse_python_bool(text))
      refuse("--enable_paddle_fallback", "in place of Paddle fallback, use --custom_ops or an operator library");
  });
}

}  // namespace

void declare_paddle2onnx(Command& compat) {
  Command command = compat.subcommand(
      "paddle2onnx", "Paddle to ONNX",
      "Example:\n  netgraft compat paddle2onnx -m inference -mf model.pdmodel -pf model.pdiparams -s model.onnx");
  auto& options = command.state<Options>();
  command.required("-m,--model_dir", "FOLDER", "The model's folder", store_in(options.folder));
  command.option("-mf,--model_filename", "NAME", "Its program", store_in(options.program));
  command.option("-pf,--params_filename", "NAME", "Its parameters", store_in(options.parameters));
  add_version_flag(command, "paddle2onnx");
  add_json_flag(command);
  add_overwrite_flag(command);
  command.forwarding_to(options.native).hidden_option("--op-mappers", {});
  add_result_flags(command, options);
  add_obsolete_flags(command);
  command.on_run([&options] { run(options); });
}

}  // namespace netgraft::cli
