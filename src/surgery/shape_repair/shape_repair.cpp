// The driver for new input sizes. Sizes other than the batch change first, in one walk that repairs constants. A new
// batch then has a stronger argument besides that walk: the proof that the model keeps its samples apart.
#include "surgery/shape_repair.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/infer.hpp"
#include "builder/calls.hpp"
#include "frontend/lowering.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "platform/error.hpp"
#include "support/muted.hpp"
#include "surgery/shape_repair/resizable.hpp"
#include "surgery/shapes.hpp"

namespace netgraft {
namespace {

using namespace shape_repair;
using Types = std::vector<Type>;

constexpr std::string_view kAdvice =
    "The model was made for other input sizes. Export it at the new ones, or with dynamic ones.\n  If you know that "
    "its constants hold for them, "
    "--keep-constants converts it as it stands, and --keep-constants NODE... leaves just those nodes as they are.";

struct InputAxis {
  size_t input;
  int64_t axis;
  Dim old;
  Dim size;
};
using InputAxes = std::vector<InputAxis>;

InputAxes changed_axes(const Resizing& resizing) {
  InputAxes changes;
  for (size_t input = 0; input < std::min(resizing.stated.size(), resizing.wanted.size()); ++input) {
    const auto& stated = resizing.stated[input].shape;
    const auto& wanted = resizing.wanted[input].shape;
    if (!stated || !wanted || stated->size() != wanted->size()) continue;
    for (int64_t axis = 0; axis < std::ssize(*stated); ++axis) {
      if ((*stated)[axis] != (*wanted)[axis]) changes.emplace_back(input, axis, (*stated)[axis], (*wanted)[axis]);
    }
  }
  return changes;
}

/// Takes the axes of the batch out of `changes`, one for each input at most. The batch is a fixed first axis, or else
/// perhaps an axis of 1, as in models that have time first. Other inputs may have it elsewhere, as RNN states do.
InputAxes take_batch(InputAxes& changes) {
  InputAxes leaders;
  std::ranges::copy_if(changes, std::back_inserter(leaders), [](const InputAxis& change) {
    return change.old.constant() > 0 && (change.axis == 0 || change.old == 1);
  });
  if (leaders.empty()) return {};
  const InputAxis leader = std::ranges::min(leaders, {}, [](const InputAxis& change) { return change.axis != 0; });
  InputAxes batch{leader};
  std::erase_if(changes, [&](const InputAxis& change) {
    if (std::ranges::contains(batch, change.input, &InputAxis::input))
      return change.input == leader.input && change.axis == leader.axis;
    const bool both_unknown = !change.size.is_named() && !leader.size.is_named();
    const bool was_same = change.old == leader.old || (change.axis == 0 && !change.old.is_constant());
    if (!was_same || (change.size != leader.size && !both_unknown)) return false;
    batch.emplace_back(change.input, change.axis, leader.old, change.size);
    return true;
  });
  return batch;
}

/// A dynamic size that becomes the same as a fixed one on that axis of another input was the same before, as for the
/// mask of a text. The other dynamic sizes hold no surprise, so they count as having been the new ones all along.
InputAxes with_fixed_old_sizes(const InputAxes& changes) {
  InputAxes fixed;
  for (const InputAxis& change : changes) {
    const auto leader = std::ranges::find_if(changes, [&](const InputAxis& other) {
      return other.old.is_constant() && other.axis == change.axis && other.size == change.size;
    });
    if (change.old.is_constant()) {
      fixed.push_back(change);
    } else if (leader != changes.end()) {
      fixed.emplace_back(change.input, change.axis, leader->old, change.size);
    }
  }
  return fixed;
}

Types with_old_sizes(Types types, const InputAxes& changes) {
  for (const InputAxis& change : changes) (*types[change.input].shape)[change.axis] = change.old;
  return types;
}

void infer_afresh(Model& model) {
  forget_sizes(*model.graph);
  infer_model(model);
}

bool outputs_differ_in_shape(const Model& one, const Model& other) {
  return !std::ranges::equal(one.graph->outputs(), other.graph->outputs(), [](const Value* a, const Value* b) {
    return !a->has_rank() || !b->has_rank() || std::ranges::equal(a->shape(), b->shape(), [](Dim x, Dim y) {
      return x == y || !x.is_named() || !y.is_named();
    });
  });
}

/// What one walk at new sizes has come to.
struct Attempt {
  /// Nothing if there is an obstacle.
  std::optional<Model> model;
  std::string obstacle;
  bool reached_the_end = false;
  std::vector<Doubt> doubts;
  size_t repairs = 0;
  size_t sizes_as_numbers = 0;
};

class Driver {
 public:
  Driver(Resizable& source, const Resizing& resizing) : source_(source), resizing_(resizing) {
    InputAxes changes = changed_axes(resizing);
    batch_ = take_batch(changes);
    others_ = with_fixed_old_sizes(changes);
    with_old_batch_ = with_old_sizes(resizing.wanted, batch_);
    old_ = with_old_sizes(with_old_batch_, others_);
  }

