// While. Counters become the number of the iteration, and a list that gets an item each time becomes a scan output.
#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"
#include "formats/tensorflow/read/ops/lists.hpp"
#include "formats/tensorflow/read/regions.hpp"

namespace netgraft::tensorflow {
namespace {

/// The source node behind a value, if it is one of `ops`.
const Node* made_by(Value* value, std::initializer_list<std::string_view> ops) {
  const Node* node = past_identities(value)->producer();
  return node != nullptr && std::ranges::contains(ops, node->op) ? node : nullptr;
}

std::vector<Use> readers_of(const Value* value) {
  std::vector<Use> readers;
  for (std::vector<Use> waiting(value->uses().begin(), value->uses().end()); !waiting.empty();) {
    const Use use = waiting.back();
    waiting.pop_back();
    if (use.user->op != "Identity") readers.push_back(use);
    if (use.user->op == "Identity") std::ranges::copy(use.user->output()->uses(), std::back_inserter(waiting));
  }
  return readers;
}

bool is_scalar(const Value* x, double number) {
  return x->has_rank() && x->rank() == 0 && constant_scalar(x) == number;
}

/// Rows that no iteration reached are zeros.
Value* padded_to(Builder& b, Value* rows, Value* length) {
  if (constant_scalar(length) == 0) return rows;
  Value* padded = with_length(b, rows, 0, b.op("Max", {length, size_of(b, rows, 0)}));
  if (padded == rows) return rows;
  padded->type.shape = rows->shape();
  const Dim wanted = elements_of(length).value().front();
  padded->type.shape->front() = maximum(wanted, rows->dim(0));
  return padded;
}

class LoopTranslation {
 public:
  explicit LoopTranslation(Context& c)
      : c_(c), condition_(c.source().region("cond")), body_(c.source().region("body")), slots_(c.inputs().size()) {
    for (size_t i = 0; i < slots_.size(); ++i) slots_[i].counts = is_counter(i);
    find_count();
    for (size_t i = 0; i < slots_.size(); ++i) find_items(i);
  }

  Values run() {
    Values initial;
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (is_carried(i)) initial.push_back(c_.input(i));
    }
    if (std::ranges::any_of(initial, is_blank)) shape_blank_lists(initial);
    const auto goes_on = [&](Builder& b, const Values& state) {
      return truth_of(b, c_.lower_region(condition_, arguments(b, nullptr, state), b).at(0));
    };
    const auto step = [&](Builder& b, Value* number, const Values& state) { return next_state(b, number, state); };
    const Values last = iterate(c_, count_, initial, count_ != nullptr ? LoopCondition() : goes_on, step);

    Values results = arguments(c_, count_, last);
    auto scanned = last.begin() + std::ssize(initial);
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (slots_[i].item != nullptr) results[i] = list_of_rows(c_, with_other_rows(i, *scanned++));
      if (!slots_[i].last_of) continue;
      Value* item = results[*slots_[i].last_of];
      const auto count = constant_scalar(count_);
      if (!count || *count == 0) item = select(c_, compare(c_, "Greater", count_, 0), item, c_.scalar_like(item, 0));
      results[i] = list_of_rows(c_, c_.unsqueeze(item, {0}));
    }
    return results;
  }

 private:
  struct Slot {
    /// It goes up by 1.
    bool counts = false;
    /// It is a list, which gets this source value at each position from `first` on.
    Value* item = nullptr;
    int64_t first = 0;
    /// It is a list of one item, which is what this other slot ends with.
    std::optional<size_t> last_of;
  };

  bool is_carried(size_t i) const {
    return slots_[i].item == nullptr && !slots_[i].last_of && (!slots_[i].counts || count_ == nullptr);
  }

  bool is_new_list(size_t i) const {
    return made_by(c_.source().input(i), {"TensorListReserve", "TensorArrayV3", "EmptyTensorList"}) != nullptr;
  }

