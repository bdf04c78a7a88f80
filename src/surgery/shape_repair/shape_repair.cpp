#include "surgery/shape_repair.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/infer.hpp"
#include "ir/edit.hpp"
#include "lowering/calls.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "surgery/shape_repair/common.hpp"

namespace netgraft {
namespace {

using shape_repair::AxisChange;
using Changes = std::vector<AxisChange>;

Dim old_size(const AxisChange& change) { return change.input->dim(change.axis); }

Changes changed_axes(const Graph& graph, const std::vector<Type>& wanted) {
  Changes changes;
  for (const auto& [input, type] : std::views::zip(graph.inputs(), wanted)) {
    if (!input->has_rank() || !type.shape || std::ssize(*type.shape) != input->rank()) continue;
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      if (input->dim(axis) != (*type.shape)[axis]) changes.emplace_back(input, axis, (*type.shape)[axis]);
    }
  }
  return changes;
}

/// Takes the axes of the batch out of `changes`, one for each input at most. The batch is a fixed first axis, or else
/// perhaps an axis of 1, as in models that have time first. Other inputs may have it elsewhere, as RNN states do.
Changes take_batch(Changes& changes) {
  const auto could_lead = [](const AxisChange& change) {
    return old_size(change).constant() > 0 && (change.axis == 0 || old_size(change) == 1);
  };
  Changes leaders;
  std::ranges::copy_if(changes, std::back_inserter(leaders), could_lead);
  if (leaders.empty()) return {};
  const AxisChange leader = std::ranges::min(leaders, {}, [](const AxisChange& change) { return change.axis != 0; });
  const Dim old = old_size(leader);
  Changes batch{leader};
  std::erase_if(changes, [&](const AxisChange& change) {
    if (std::ranges::contains(batch, change.input, &AxisChange::input))
      return change.input == leader.input && change.axis == leader.axis;
    const bool both_unknown = !change.size.is_named() && !leader.size.is_named();
    const bool was_same = old_size(change) == old || (change.axis == 0 && !old_size(change).is_constant());
    if (!was_same || (change.size != leader.size && !both_unknown)) return false;
    batch.push_back(change);
    return true;
  });
  return batch;
}

void infer_afresh(Model& model) {
  forget_shapes(*model.graph);
  infer_model(model);
}

void change_batch(Model& model, const Changes& batch, bool axis_0_is_batch) {
  const AxisChange& leader = batch[0];
  const std::string task = fmt::format("the batch size can't be changed from {} to {}", old_size(leader), leader.size);
  const bool must_be_batch = leader.axis == 0 && (axis_0_is_batch || old_size(leader) == 1);
  std::string obstacle;
  try {
    return shape_repair::change_batch(model, batch);
  } catch (const Error& error) {
    require(!must_be_batch, "{}: {}", task, error.what());
    obstacle = error.what();
  }
  in_context([&] { return fmt::format("axis {} of '{}' can't be changed", leader.axis, leader.input->name); },
             [&] { shape_repair::change_sizes(model, batch); });
  if (leader.axis == 0)
    log::warning("Axis 0 of '{}' was resized as a length, not as a batch, because of {}", leader.input->name, obstacle);
}

}  // namespace

std::vector<Type> input_types(const Graph& graph) {
  std::vector<Type> types;
  for (const Value* input : graph.inputs()) types.push_back(input->type);
  return types;
}

void set_input_types(Graph& graph, const std::vector<Type>& types) {
  for (const auto& [input, type] : std::views::zip(graph.inputs(), types)) input->type = type;
}

std::optional<BatchChange> find_batch_change(const std::vector<Type>& stated, const std::vector<Type>& wanted) {
  Graph interface;
  for (const Type& type : stated) interface.add_input("", type);
  Changes changes = changed_axes(interface, wanted);
  const Changes batch = take_batch(changes);
  if (batch.empty() || batch[0].axis != 0) return std::nullopt;
  BatchChange found{.old_size = old_size(batch[0]).value(), .size = batch[0].size, .types_with_old_size = wanted};
  for (const AxisChange& change : batch) {
    const auto index = std::ranges::find(interface.inputs(), change.input) - interface.inputs().begin();
    (*found.types_with_old_size[index].shape)[change.axis] = found.old_size;
  }
  return found;
}

void change_input_types(Model& model, const std::vector<Type>& wanted, bool axis_0_is_batch) {
  Graph& graph = *model.graph;
  Changes others = changed_axes(graph, wanted);
  const Changes batch = take_batch(others);
  Changes fixed;
  std::ranges::copy_if(others, std::back_inserter(fixed),
                       [](const AxisChange& change) { return old_size(change).is_constant(); });
  const bool repairs = !batch.empty() || !fixed.empty();
  if (repairs) inline_calls(model, [](const Node&) { return true; });

  const auto unfit = [] { return "the model doesn't fit the new input shapes"; };
  if (!fixed.empty()) in_context(unfit, [&] { shape_repair::change_sizes(model, fixed); });
  const Dim old_batch = batch.empty() ? 0 : old_size(batch[0]);
  set_input_types(graph, wanted);
  if (!batch.empty()) {
    for (const AxisChange& change : batch) (*change.input->type.shape)[change.axis] = old_batch;
    in_context(unfit, [&] { infer_afresh(model); });
    change_batch(model, batch, axis_0_is_batch);
  }
  if (repairs) erase_dead_code(graph);
  in_context(unfit, [&] { infer_afresh(model); });
}

}  // namespace netgraft
