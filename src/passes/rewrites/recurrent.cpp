// Loops that are an LSTM, GRU or RNN, and the directions of those.
#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "analysis/rounding.hpp"
#include "analysis/traits.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "passes/rewrites/cells.hpp"
#include "passes/rewrites/families.hpp"
#include "support/indexed.hpp"

namespace netgraft {
namespace {

// A Loop's inputs, and its body's, start with the count and the condition. The body's outputs start with the condition.
constexpr size_t kFirstCarried = 2;
constexpr size_t kLengths = 4;

bool is_zeros(const Value* x) {
  while (x->produced_by("Expand") != nullptr) x = x->producer()->input(0);
  const Node* fill = x->produced_by("ConstantOfShape");
  if (fill != nullptr) return fill_value(*fill).uniform_value() == 0;
  return x->constant && is_arithmetic(x->dtype()) && x->constant->uniform_value() == 0;
}

bool is_iteration(const Value* x, const Graph& body) {
  const Node* cast = x->produced_by("Cast");
  return x == body.inputs()[0] || (cast != nullptr && x->dtype() == DType::Int32 && cast->input(0) == body.inputs()[0]);
}

/// `x` in Where(iteration >= lengths, instead, x), with the lengths along axis 0.
struct Masked {
  Value* x;
  Value* lengths = nullptr;
  Value* instead = nullptr;
};

Masked unmasked(Value* value, const Graph& body) {
  const Node* where = value->produced_by("Where");
  const Value* mask = where != nullptr ? where->input(0) : nullptr;
  if (mask == nullptr || !mask->has_rank() || mask->rank() != 2 || mask->dim(1) != 1) return {value};
  while (mask->producer() != nullptr && is_reshaping(*mask->producer())) mask = mask->producer()->input(0);
  const Node* ended = mask->produced_by("GreaterOrEqual");
  if (ended == nullptr || !is_iteration(ended->input(0), body) || &ended->input(1)->graph() == &body) return {value};
  return {where->input(2), ended->input(1), where->input(1)};
}

class RecurrentLoop {
 public:
  RecurrentLoop(Node& loop, Rewriter& r) : loop_(loop), body_(loop.region("body")), r_(r) {}

  bool fuse() {
    if (!read_step()) return false;
    // Stacked cells share a loop, and each reads the one before.
    std::vector<bool> is_explained(step_.before.size());
    std::vector<std::pair<size_t, Cell>> cells;
    for (size_t found = SIZE_MAX; std::exchange(found, cells.size()) != cells.size();) {
      for (size_t slot = 0; slot < is_explained.size(); ++slot) {
        const auto cell = is_explained[slot] ? std::nullopt : cell_of(r_, step_, slot);
        if (!cell) continue;
        is_explained[slot] = is_explained[cell->memory.value_or(slot)] = true;
        step_.inputs.push_back(step_.after[slot]);
        cells.emplace_back(slot, *cell);
      }
    }
    const auto is_output = [&](const Value* item) {
      return std::ranges::any_of(cells, [&](const auto& cell) { return step_.after[cell.first] == item; });
    };
    if (std::ranges::contains(is_explained, false) || !std::ranges::all_of(scanned_, is_output)) return false;
    if (!std::ranges::all_of(cells, [&](const auto& cell) { return has_whole_batch(cell.first, cell.second); }))
      return false;
    if (!std::ranges::all_of(cells, [&](const auto& cell) { return keeps_values(cell.second); })) return false;

    Values results(step_.before.size());
    for (const auto& [slot, cell] : cells) emit(slot, cell, results);
    for (Value* item : scanned_) results.push_back(first_steps(sequences_.at(item)));
    return r_.replace(loop_, results);
  }

 private:
  bool read_step() {
    const Value* goes_on = body_.outputs()[0];
    const Value* count = loop_.input(0);
    if (count == nullptr || !count->has_rank() || count->rank() != 0 || loop_.inputs().size() <= kFirstCarried ||
        (loop_.input(1) != nullptr && constant_scalar(loop_.input(1)) != 1) ||
        (goes_on != body_.inputs()[1] && constant_scalar(goes_on) != 1)) {
      return false;
    }
    step_.before.assign(body_.inputs().begin() + kFirstCarried, body_.inputs().end());
    lengths_ = unmasked(body_.outputs()[1], body_).lengths;
    for (const auto& [slot, result] : indexed(body_.outputs() | std::views::drop(1))) {
      const auto [x, lengths, instead] = unmasked(result, body_);
      const bool is_state = slot < std::ssize(step_.before);
      if (lengths != lengths_ ||
          (lengths != nullptr && (is_state ? instead != step_.before[slot] : !is_zeros(instead))))
        return false;
      (is_state ? step_.after : scanned_).push_back(x);
    }
    for (const Node* node : body_.nodes()) {
      Value* all = node->is("Gather") ? node->input(0) : nullptr;
      if (all == nullptr || &all->graph() == &body_ || !all->has_rank() || all->rank() != 3 ||
          node->attributes.integer("axis", 0) != 0 || !is_iteration(node->input(1), body_)) {
        continue;
      }
      step_.inputs.push_back(node->output());
      sequences_[node->output()] = all;
    }
    return !step_.inputs.empty();
  }

