// The script of TensorRT's EfficientNet sample.
#include "cli/common_flags.hpp"
#include "cli/compat/native_call.hpp"
#include "cli/compat/tools.hpp"
#include "cli/file_flags.hpp"
#include "support/error.hpp"

namespace netgraft::cli {
namespace {

struct Options {
  ConvertOptions conversion{.batch_size = 1};
  std::string output;
};

void run(const Options& options) {
  const ConvertOptions& conversion = options.conversion;
  const std::string model = conversion.load.request.path.string();
  for (const auto& [name, type] : interface_of(conversion).inputs) {
    require(
        type.fixed_shape().has_value(),
        "{}: the input '{}' is {}, and its shape must be fixed. Give the height and width with --input_size, or the "
        "whole shape with `netgraft convert --input-shapes`",
        model, name, type.to_string());
  }
  NativeCall call{"convert", model, "-o", options.output, "--to=onnx", "--opset=11"};
  call.add("--batch-size", conversion.batch_size->to_string());
  if (conversion.input_size) call.add("--input-size", conversion.input_size->to_string());
  call.run();
}

}  // namespace

void declare_create_onnx(Command& compat) {
  Command command =
      compat.subcommand("create_onnx", "A SavedModel to ONNX at opset 11, with a fixed input",
                        "Example:\n  netgraft compat create_onnx -m saved_model -o model.onnx -b 8 -i 224");
  auto& options = command.state<Options>();
  ConvertOptions& conversion = options.conversion;
  command.required("-m,--saved_model", "FOLDER", "The SavedModel", store_in(conversion.load.request.path));
  command.required("-o,--onnx", "FILE", "Where to write the result", store_in(options.output));
  command.option("-b,--batch_size", "N", "The batch size (default: 1)",
                 [&](const std::string& text) { conversion.batch_size = parse_number(text, 1, INT32_MAX); });
  command.option("-i,--input_size", "N", "The height and width of the input",
                 [&](const std::string& text) { conversion.input_size = parse_number(text, 1, INT32_MAX); });
  add_json_flag(command);
  add_overwrite_flag(command);
  command.on_run([&options] { run(options); });
}

}  // namespace netgraft::cli