  Value* with_other_rows(size_t i, Value* scanned) const {
    if (is_new_list(i)) return padded_to(c_, scanned, length_of(c_, c_.input(i)));
    Value* rows = rows_of(c_.input(i));
    Value* end = c_.add(c_.sizes_of(scanned, {0}), c_.ints({slots_[i].first}));
    Value* rest = c_.op("Slice", {rows, end, c_.ints({INT64_MAX}), c_.ints({0})});
    // A loop that never runs leaves sizes of 0 in what it scans.
    Value* shape = c_.concat({c_.sizes_of(scanned, {0}), c_.sizes_of(rows, axis_range(1, rows->rank()))}, 0);
    return c_.concat({c_.slice(rows, 0, 0, slots_[i].first), c_.reshape(scanned, shape), rest}, 0);
  }

  bool is_counter(size_t i) const {
    const Node* sum = made_by(body_.outputs()[i], {"Add", "AddV2"});
    const Value* start = c_.input(i);
    const bool is_index = start->dtype() == DType::Int32 || start->dtype() == DType::Int64;
    return sum != nullptr && sum->inputs().size() == 2 && is_index && start->has_rank() && start->rank() == 0 &&
           past_identities(sum->input(0)) == body_.inputs()[i] && is_scalar(past_identities(sum->input(1)), 1);
  }

  /// The slot of the counter that `value` is in `region`.
  std::optional<size_t> counter_in(const Graph& region, Value* value) const {
    const size_t slot = std::ranges::find(region.inputs(), past_identities(value)) - region.inputs().begin();
    return slot < slots_.size() && slots_[slot].counts ? std::optional(slot) : std::nullopt;
  }

  /// The number of iterations, if the condition only holds counters below bounds from outside.
  void find_count() {
    Values bounds;
    for (Values terms = condition_.outputs(); !terms.empty();) {
      const Node* term = made_by(terms.back(), {"LogicalAnd", "Less"});
      terms.pop_back();
      if (term == nullptr || term->inputs().size() != 2 || &term->graph() != &condition_) return;
      if (term->op == "LogicalAnd") {
        terms.insert(terms.end(), term->inputs().begin(), term->inputs().end());
        continue;
      }
      const auto slot = counter_in(condition_, term->input(0));
      const Value* source = past_identities(term->input(1));
      if (!slot || &source->graph() == &condition_) return;
      Value* bound = c_.lowered(source);
      if (!bound->has_rank() || bound->rank() != 0) return;
      Value* start = c_.input(*slot);
      bounds.push_back(is_scalar(start, 0) ? as_index(c_, bound) : c_.sub(as_index(c_, bound), as_index(c_, start)));
    }
    for (Value* bound : bounds) {
      const bool is_new = count_ != nullptr && elements_of(count_) != elements_of(bound);
      count_ = is_new ? c_.op("Min", {count_, bound}) : bound;
    }
    if (count_ != nullptr && !is_non_negative(count_)) count_ = c_.op("Max", {count_, c_.integer(0)});
  }

