// The script of TensorRT's EfficientNet sample.
#include "cli/compat/native_call.hpp"
#include "cli/compat/tools.hpp"
#include "cli/results.hpp"
#include "driver/files.hpp"
#include "platform/error.hpp"
#include "support/option_syntax.hpp"

namespace netgraft::cli {
namespace {

struct CreateOnnxOptions {
  Path model;
  Path output;
  InterfaceEdits edits{.batch_size = 1};
};

void run_create_onnx(const CreateOnnxOptions& options) {
  Conversion conversion(options.model, options.output, "onnx");
  ConvertRequest& request = conversion.request;
  request.source.edits = options.edits;
  request.graph.opset = 11;
  const OpenSource& source = conversion.source();
  naming_model(options.model, [&] { Pipeline{request.source, request.graph}.cut(source); });
  for (const auto& [name, type] : conversion.inputs()) {
    require(
        type.fixed_shape().has_value(),
        "{}: the input '{}' is {}, and its shape must be fixed. Give the height and width with --input_size, or the "
        "whole shape with `netgraft convert --input-shapes`",
        options.model.string(), name, type.to_string());
  }
  conversion.run();
}

}  // namespace

void declare_create_onnx(Command& compat) {
  Command command =
      compat.subcommand("create_onnx", "A SavedModel to ONNX at opset 11, with a fixed input",
                        "Example:\n  netgraft compat create_onnx -m saved_model -o model.onnx -b 8 -i 224");
  auto& old = command.state<OldCommand<CreateOnnxOptions>>();
  OptionTable& table = old.table;
  CreateOnnxOptions& options = old.state;
  table.required("-m,--saved_model", "FOLDER", "The SavedModel", store_in(options.model));
  table.required("-o,--onnx", "FILE", "Where to write the result", store_in(options.output)).role =
      Option::Role::Result;
  table.option("-b,--batch_size", "N", "The batch size (default: 1)",
               [&](const std::string& text) { options.edits.batch_size = parse_number(text, 1, INT32_MAX); });
  table.option("-i,--input_size", "N", "The height and width of the input",
               [&](const std::string& text) { options.edits.input_size = parse_number(text, 1, INT32_MAX); });
  add_json_option(table);
  add_overwrite_option(table);
  define_with_logging(command, table, old.logging, [&options] { run_create_onnx(options); });
}

}  // namespace netgraft::cli
