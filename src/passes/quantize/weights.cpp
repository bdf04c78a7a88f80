#include "passes/quantize/weights.hpp"

#include <mutex>
#include <numeric>

#include "analysis/kernels/kernels.hpp"
#include "analysis/rounding.hpp"
#include "analysis/runtime_operators.hpp"
#include "builder/calls.hpp"
#include "builder/tensors.hpp"
#include "ir/edit.hpp"
#include "passes/duplicates.hpp"
#include "passes/quantize/skip_norms.hpp"
#include "passes/quantize/weight_forms.hpp"
#include "platform/error.hpp"
#include "platform/input_files.hpp"
#include "platform/output_file.hpp"
#include "platform/process.hpp"
#include "platform/scratch.hpp"
#include "platform/system.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"

namespace netgraft {
namespace {

/// Moves scales to mapped scratch files, so that memory doesn't grow with the model. A mapping outlives its file.
class Shelf {
 public:
  Tensor keep(const Tensor& tensor) {
    constexpr uint64_t kLargestHeld = 16 << 10;
    const Bytes content = tensor.bytes();
    if (content.size() <= kLargestHeld) return Tensor::from_bytes(tensor.dtype(), tensor.shape(), content);
    const std::scoped_lock lock(mutex_);
    const Path file = folder_.path() / std::to_string(count_++);
    write_file(file, content.view);
    const Peeking peeking;
    return Tensor::from_file(tensor.dtype(), tensor.shape(), FileRange::open(file));
  }