  void find_items(size_t i) {
    const Node* write = made_by(body_.outputs()[i], {"TensorListSetItem", "TensorArrayWriteV3", "TensorListPushBack"});
    if (write == nullptr || &write->graph() != &body_ || write->inputs().size() < 2 || rows_of(c_.input(i)) == nullptr)
      return;
    const std::vector<Use> readers = readers_of(body_.inputs()[i]);
    if (readers.size() != 1 || readers[0].user != write || readers_of(write->output()).size() != 1 ||
        !readers_of(condition_.inputs()[i]).empty()) {
      return;
    }
    const bool pushes = write->op == "TensorListPushBack";
    Value* item = write->required_input(pushes ? 1 : 2);
    const auto length = constant_scalar(length_of(c_, c_.input(i)));
    // Keras keeps only the last output by writing every one to a list of one.
    if (!pushes && length == 1 && is_new_list(i) && count_ != nullptr &&
        is_scalar(past_identities(write->input(1)), 0)) {
      const auto twin = std::ranges::find(body_.outputs(), past_identities(item), past_identities);
      const auto slot = static_cast<size_t>(twin - body_.outputs().begin());
      if (slot < slots_.size() && is_float(c_.input(slot)->dtype())) slots_[i].last_of = slot;
      return;
    }
    const auto index = pushes ? std::nullopt : counter_in(body_, write->input(1));
    const auto first = pushes ? length : index ? constant_scalar(c_.input(*index)) : std::nullopt;
    if (!first || *first < 0 || (is_new_list(i) ? *first != 0 : is_blank(c_.input(i)) || *first > length.value_or(1)))
      return;
    // Only stacking says that all items have one shape.
    const auto needs_one_shape = [](const Use& use) {
      const std::string& op = use.user->op;
      return op == "TensorListStack" || op == "TensorArrayGatherV3" || op == "TensorArraySizeV3" ||
             op == "TensorListLength";
    };
    const std::vector<Use> later = readers_of(c_.source().output(i));
    const auto stacks = [](const Use& use) {
      return use.user->op.contains("Stack") || use.user->op.contains("Gather");
    };
    if (!std::ranges::all_of(later, needs_one_shape) || std::ranges::none_of(later, stacks)) return;
    slots_[i].item = item;
    slots_[i].first = static_cast<int64_t>(*first);
  }

  /// The source's state. A list that isn't carried stays as it came: what the body then makes of it is dead code.
  Values arguments(Builder& b, Value* number, const Values& state) const {
    Values all = c_.inputs();
    auto carried = state.begin();
    for (size_t i = 0; i < all.size(); ++i) {
      if (is_carried(i)) {
        all[i] = *carried++;
      } else if (slots_[i].counts) {
        Value* steps = b.cast(number, all[i]->dtype());
        all[i] = is_scalar(all[i], 0) ? steps : b.add(all[i], steps);
      }
    }
    return all;
  }

  /// What is carried, and then what is scanned.
  Values next_state(Builder& b, Value* number, const Values& state) {
    const Values all = c_.lower_region(body_, arguments(b, number, state), b);
    Values next;
    for (size_t i = 0; i < all.size(); ++i) {
      if (is_carried(i)) next.push_back(all[i]);
    }
    for (const Slot& slot : slots_) {
      if (slot.item != nullptr) next.push_back(c_.lowered(slot.item));
    }
    return next;
  }

  /// A trial of the first iteration tells the rank of the items, which would otherwise be lost.
  void shape_blank_lists(Values& initial) {
    Node& trial = *c_.begin("Loop", {}, 0);
    Builder b = c_.inside(trial.add_region("body"));
    std::vector<Type> types;
    for (const Value* next : next_state(b, b.graph().add_input("", {DType::Int64, Shape()}), initial))
      types.push_back(next->type);
    c_.graph().erase(trial);
    for (size_t i = 0; i < initial.size(); ++i) {
      if (!is_blank(initial[i]) || !types[i].shape || types[i].dtype == DType::String) continue;
      Value* item = zeros_of(c_, {types[i].dtype, types[i].shape});
      Value* shape = c_.concat({as_index_list(c_, length_of(c_, initial[i])), c_.shape_of(item)}, 0);
      initial[i] = list_of_rows(c_, c_.fill(shape, c_.scalar_like(item, 0)));
    }
  }

  Context& c_;
  const Graph& condition_;
  const Graph& body_;
  std::vector<Slot> slots_;
  Value* count_ = nullptr;
};

/// The reader has made the regions capture whatever never changes.
Outputs loop(Context& c) {
  c.ignore("parallel_iterations");  // Scheduling only.
  return LoopTranslation(c).run();
}

}  // namespace

Family loop_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"StatelessWhile", loop},
      {"While", loop},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
