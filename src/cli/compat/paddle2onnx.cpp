// The flags of paddle2onnx 0.9.6 to 2.1.
#include <climits>

#include "cli/compat/native_call.hpp"
#include "cli/compat/python_literal.hpp"
#include "cli/compat/tools.hpp"
#include "cli/results.hpp"
#include "driver/files.hpp"
#include "platform/error.hpp"
#include "support/option_syntax.hpp"

namespace netgraft::cli {
namespace {

using Text = const std::string&;

struct Paddle2OnnxOptions {
  Path folder;
  std::string program;
  std::string parameters;
  std::string output;
  std::string opset = "9";
  bool raises_opset = true;
  NamePairs output_names;
  std::optional<std::string> external_data;

  OptionValues native;
};

void run_paddle2onnx(const Paddle2OnnxOptions& options) {
  Conversion conversion(options.program.empty() ? options.folder : options.folder / options.program, options.output,
                        "onnx");
  conversion.set("--from", "paddle");
  const Path weights = options.parameters.empty() ? Path() : options.folder / options.parameters;
  if (!weights.empty()) conversion.set("--weights", weights);
  conversion.set(options.raises_opset ? "--min-opset" : "--opset", options.opset);
  InterfaceEdits& edits = conversion.request.source.edits;
  for (const auto& [old_name, new_name] : options.output_names) {
    if (old_name.empty()) {
      edits.output_names.push_back(new_name);
    } else {
      edits.renames.emplace_back(old_name, new_name);
    }
  }
  std::error_code missing;
  if (std::filesystem::file_size(weights, missing) > INT_MAX && !missing) {
    conversion.set("--save-external-data", options.external_data.value_or("external_data"));
  } else if (options.external_data) {
    not_needed("--external_filename", "the weights fit in the model's file");
  }
  conversion.set(options.native);
  conversion.run();
}

void add_result_flags(OptionTable& table, Paddle2OnnxOptions& options) {
  table.group("Result");
  table.required("-s,--save_file", "FILE", "Where to write it", store_in(options.output)).role = Option::Role::Result;
  table.option("-ov,--opset_version", "N", "The opset (default: 9)", store_in(options.opset));
  table.option("--enable_auto_update_opset", "True|False", "Raise the opset if the model needs that (default: True)",
               [&](Text text) { options.raises_opset = parse_python_bool(text); });
  table.option("-isd,--input_shape_dict", "DICT", "Such as \"{'x':[1,3,224,224]}\"", [&](Text text) {
    for (const std::string& spec : parse_python_shapes(text)) options.native.add("--input-shapes", spec);
  });
  table.option("-on,--output_names", "LIST|DICT", "Such as \"['a','b']\" or \"{'old':'new'}\"",
               [&](Text text) { options.output_names = parse_python_names(text); });
  table.option("--export_fp16_model", "True|False", "Compute in float16", [&](Text text) {
    if (parse_python_bool(text)) options.native.add("--fp16");
  });
  table.option("--external_filename", "NAME", "For the weights of a model over 2 GB (default: external_data)",
               store_in(options.external_data));
  table.option("--custom_ops", "DICT", "Operators to write as custom nodes: '{\"paddle_op\":\"onnx_op\"}'",
               [&](Text text) {
                 for (const auto& [op, name] : parse_python_names(text))
                   options.native.add("--keep-as", fmt::format("{}=Paddle:{}", op, name));
               });
}

void add_obsolete_paddle2onnx_flags(OptionTable& table) {
  table.group("No longer needed, or refused");
  add_not_needed(table, "--enable_onnx_checker", "True|False", "the result is always checked");
  add_not_needed(table, "--enable_dev_version", "True|False", "there is one converter");
  add_not_needed(table, "--enable_dist_prim_all", "True|False", "composite operators are translated as they are");
  add_not_needed(table, "--optimize_tool", "NAME", "netgraft simplifies the result itself");
  add_not_needed(table, "--save_calibration_file", "FILE", "scales stay in the model, so no such file is written");
  table.option("-d,--deploy_backend", "NAME", "Not needed, but rknn is refused", [](Text text) {
    if (parse_choice(text, {"onnxruntime", "tensorrt", "rknn", "others"}) == "rknn")
      refuse("--deploy_backend rknn", "netgraft doesn't write its form of quantisation");
    not_needed("--deploy_backend", "quantisation becomes Q/DQ nodes, which ONNX Runtime and TensorRT both read");
  });
  table.option("--enable_paddle_fallback", "True|False", "True is refused", [](Text text) {
    if (parse_python_bool(text))
      refuse("--enable_paddle_fallback", "in place of Paddle fallback, use --custom_ops or an operator library");
  });
}

}  // namespace

void declare_paddle2onnx(Command& compat) {
  Command command = compat.subcommand(
      "paddle2onnx", "Paddle to ONNX",
      "Example:\n  netgraft compat paddle2onnx -m inference -mf model.pdmodel -pf model.pdiparams -s model.onnx");
  auto& old = command.state<OldCommand<Paddle2OnnxOptions>>();
  OptionTable& table = old.table;
  Paddle2OnnxOptions& options = old.state;
  table.required("-m,--model_dir", "FOLDER", "The model's folder", store_in(options.folder));
  table.option("-mf,--model_filename", "NAME", "Its program", store_in(options.program));
  table.option("-pf,--params_filename", "NAME", "Its parameters", store_in(options.parameters));
  add_version_flag(command, "paddle2onnx");
  add_json_option(table);
  add_overwrite_option(table);
  add_mappers_option(table, options.native);
  add_result_flags(table, options);
  table.option("--enable_verbose", "True|False", "Log more",
               [&](Text text) { old.logging.louder = parse_python_bool(text) ? 1 : 0; });
  add_obsolete_paddle2onnx_flags(table);
  define_with_logging(command, table, old.logging, [&options] { run_paddle2onnx(options); });
}

}  // namespace netgraft::cli
