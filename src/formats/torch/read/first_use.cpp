// TorchScript states no types. The module is tried on inputs of each rank, as far as the first layer that takes them.
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "formats/torch/read/module.hpp"
#include "support/log.hpp"

namespace netgraft::torch {
namespace {

constexpr int64_t kHighestGuess = 5;

/// What a layer expects of its operand, in a batch.
struct Expectation {
  Value* operand;
  int64_t rank;
  DType dtype = DType::Float32;
  int64_t axis = 0;
  std::optional<Dim> size;
};

std::optional<Expectation> expectation_of(Call& c) {
  const std::string_view op = c.name();
  if (op == "embedding") return Expectation{c.tensor("indices"), 2, DType::Int64};
  if (op == "linear" || op.ends_with("_cell")) {
    const Value* weight = c.tensor(op == "linear" ? "weight" : "w_ih");
    return Expectation{c.self(), 2, weight->dtype(), -1, weight->dim(-1)};
  }
  if (op.starts_with("linear") && op.ends_with("dynamic")) return Expectation{c.self(), 2};
  if (op.starts_with("quantized_")) return std::nullopt;
  if (c.has("params")) {
    const Value* weight = c.tensors("params").at(0);
    return Expectation{c.self(), 3, weight->dtype(), -1, weight->dim(-1)};
  }
  if (op.contains("conv") && !op.ends_with("prepack") && c.has("groups")) {
    const Value* weight = c.tensor("weight");
    const bool is_transposed = op.contains("transpose") || c.flag("transposed");
    return Expectation{c.self(), weight->rank(), weight->dtype(), 1,
                       is_transposed ? weight->dim(0) : weight->dim(1) * c.int_arg("groups")};
  }
  if ((op.contains("pool") || op.contains("upsample")) && op.ends_with('d'))
    return Expectation{c.self(), op[op.size() - 2] - '0' + 2};
  return std::nullopt;
}

/// The inputs whose elements reach `value` without passing through another layer.
Values inputs_before(Value* value) {
  constexpr auto kBarriers =
      std::to_array<std::string_view>({"Conv", "ConvTranspose", "Gemm", "GRU", "LSTM", "MatMul", "RNN", "Shape"});
  Values inputs;
  std::unordered_set<const Value*> seen;
  for (Values pending{value}; !pending.empty();) {
    Value* next = pending.back();
    pending.pop_back();
    if (next == nullptr || !seen.insert(next).second) continue;
    if (next->is_input()) inputs.push_back(next);
    const Node* node = next->producer();
    if (node != nullptr && !std::ranges::contains(kBarriers, node->op))
      std::ranges::copy(node->inputs(), std::back_inserter(pending));
  }
  return inputs;
}

bool is_open(const Value* input) { return !input->type.is_known() || !input->has_rank(); }

struct Trial {
  /// By name, the type of each open input whose first layer takes it at this rank.
  std::map<std::string, Type> fitting;
  bool has_failed = false;
};

Trial try_rank(const Module& module, const Graph& interface, const Evaluation& evaluation, int64_t rank) {
  struct AllTold {};
  Graph graph;
  const Values arguments = copy_interface(interface, graph);
  std::map<Value*, Type> untold;
  for (Value* input : graph.inputs() | std::views::filter(is_open)) {
    untold[input] = input->type;
    if (!input->type.is_known()) input->type.dtype = DType::Float32;
    if (!input->has_rank()) input->type.shape = unknown_shape(rank);
  }
  Trial trial;
  Machine machine(graph, evaluation);
  machine.observer = [&](Call& c) {
    const auto expected = expectation_of(c);
    for (Value* input : expected ? inputs_before(expected->operand) : Values()) {
      const auto entry = untold.extract(input);
      if (entry.empty() || (!entry.mapped().shape && expected->operand->rank() != expected->rank)) continue;
      Type& type = trial.fitting[input->name] = input->type;
      if (!entry.mapped().is_known() && expected->operand->dtype() == DType::Float32) type.dtype = expected->dtype;
      if (!entry.mapped().shape && expected->size)
        std::ranges::replace(*type.shape, expected->operand->dim(expected->axis), *expected->size);
    }
    if (untold.empty()) throw AllTold();
  };
  const Module::Forward forward = module.load(machine);
  try {
    forward(arguments_for(module, machine, arguments));
  } catch (const AllTold&) {
    log::trace("At rank {} every input reaches a layer", rank);
  } catch (const Raised& raised) {
    log::verbose("At rank {} the module raises: {}", rank, raised.message);
    trial.has_failed = true;
  } catch (const Error& error) {
    if (machine.heap.is_spent()) throw;
    log::verbose("At rank {} the module fails: {}", rank, error.what());
    trial.has_failed = true;
  }
  return trial;
}

}  // namespace

void infer_inputs_from_use(const Module& module, Graph& interface, const Evaluation& evaluation) {
  if (std::ranges::none_of(interface.inputs(), is_open)) return;
  const bool has_ranks = std::ranges::all_of(interface.inputs(), &Value::has_rank);
  std::multimap<std::string, Type> candidates;
  Ints running;
  for (int64_t rank = 1; rank <= (has_ranks ? 1 : kHighestGuess); ++rank) {
    Trial trial = try_rank(module, interface, evaluation, rank);
    candidates.merge(trial.fitting);
    if (!trial.has_failed) running.push_back(rank);
  }
  // Code that runs at any rank tells nothing. Otherwise the lowest rank that leaves room for a batch is taken.
  if (std::ssize(running) == kHighestGuess) running.clear();
  if (running.size() > 1) std::erase(running, 1);

  Strings missing;
  for (Value* input : interface.inputs()) {
    if (!is_open(input)) continue;
    const auto found = candidates.find(input->name);
    if (found != candidates.end() && (input->has_rank() || candidates.count(input->name) == 1)) {
      if (!input->has_rank() || found->second.dtype != DType::Float32)
        log::info("From its first use, the input '{}' is {}; --input-shapes NAME:[...]:TYPE sets another type",
                  input->name, found->second.to_string());
      input->type = found->second;
    } else if (input->has_rank()) {
      log::warning(
          "The type of '{}' is unknown, so it is taken to be float32; --input-shapes NAME:[...]:TYPE sets another",
          input->name);
      input->type.dtype = DType::Float32;
    } else if (!running.empty()) {
      if (!input->type.is_known()) input->type.dtype = DType::Float32;
      input->type.shape = unknown_shape(running[0]);
      log::warning(
          "The module runs if the input '{}' is {}, so it is taken to be that; --input-shapes NAME:[...]:TYPE sets "
          "another type",
          input->name, input->type.to_string());
    } else {
      missing.push_back(input->name + ":[batch,...]:float32");
    }
  }
  require(missing.empty(),
          "TorchScript stores no shapes, and the first use of an input doesn't tell its rank; complete and add this "
          "flag:\n    --input-shapes {}",
          fmt::to_string(fmt::join(missing, " ")));
}

}  // namespace netgraft::torch
