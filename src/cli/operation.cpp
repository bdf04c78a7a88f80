#include "cli/operation.hpp"

#include <thread>

#include "analysis/infer.hpp"
#include "check/probe.hpp"
#include "cli/banner.hpp"
#include "cli/common_flags.hpp"
#include "cli/file_flags.hpp"
#include "onnx/schema.hpp"
#include "onnx/weight_files.hpp"
#include "passes/precision.hpp"
#include "support/log.hpp"
#include "support/output_transaction.hpp"

namespace netgraft::cli {
namespace {

void make_half(Model& model) {
  infer_model(model);
  reduce_precision(model);
}

}  // namespace

Operation& Operation::declare(Command& command) {
  auto& operation = command.state<Operation>();
  command.positional("MODEL", "An ONNX file", store_in(operation.input_));
  command.required("-o,--output", "FILE", "Where to write the result; it may be MODEL itself",
                   store_in(operation.output_));
  add_overwrite_flag(command);
  return operation;
}

void Operation::add_inference_flags(Command& command) {
  command.flag("--shape-inference,--do-shape-inference", "Infer and store all shapes", infer_);
}

void Operation::finish(Command& command, std::function<void(Model&)> edit) {
  add_onnx_read_flags(command, read_);
  command.option("--model-type", "onnx", "Accepted; there is no other type",
                 [](const std::string& text) { parse_choice(text, {"onnx"}); });
  command.flag("--fp-to-fp16", "Compute in float16 where that is safe; inputs and outputs keep their types", half_);
  add_onnx_write_flags(command, write_);
  finish_command(command, [this, edit = std::move(edit)] { run(edit); });
}

Model Operation::read(const Path& path) {
  LoadOptions options{.request = {.path = path}, .onnx = read_};
  // The folder on the command line is MODEL's.
  if (path != input_) options.onnx.external_data_folder.clear();
  return in_context([&] { return path.string(); },
                    [&] {
                      Source source = load(options);
                      require(source.frontend == nullptr,
                              "this is a {} model, and surgeon edits only ONNX; run `netgraft convert` first",
                              source.format());
                      return std::move(source.model);
                    });
}

Model Operation::read_and_show(const Path& path) {
  Model model = read(path);
  if (infer_) try_to_infer_shapes(model);
  report_.add_original(model);
  return model;
}

Probe Operation::probe() const {
  return [this](const Model& model, const Strings& names) {
    return probe_types(model, names, data, Destination(output_).scratch_parent());
  };
}

void Operation::run(const std::function<void(Model&)>& edit) {
  check_usage();
  plan_weight_files(output_, write_);
  if (has_banner) open_banner();
  const std::jthread warm_up(load_schemas);
  Model model = read_and_show(input_);
  in_context([&] { return input_.string(); },
             [&] {
               if (half_ && !converts_last) make_half(model);
               edit(model);
               if (half_ && converts_last) make_half(model);
               if (infer_) try_to_infer_shapes(model);
               const uint64_t bytes = save(model);
               commit_outputs();
               report_.finish(model, output_, bytes);
             });
}

/// Real files often state shapes that an earlier edit has made wrong. That is no reason to refuse them.
uint64_t Operation::save(Model& model) const {
  try {
    return write_onnx(model, output_, write_).bytes;
  } catch (const Error& first_error) {
    try {
      infer_shapes_afresh(model);
      validate_onnx(model);
    } catch (const Error&) {
      throw first_error;
    }
    const uint64_t bytes = write_onnx(model, output_, write_).bytes;
    log::warning("The stored shapes contradicted the graph, so they were inferred again");
    return bytes;
  }
}

}  // namespace netgraft::cli
