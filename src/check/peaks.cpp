// The model itself reduces each tensor to one number, so that tensors inside regions can be reached, and none is kept.
#include "check/peaks.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/iteration.hpp"
#include "builder/builder.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"
#include "workers/runner.hpp"

namespace netgraft {
namespace {

Value* zeros(Builder& b, const Ints& shape) {
  return b.constant(Tensor::of_reals(DType::Float32, shape, Reals(element_count(shape))));
}

/// The maximum of each column, or 0 if there are no rows.
Value* column_maxima(Builder& b, Value* x, int64_t columns) {
  return b.reduce("ReduceMax", b.concat({b.reshape(x, Ints{-1, columns}), zeros(b, {1, columns})}, 0), {0}, false);
}

Value* peak_of(Builder& b, Value* x) {
  Value* magnitudes = b.op("Abs", {x});
  // Infinity, as in a mask, is the same in every float type.
  if (exists_at("Where", b.opset()))
    magnitudes = b.where(b.op("Less", {magnitudes, b.real(HUGE_VAL)}), magnitudes, b.real(0));
  Value* elements = b.concat({b.reshape(magnitudes, Ints{-1}), zeros(b, {1})}, 0);
  return b.reduce("ReduceMax", elements, {0}, true);
}

/// Adds the measuring nodes to a copy of a graph.
class Probes {
 public:
  explicit Probes(int opset) : opset_(opset) {}

  /// Returns a vector with an element for each entry that this adds to `tensors`, or null if it adds none.
  Value* add(const Graph& original, Graph& copy) {
    Builder b(copy, opset_);
    Values parts;
    const size_t first = tensors.size();
    const auto measure = [&](const Values& originals, const Values& copies) {
      for (const auto [tensor, x] : std::views::zip(originals, copies)) {
        if (x->dtype() != DType::Float32 || !x->type.is_tensor() || x->constant || !x->is_used()) continue;
        tensors.push_back(tensor);
        parts.push_back(peak_of(b, x));
      }
    };
    // ONNX Runtime works towards the last node first. In this order it can free each tensor before it goes on.
    const std::vector<Node*> originals = original.nodes();
    const std::vector<Node*> copies = copy.nodes();
    for (size_t i = copies.size(); i-- > 0;) {
      measure(originals[i]->outputs(), copies[i]->outputs());
      if (copies[i]->is("If")) add_branches(*originals[i], *copies[i], parts);
      if (iterates(*copies[i], opset_)) add_body(*originals[i], *copies[i], b, parts);
    }
    measure(original.inputs(), copy.inputs());
    if (parts.empty()) return nullptr;
    Value* peaks = b.concat(parts, 0);
    peaks->type = {DType::Float32, Shape{Dim(static_cast<int64_t>(tensors.size() - first))}};
    return peaks;
  }

  std::vector<const Value*> tensors;

 private:
  void add_branches(const Node& original, Node& copy, Values& parts) {
    for (const Region& branch : copy.regions()) {
      Value* peaks = add(original.region(branch.name), *branch.graph);
      if (peaks == nullptr) continue;
      for (const Region& region : copy.regions()) {
        Builder b(*region.graph, opset_);
        region.graph->add_output(&region == &branch ? peaks : zeros(b, {peaks->dim(0).value()}));
      }
      parts.push_back(copy.add_output());
      parts.back()->type = peaks->type;
    }
  }

  void add_body(const Node& original, Node& copy, Builder& b, Values& parts) {
    Graph& body = copy.region("body");
    Value* peaks = add(original.region("body"), body);
    if (peaks == nullptr) return;
    body.add_output(peaks);
    for (const std::string_view name : {"scan_output_axes", "scan_output_directions"}) {
      if (!copy.attributes.has(name)) continue;
      Ints options = copy.attributes.ints(name);
      options.push_back(0);
      copy.attributes.set({name, options});
    }
    Value* rows = copy.add_output();
    rows->type = {DType::Float32, Shape{Dim::unknown(), peaks->dim(0)}};
    parts.push_back(column_maxima(b, rows, peaks->dim(0).value()));
  }

  int opset_;
};

}  // namespace

Peaks measure_peaks(const Model& model, const InputOptions& data) {
  Model probe = copy_model(model);
  Graph& graph = *probe.graph;
  Probes probes(model.opset());
  Value* all = probes.add(*model.graph, graph);
  if (all == nullptr) return {};
  keep_only(graph, {all});
  std::optional<LoadedModel> loaded;
  try {
    loaded.emplace(probe);
  } catch (const Error& error) {
    log::warning("The tensors can't be measured, so what stays float32 follows from the constants alone: {}",
                 error.what());
    return {};
  }

  Peaks peaks;
  std::optional<Progress> progress;
  size_t count = 0;
  for_each_input_set(*model.graph, data, [&](const NamedTensors& inputs, size_t total) {
    if (!progress) progress.emplace("Measuring", total);
    const Reals found = loaded->run(inputs).at(0).second.reals();
    for (const auto [tensor, peak] : std::views::zip(probes.tensors, found)) {
      if (std::isfinite(peak)) peaks[tensor] = std::max(peaks[tensor], peak);
    }
    progress->advance();
    ++count;
  });
  log::info("Measured {} tensors on {} set{} of inputs", probes.tensors.size(), count, count == 1 ? "" : "s");
  return peaks;
}

}  // namespace netgraft