 private:
  std::mutex mutex_;
  ScratchFolder folder_{temporary_folder()};
  size_t count_ = 0;
};

/// How much an error in each term of each matrix matters. It is empty where there is nothing to go by.
std::vector<std::vector<float>> importances(const Model& model, const std::vector<WeightMatrix>& matrices,
                                            const WeightForm& form, const ChannelPowers& measure) {
  // A channel that the data leaves silent may speak on other data.
  constexpr double kLeastShare = 0.05;
  std::vector<std::vector<float>> all(matrices.size());
  std::vector<size_t> owners;
  Values inputs;
  for (size_t i = 0; measure && i < matrices.size(); ++i) {
    const WeightMatrix& matrix = matrices[i];
    if (!form.code_format(matrix).searches || matrix.products.size() != 1 || !matrix.lookups.empty()) continue;
    if (&matrix.products[0]->graph() != model.graph.get()) continue;
    owners.push_back(i);
    inputs.push_back(matrix.products[0]->input(0));
  }
  if (inputs.empty()) return all;
  for (const auto& [owner, powers] : std::views::zip(owners, measure(inputs))) {
    if (std::ssize(powers) != matrices[owner].terms()) continue;
    Reals sorted = powers;
    std::ranges::sort(sorted);
    const double typical = sorted[sorted.size() / 2] + (sorted.back() * 1e-9);
    if (!(typical > 0) || !std::isfinite(typical)) continue;
    for (const double power : powers) all[owner].push_back(static_cast<float>((power / typical) + kLeastShare));
  }
  return all;
}

void rewrite_readers(const WeightMatrix& matrix, const std::vector<Tensor>& tensors, const WeightForm& form,
                     int opset) {
  constexpr std::array kSuffixes{"", "_scales", "_zero_points"};
  const DType dtype = matrix.weights->dtype();
  Values stored;
  for (const auto& [tensor, suffix] : std::views::zip(tensors, kSuffixes))
    stored.push_back(matrix.weights->graph().add_constant(tensor, matrix.weights->name + suffix));
  for (Node* node : matrix.lookups) {
    Builder b = Builder::before(*node, opset);
    hand_over(node->output(), b.cast(form.lookup(b, node->input(1), matrix, stored), dtype));
  }
  for (Node* node : matrix.products) {
    Builder b = Builder::before(*node, opset);
    Value* y = b.cast(form.product(b, b.cast(node->input(0), stored[1]->dtype()), matrix, stored), dtype);
    y = times(b, y, node->attributes.real("alpha", 1));
    if (node->input(2) != nullptr) y = b.add(y, times(b, node->input(2), node->attributes.real("beta", 1)));
    hand_over(node->output(), y);
  }
}

/// They get 8 bits and a scale for each channel, and go on computing in floats. Returns their number.
size_t quantize_filters(Model& model, const NodeChoice& is_chosen) {
  constexpr int64_t kFewestWeights = 1024;
  std::unordered_map<const Value*, Value*> done;
  for (Node* node : model.graph->all_nodes()) {
    const Value* weights = node->is("Conv") && is_chosen(*node) ? node->input(1) : nullptr;
    if (weights == nullptr || !weights->constant || weights->constant->count() < kFewestWeights) continue;
    if (weights->dtype() == DType::Float64 || !looks_trained(*weights)) continue;
    Builder b = Builder::before(*node, model.opset());
    Value*& integers = done[weights];
    if (integers == nullptr || &integers->graph() != &node->graph())
      integers = quantized_weights(b, *weights, 0, kInt8Steps);
    node->set_input(1, integers);
  }
  return done.size();
}

}  // namespace

int lowest_opset_for(WeightScheme scheme, IntegerForm form) {
  return scheme == WeightScheme::Dynamic8 || form == IntegerForm::Runtime ? 13 : 21;
}

void quantize_weights(Model& model, const WeightOptions& options) {
  inline_calls(model, [](const Node&) { return true; });
  const std::vector<WeightMatrix> matrices = weight_matrices(*model.graph, options.is_chosen);
  const std::unique_ptr<WeightForm> form = weight_form_for(options);
  const auto importance = importances(model, matrices, *form, options.measure);

  Progress progress("Quantising", matrices.size());
  Shelf shelf;
  std::vector<std::vector<Tensor>> results(matrices.size());
  const auto round = [&](size_t i) {
    const WeightMatrix& matrix = matrices[i];
    const Tensor floats = converted(*matrix.weights->constant, DType::Float32);
    const Tensor rows = matrix.is_transposed ? floats : transposed(floats, {1, 0});
    if (auto scales = choose_scales(rows, form->code_format(matrix), importance[i])) {
      scales->scales = shelf.keep(scales->scales);
      if (scales->zero_points) scales->zero_points = shelf.keep(*scales->zero_points);
      results[i] = form->stored(matrix, rows, *scales);
    }
    progress.advance();
  };
  const auto is_large = [&](size_t i) {
    return matrices[i].weights->constant->count() * sizeof(float) > kLargestParallelTensor;
  };
  // The large ones follow one another, beside the small ones.
  parallel_for(matrices.size() + 1, [&](size_t task) {
    if (task > 0 && !is_large(task - 1)) round(task - 1);
    for (size_t i = 0; task == 0 && i < matrices.size(); ++i) {
      if (is_large(i)) round(i);
    }
  });

  size_t narrow = 0;
  size_t wide = quantize_filters(model, options.is_chosen);
  for (const auto& [matrix, tensors] : std::views::zip(matrices, results)) {
    if (tensors.empty()) continue;
    rewrite_readers(matrix, tensors, *form, model.opset());
    ++(form->code_format(matrix).highest < 16 ? narrow : wide);
  }
  require(narrow + wide > 0,
          "it has no float weights that can be quantised. That takes trained ones of at most 32 bits and at least "
          "1,024 elements, which are not excluded: a table, the filters of a convolution, or a matrix of 16 rows or "
          "more on the right of a product");
  erase_dead_code(*model.graph);
  // Layers that read one tensor share its rounding.
  if (options.scheme == WeightScheme::Dynamic8) merge_equal_nodes(*model.graph);
  if (options.form == IntegerForm::Runtime && options.scheme == WeightScheme::Dynamic8) split_skip_norms(model);
  if (options.form == IntegerForm::Runtime && options.scheme != WeightScheme::Dynamic8)
    model.opsets.set(kRuntimeDomain, 1);
  log::info("{} weights have 4 bits, and {} have 8", narrow, wide);
}

}  // namespace netgraft
