#include "workers/repro.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "analysis/infer.hpp"
#include "analysis/kernels/kernels.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "ir/sources.hpp"
#include "onnx/io.hpp"
#include "platform/output_file.hpp"
#include "platform/output_transaction.hpp"
#include "support/file_record.hpp"
#include "workers/data_files.hpp"
#include "workers/inputs/inputs.hpp"

namespace netgraft {
namespace {

constexpr auto kFiles = std::to_array<std::string_view>({"model.onnx", "inputs.json", "outputs.json"});
constexpr std::string_view kScript = "repro.sh";

void write_script(const Path& folder) {
  std::vector<RecordedFile> record;
  for (const std::string_view name : kFiles) {
    const Path file = preview_of(folder / name);
    record.push_back({name, file_size(file), checksum_of_file(file)});
  }
  const std::string command = "netgraft compare model.onnx --load-inputs inputs.json --load-outputs outputs.json\n";
  write_file(folder / kScript, with_file_record(command, kScript, record));
}

/// The nearest tensors before `end` that are `known`.
Strings frontier(const Value& end, const Values& known) {
  const std::unordered_set<const Value*> stops(known.begin(), known.end());
  Strings names;
  walk_back(end, [&](const Value& value) {
    const bool is_known = &value != &end && value.producer() != nullptr && stops.contains(&value);
    if (is_known) names.push_back(value.name);
    return !is_known;
  });
  return names;
}

}  // namespace

void plan_repro(const Path& folder) {
  for (const std::string_view name : kFiles) plan_output({folder / name, "--save-repro"});
  plan_output({folder / kScript, "--save-repro"});
  own_recorded_files(folder, kScript);
}

void write_repro(const Path& folder, const NamedTensors& inputs, const Model& model, const Value& end,
                 const Values& compared, Runner& other) {
  const Values& outputs = model.graph->outputs();
  const size_t position = std::ranges::find(outputs, &end) - outputs.begin();
  const bool is_output = position < outputs.size();
  auto expected = is_output ? other.outputs(inputs).at(position) : other.inner(inputs, {end.name}).at(0);
  const Strings starts = frontier(end, compared);
  NamedTensors feeds = starts.empty() ? NamedTensors() : other.inner(inputs, starts);

  Model part = copy_model(model);
  Graph& graph = *part.graph;
  const TensorNames tensors(graph);
  Value* result = is_output ? graph.outputs()[position] : tensors.find(end.name);
  graph.clear_outputs();
  graph.add_output(result, {.name = expected.first});
  for (auto& [name, tensor] : feeds) {
    Value* old = tensors.find(name);
    if (is_arithmetic(old->dtype())) tensor = converted(tensor, old->dtype());
    old->replace_uses_with(graph.add_input(name, Type::of(tensor)));
  }
  erase_dead_code(graph);
  for (const auto& [name, tensor] : feeds_from(inputs, *model.graph)) {
    Value* input = tensors.find(name);
    input->type = Type::of(tensor);
    if (input->is_used()) feeds.emplace_back(name, tensor);
  }
  Values kept = graph.inputs();
  std::erase_if(kept, [](const Value* x) { return !x->is_used(); });
  graph.retain_inputs(kept);
  forget_shapes(graph);
  infer_model(part);
  if (!result->has_rank()) result->type.shape = unknown_shape(expected.second.rank());
  publish_output_types(graph);

  write_onnx(part, folder / "model.onnx");
  write_input_file(folder / "inputs.json", {feeds});
  write_output_file(folder / "outputs.json", {other.label(), {{std::move(expected)}}});
  write_script(folder);
}

}  // namespace netgraft