  Model run() {
    Attempt resized{.model = at_old_sizes()};
    old_outputs_ = snapshots_of(resized.model->graph->outputs(), resized.model->opset());
    if (!others_.empty()) {
      resized = attempt(with_old_batch_);
      require(resized.model.has_value(), "{}\n  {}", resized.obstacle, kAdvice);
    }
    Model model = batch_.empty() ? std::move(*resized.model) : with_new_batch(std::move(resized));
    for (const std::string& name : resizing_.kept.nodes)
      require(kept_names_.contains(name), "--keep-constants names '{}', which is no node or operator of the model",
              name);
    return model;
  }

 private:
  Model at_old_sizes() {
    std::optional<log::Muted> quiet;
    if (!others_.empty()) quiet.emplace();
    try {
      return source_.at_old_sizes(old_);
    } catch (const UnsupportedOperators&) {
      throw;
    } catch (const Error& error) {
      fail(
          "{}\n  That is at the input sizes that the file states, with which the new ones are compared. "
          "--keep-constants converts at the new ones alone, and repairs no constant.",
          error.what());
    }
  }

  Attempt attempt(const Types& inputs) {
    SizeRepair repair(resizing_, old_, inputs, source_.is_translated());
    Attempt result;
    try {
      Model model = source_.repaired(inputs, repair);
      repair.check_outputs(*model.graph, old_outputs_, model.opset());
      if (resizing_.runs_at_any_size && repair.repairs == 0) repair.doubts.clear();
      result.doubts = standing_doubts(repair.doubts, *model.graph);
      result.obstacle = describe(result.doubts);
      result.reached_the_end = true;
      if (result.doubts.empty() && !source_.is_translated()) {
        erase_dead_code(*model.graph);
        infer_afresh(model);
      }
      if (result.doubts.empty()) result.model = std::move(model);
    } catch (const Error& error) {
      result.obstacle = error.what();
    }
    result.repairs = repair.repairs;
    result.sizes_as_numbers = repair.sizes_as_numbers;
    kept_names_.merge(repair.kept_names);
    return result;
  }

  /// Returns what stands in the way, if anything does. Otherwise `model` has the new batch.
  std::optional<std::string> prove_batch(Model& model) const {
    std::vector<AxisChange> changes;
    for (const InputAxis& change : batch_)
      changes.emplace_back(model.graph->inputs()[change.input], change.axis, change.size);
    try {
      infer_afresh(model);
      change_batch(model, changes);
      erase_dead_code(*model.graph);
      infer_afresh(model);
    } catch (const Error& error) {
      return error.what();
    }
    return std::nullopt;
  }

