#include "driver/source_options.hpp"

#include <fmt/ranges.h>
#include <algorithm>

#include "driver/format_options.hpp"
#include "driver/registry.hpp"
#include "platform/error.hpp"
#include "support/option_syntax.hpp"
#include "surgery/interface.hpp"
#include "workers/python_mappers.hpp"

namespace netgraft {
namespace {

using Text = const std::string&;

Dim parse_positive_dim(std::string_view text) {
  const Dim size = parse_dim(text);
  if (size == 0) throw UsageError("the size must be at least 1");
  return size;
}

}  // namespace

void add_source_options(OptionTable& table, SourceRequest& request) {
  table.positional("MODEL", "A model's file or folder", store_in(request.path));
  table.group("Source");
  Strings names;
  for (const Frontend* frontend : frontends()) names.emplace_back(frontend->name);
  table.option("--from", "FORMAT",
               fmt::format("One of {}; by default it is recognised from the content", fmt::join(names, ", ")),
               [&](Text text) { request.format = frontend_named(text).name; });
  add_frontend_options(table, request.options);
}

void add_keep_constants_option(OptionTable& table, KeptConstants& kept) {
  table.add({"--keep-constants", Option::Takes::AnyNumber, "NODE",
             "With new sizes, take the model as it stands, or just these nodes or operators"},
            [&](Text name) { kept.add(name); });
}

void add_interface_options(OptionTable& table, InterfaceEdits& edits) {
  table.group("Inputs and outputs");
  table.list("--input-shapes", "NAME:[1,3,H,W][:TYPE]", "Make dimensions fixed (a number) or dynamic (a name)",
             [&](Text text) { edits.input_shapes.push_back(parse_shape_spec(text)); });
  table.option("--batch-size", "N|NAME", "Make the batch size fixed (a number) or dynamic (a name)",
               [&](Text text) { edits.batch_size = parse_positive_dim(text); });
  table.option("--input-size", "N|NAME", "The height and width of image inputs",
               [&](Text text) { edits.input_size = parse_positive_dim(text); });
  add_keep_constants_option(table, edits.kept_constants);
  table.list("--inputs", "NAME", "Start the model at these tensors", [&](Text text) {
    const TensorSpec spec = parse_tensor_spec(text);
    edits.inputs.push_back(spec.name);
    if (spec.shape || spec.dtype) edits.input_shapes.push_back(spec);
  });
  table.list("--outputs", "NAME", "End the model at these tensors", append_to(edits.outputs));
  table.list("--set", "NAME=VALUE", "Replace a tensor with a constant",
             [&](Text text) { edits.pinned.push_back(parse_assignment(text)); });
  table.list("--rename", "OLD=NEW", "Rename inputs and outputs", [&](Text text) {
    if (edits.renames.emplace_back(parse_assignment(text)).second.empty()) throw UsageError("a name can't be empty");
  });
}

void add_op_library_options(OptionTable& table, CustomOperators& operators) {
  table.group("Custom operators");
  table.option("--op-library", "FILE", "Translate operators with the ONNX functions in this text file; may be repeated",
               [&](Text text) { operators.libraries.emplace_back(text); });
  // For the Python package.
  table.option("--op-mappers", "N", "", [&](Text text) {
    std::ranges::move(python_mappers(parse_number(text, 0, INT32_MAX)), std::back_inserter(operators.translators));
  });
}

}  // namespace netgraft
