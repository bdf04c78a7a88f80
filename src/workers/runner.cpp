#include "workers/runner.hpp"

#include <algorithm>
#include <unordered_map>

#include "analysis/infer.hpp"
#include "inspect/statistics.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "onnx/io.hpp"
#include "passes/widen.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "workers/inputs/inputs.hpp"

namespace netgraft {
namespace {

void infer_what_can_be(Model& model) {
  try {
    infer_model(model);
  } catch (const Error& error) {
    log::verbose("Shape inference stopped at {}", error.what());
  }
}

}  // namespace

LoadedModel::LoadedModel(const Model& model, RuntimeOptimizer optimizer, const Path& scratch_parent) {
  constexpr uint64_t kLargestCopiedModel = 16 << 20;
  // The runtime's CPU would compute float16 without rounding it, and has few kernels for bfloat16.
  std::optional<Model> emulation;
  if (has_16_bit_floats(model)) emulate_16_bit_floats(emulation.emplace(copy_model(model)));
  if (emulation) optimizer = RuntimeOptimizer::Off;
  const Model& runnable = emulation ? *emulation : model;
  if (count_contents(runnable).weight_bytes <= kLargestCopiedModel) {
    session_ = std::make_unique<Session>(runnable, optimizer);
    return;
  }
  const Path file = scratch_.emplace(scratch_parent).path() / "model.onnx";
  write_onnx(runnable, file, {.external_data = ""});
  session_ = std::make_unique<Session>(file, optimizer);
}

void drop_stored_shapes(Graph& graph) {
  for (const Node* node : graph.nodes()) {
    for (Value* output : node->outputs()) output->type.shape.reset();
  }
}

void keep_only(Graph& graph, const Values& tensors) {
  graph.clear_outputs();
  for (Value* tensor : tensors) {
    Value* copy = graph.add_node("Identity", {tensor})->output();
    // A file must state a shape for each output, and the runtime doesn't enforce this one.
    copy->type = {tensor->dtype(), unknown_shape(std::ssize(tensor->type.shape.value_or(Shape())))};
    graph.add_output(copy, {fmt::format("netgraft/fetched/{}", graph.outputs().size()), copy->type});
  }
  erase_dead_code(graph);
  drop_stored_shapes(graph);
}

Values inner_tensors(const Graph& graph) {
  Values tensors;
  std::unordered_map<std::string_view, int> counts;
  for (size_t i = 0; i < graph.outputs().size(); ++i) ++counts[graph.output_info(i).name];
  for (const Node* node : graph.nodes()) {
    for (Value* y : node->outputs()) {
      ++counts[y->name];
      if (!y->name.empty() && !y->omitted && !y->constant && y->is_used() && y->type.is_tensor() &&
          !y->is_graph_output())
        tensors.push_back(y);
    }
  }
  std::erase_if(tensors, [&](const Value* y) { return counts[y->name] > 1; });
  return tensors;
}

ModelRunner::ModelRunner(Model model, std::string label, Path file, RuntimeOptimizer optimizer)
    : model_(std::move(model)), label_(std::move(label)), file_(std::move(file)), optimizer_(optimizer) {
  if (!file_.empty()) infer_what_can_be(model_);
}

void ModelRunner::load() {
  if (loaded_) return;
  if (file_.empty()) {
    loaded_.emplace(model_, optimizer_);
  } else if (has_16_bit_floats(model_)) {
    Model stored = read_onnx(file_);
    infer_what_can_be(stored);
    loaded_.emplace(stored);
  } else {
    loaded_.emplace(file_, optimizer_);
  }
}

NamedTensors ModelRunner::outputs(const NamedTensors& inputs) {
  return in_context([&] { return label_; },
                    [&] {
                      load();
                      return loaded_->run(feeds_from(inputs, *model_.graph));
                    });
}

NamedTensors ModelRunner::inner(const NamedTensors& inputs, const Strings& names) {
  loaded_.reset();
  Model part = copy_model(model_);
  Graph& graph = *part.graph;
  std::unordered_map<std::string, Value*> tensors;
  for (Value* y : inner_tensors(graph)) tensors[y->name] = y;
  Values found;
  for (const std::string& name : names) {
    if (tensors.contains(name)) found.push_back(tensors[name]);
  }
  if (found.empty()) return {};
  keep_only(graph, found);
  NamedTensors results =
      in_context([&] { return label_; }, [&] { return LoadedModel(part).run(feeds_from(inputs, graph)); });
  for (size_t i = 0; i < found.size(); ++i) results[i].first = found[i]->name;
  return results;
}

}  // namespace netgraft