  /// The proof takes any number for a constant, so it needs to be told of those that may be the batch size.
  std::vector<Doubt> doubts_about_batch(const Attempt& walk, const Model& at_old_batch) {
    std::vector<Doubt> doubts = walk.doubts;
    if (!walk.reached_the_end) {
      SizeRepair repair(resizing_, with_old_batch_, resizing_.wanted, source_.is_translated());
      const int opset = at_old_batch.opset();
      for (Node* node : at_old_batch.graph->all_nodes()) {
        if (!repair.is_kept(*node)) check_arithmetic(repair, {*node, snapshot_of(*node, opset), opset});
      }
      repair.check_outputs(*at_old_batch.graph, snapshots_of(at_old_batch.graph->outputs(), opset), opset);
      doubts = standing_doubts(repair.doubts, *at_old_batch.graph);
      kept_names_.merge(repair.kept_names);
    }
    std::erase_if(doubts, [&](const Doubt& doubt) { return batch_[0].old != doubt.restated; });
    return doubts;
  }

  Model with_new_batch(Attempt resized) {
    const InputAxis& leader = batch_[0];
    Attempt walk = [&] {
      const log::Muted quiet;
      return attempt(resizing_.wanted);
    }();
    const bool is_repaired = walk.repairs > resized.repairs;
    // An exported 1 is too common a number for the walk to tell the batch by.
    const bool is_telling = leader.old != 1 || !resizing_.is_specialised;
    if (walk.model && !is_repaired && is_telling && source_.is_translated()) return std::move(*walk.model);

    const std::vector<Doubt> doubts = doubts_about_batch(walk, *resized.model);
    std::optional<std::string> obstacle = prove_batch(*resized.model);
    const bool is_batch = leader.axis == 0 && (resizing_.axis_0_is_batch || leader.old == 1);
    if (obstacle) {
      // A framework would mix the samples as well. Of an ONNX file there is no such word on what is meant.
      const bool may_mix_samples = !is_batch || (source_.is_translated() && (leader.old != 1 || !is_repaired));
      if (walk.model && may_mix_samples) return std::move(*walk.model);
      if (leader.axis != 0) {
        obstacle = walk.obstacle;
      } else if (may_mix_samples) {
        obstacle = fmt::format("{}\n  Nor does it hold for the batch as a whole: {}", *obstacle, walk.obstacle);
      }
    } else if (!doubts.empty()) {
      obstacle = describe(doubts);
    } else if (walk.sizes_as_numbers > resized.sizes_as_numbers) {
      if (walk.model) return std::move(*walk.model);
      obstacle = fmt::format("the model computes with it, and {}", walk.obstacle);
    } else if (walk.model && leader.old != 1 && outputs_differ_in_shape(*walk.model, *resized.model)) {
      return std::move(*walk.model);
    } else {
      return std::move(*resized.model);
    }
    const std::string subject = leader.axis == 0 ? "the batch size" : fmt::format("axis {} of an input", leader.axis);
    fail("{} can't be changed from {} to {}: {}\n  {}", subject, leader.old, leader.size, *obstacle, kAdvice);
  }

  Resizable& source_;
  const Resizing& resizing_;
  InputAxes batch_;
  InputAxes others_;
  Types old_;
  Types with_old_batch_;
  std::vector<ValueSnapshot> old_outputs_;
  std::set<std::string> kept_names_;
};

}  // namespace

std::vector<Type> input_types(const Graph& graph) {
  std::vector<Type> types;
  for (const Value* input : graph.inputs()) types.push_back(input->type);
  return types;
}

void set_input_types(Graph& graph, const std::vector<Type>& types) {
  for (const auto& [input, type] : std::views::zip(graph.inputs(), types)) input->type = type;
}

bool Resizing::changes_fixed_sizes() const {
  return std::ranges::any_of(changed_axes(*this), [](const InputAxis& change) { return change.old.is_constant(); });
}

Model lower_resized(const Lower& lower, const Resizing& resizing) {
  if (resizing.kept.all || !resizing.changes_fixed_sizes()) return lower(resizing.wanted);
  return Driver(*resizable_source(lower), resizing).run();
}

void resize_onnx(Model& model, const Resizing& resizing) {
  if (resizing.kept.all || !resizing.changes_fixed_sizes()) {
    set_input_types(*model.graph, resizing.wanted);
    infer_afresh(model);
    return;
  }
  inline_calls(model, [](const Node&) { return true; });
  model = Driver(*resizable_onnx(model), resizing).run();
}

}  // namespace netgraft