  /// A loop lets one row of the state or of the input stand for all, and a layer doesn't.
  bool has_whole_batch(size_t slot, const Cell& cell) const {
    const auto fits = [&](size_t state) {
      const Value* initial = loop_.input(kFirstCarried + state);
      if (!initial->has_rank() || initial->rank() != 2) return false;
      return initial->dim(0) == cell.input->dim(0) || (initial->dim(0) != 1 && cell.input->dim(0) != 1);
    };
    return fits(slot) && fits(cell.memory.value_or(slot));
  }

  /// A layer adds up its terms in another order, which shows only where the loop's sums were exact.
  bool keeps_values(const Cell& cell) const {
    return looks_trained(*cell.input_weights) || looks_trained(*cell.state_weights) ||
           std::ranges::all_of(loop_.outputs(), [&](const Value* result) { return r_.may_move(result); });
  }

  Value* first_steps(Value* sequence) {
    const auto count = elements_of(loop_.input(0));
    if (count && count->front() == sequence->dim(0)) return sequence;
    Value* end = as_index_list(r_, r_.op("Max", {loop_.input(0), r_.integer(0)}));
    return r_.op("Slice", {sequence, r_.ints({0}), end, r_.ints({0})});
  }

  void emit(size_t slot, const Cell& cell, Values& results) {
    // With lengths the layer runs over everything, as the loop's count is mostly just the longest of them.
    Value* x = lengths_ != nullptr ? sequences_.at(cell.input) : first_steps(sequences_.at(cell.input));
    Value* lengths = nullptr;
    if (lengths_ != nullptr) {
      lengths = r_.op("Min", {flattened(r_, r_.cast(lengths_, DType::Int64)), loop_.input(0)});
      lengths = r_.cast(r_.op("Max", {lengths, r_.integer(0)}), DType::Int32);
    }
    std::vector<size_t> slots{slot};
    if (cell.memory) slots.push_back(*cell.memory);
    Values operands{x, cell.input_weights, cell.state_weights, cell.bias, lengths};
    for (const size_t state : slots) {
      Value* initial = loop_.input(kFirstCarried + state);
      operands.push_back(is_zeros(initial) ? nullptr : r_.unsqueeze(initial, {0}));
    }
    if (cell.peepholes != nullptr) operands.push_back(cell.peepholes);
    const Values outputs = r_.op_n(cell.op, operands, 1 + slots.size(), cell.attributes);
    sequences_[step_.after[slot]] = r_.squeeze(outputs[0], {1});
    for (size_t i = 0; i < slots.size(); ++i) {
      Value* initial = loop_.input(kFirstCarried + slots[i]);
      Value*& last = results[slots[i]] = r_.squeeze(outputs[1 + i], {0});
      // ONNX Runtime gives zeros for a length of 0.
      if (lengths != nullptr && !is_zeros(initial))
        last = r_.where(r_.cast(r_.unsqueeze(lengths, {1}), DType::Bool), last, initial);
    }
  }

  Node& loop_;
  const Graph& body_;
  Rewriter& r_;
  TimeStep step_;
  Values scanned_;
  Value* lengths_ = nullptr;
  /// From a value of the body to all that it is, [T, N, I].
  std::map<Value*, Value*> sequences_;
};

bool fuse_loop(Node& node, Rewriter& r) {
  // Max of integers came with opset 12.
  return r.opset() >= 12 && RecurrentLoop(node, r).fuse();
}

bool reverses(const Node& node, int64_t axis) {
  const auto ranges = node.is("Slice") && node.input(0)->has_rank() ? slice_ranges(node) : std::nullopt;
  if (!ranges || ranges->size() != 1) return false;
  const SliceRange& range = ranges->front();
  const auto end = range.end.constant();
  return normalize_axis(range.axis, node.input(0)->rank()) == axis && range.step == -1 && range.start == -1 && end &&
         *end < INT32_MIN;
}

/// The Slice that turns the time axis of a layer's output round, if that is all that reads it.
Node* reversal_after(const Value* y) {
  for (int64_t axis = 0; y->has_one_use();) {
    Node& user = *y->uses()[0].user;
    if (reverses(user, axis)) return &user;
    const auto order = user.is("Transpose") ? permutation_of(user) : std::nullopt;
    if (order) axis = inverse_permutation(*order)[axis];
    if (!order && !(user.is("Squeeze") && axis == 0 && unit_axes(user) == Ints{1})) break;
    y = user.output();
  }
  return nullptr;
}

bool runs_plainly(const Node& node, std::string_view direction) {
  return node.input(kLengths) == nullptr && !node.attributes.flag("layout") &&
         node.attributes.text("direction", "forward") == direction;
}

bool run_backwards(Node& node, Rewriter& r) {
  const Node* transpose = node.input(0)->produced_by("Transpose");
  const auto order = transpose != nullptr ? permutation_of(*transpose) : std::nullopt;
  const Node* before = (order ? transpose->input(0) : node.input(0))->producer();
  if (!runs_plainly(node, "forward") || before == nullptr || !reverses(*before, order ? order->front() : 0))
    return false;
  Node* after = reversal_after(node.output());
  if (after == nullptr && node.output()->is_used()) return false;
  r.set_input(node, 0, order ? r.transpose(before->input(0), *order) : before->input(0));
  node.attributes.set({"direction", std::string("reverse")});
  return after == nullptr || r.replace(*after, after->input(0));
}

bool are_twins(const Node& a, const Node& b) {
  Attributes turned = a.attributes;
  turned.set({"direction", b.attributes.text("direction", "forward")});
  Attributes other = b.attributes;
  other.set({"direction", b.attributes.text("direction", "forward")});
  const bool are_opposite = (runs_plainly(a, "forward") && runs_plainly(b, "reverse")) ||
                            (runs_plainly(a, "reverse") && runs_plainly(b, "forward"));
  if (!b.is(a.op) || !are_opposite || turned != other || a.inputs().size() != b.inputs().size() ||
      a.output_count() != b.output_count()) {
    return false;
  }
  // The joined node stands where the first does, so what the second reads must be there already.
  return std::ranges::all_of(std::views::zip(a.inputs(), b.inputs()) | std::views::drop(1), [](const auto& pair) {
    const auto& [first, second] = pair;
    return first == second || (first != nullptr && second != nullptr && second->producer() == nullptr);
  });
}

bool join_directions(Node& node, Rewriter& r) {
  const auto uses = node.input(0)->uses();
  const auto found = std::ranges::find_if(uses, [&](const Use& use) {
    return use.index == 0 && use.user->op == node.op && &use.user->graph() == &node.graph() &&
           are_twins(node, *use.user);
  });
  if (found == uses.end()) return false;
  Node* later = node.next();
  while (later != nullptr && later != found->user) later = later->next();
  if (later == nullptr) return false;
  const auto pair = runs_plainly(node, "forward") ? std::array{&node, later} : std::array{later, &node};

  Values operands{node.input(0)};
  for (size_t i = 1; i < node.inputs().size(); ++i)
    operands.push_back(node.input(i) != nullptr ? r.concat({pair[0]->input(i), pair[1]->input(i)}, 0) : nullptr);
  Attributes attributes = node.attributes;
  attributes.set({"direction", std::string("bidirectional")});
  const auto twice = [](auto list) {
    const auto copy = list;
    list.insert(list.end(), copy.begin(), copy.end());
    return list;
  };
  if (attributes.has("activations")) attributes.set({"activations", twice(attributes.strings("activations"))});
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (attributes.has(name)) attributes.set({name, twice(attributes.reals(name))});
  }
  std::array<Values, 2> results;
  for (Value* both : r.op_n(node.op, operands, node.output_count(), attributes)) {
    const Values halves = r.split_evenly(both, both->index() == 0 ? 1 : 0, 2);
    for (const size_t i : {0, 1}) results[i].push_back(halves[i]);
  }
  return r.replace(*pair[0], results[0]) && r.replace(*pair[1], results[1]);
}

}  // namespace

Rewrites recurrent_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"recurrent", "Loop", fuse_loop},
      {"recurrent", "LSTM GRU RNN", run_backwards},
      {"recurrent", "LSTM GRU RNN", join_directions},
  });
  return kRewrites;
}

}  // namespace netgraft
