// Changes the batch size. The batch is followed through the old shapes as one factor of one axis of each value, which
// proves that no node mixes samples. Whatever the model computes from shapes is frozen at its old value, so that it is
// a constant like the others, and constants are repaired where they meet the batch.
#include <algorithm>
#include <functional>
#include <ranges>
#include <unordered_set>

#include "analysis/iteration.hpp"
#include "analysis/traits.hpp"
#include "platform/error.hpp"
#include "surgery/shape_repair/common.hpp"
#include "surgery/shape_repair/own_rows.hpp"

namespace netgraft::shape_repair {
namespace {

/// A batch of 1 can lie in several places of a shape. Equal situations, as in a stack of layers, are settled alike.
using Choices = std::map<std::string, size_t>;

/// One attempt. It changes nothing until apply().
class BatchProof {
 public:
  BatchProof(Model& model, const std::vector<AxisChange>& changes, Choices choices)
      : graph_(*model.graph),
        opset_(model.opset()),
        changes_(changes),
        old_size_(changes[0].input->dim(changes[0].axis).value()),
        choices_(std::move(choices)) {
    for (const AxisChange& change : changes) places_[change.input] = {change.axis};
    try {
      visit(graph_);
      check_outputs();
    } catch (const Error& error) {
      obstacle = error.what();
    }
  }

  void apply() {
    for (const AxisChange& change : changes_) (*change.input->type.shape)[change.axis] = change.size;
    new_size_ = Builder(graph_, opset_, graph_.first()).sizes_of(changes_[0].input, {changes_[0].axis});
    for (const auto& [user, edit] : edits_) {
      Builder b = builder_before(*user, opset_);
      in_context([&] { return user->describe(); }, [&] { edit(b); });
    }
  }

  std::optional<std::string> obstacle;
  size_t progress = 0;
  /// The situations that had alternatives, with their number, in the order last met.
  std::vector<std::pair<std::string, size_t>> forks;

 private:
  const Place* place_of(const Value* value) const {
    const auto found = places_.find(value);
    return found == places_.end() ? nullptr : &found->second;
  }

  void set_place(const Value* value, const Place& place) {
    if (!value->is_used()) return;
    if (!value->has_rank() || place.axis >= value->rank()) fail("the shape of its result isn't known");
    places_[value] = place;
  }

  size_t choose(const std::string& situation, size_t count) {
    if (count > 1) {
      std::erase(forks, std::pair(situation, count));
      forks.emplace_back(situation, count);
    }
    return std::min(choices_[situation], count - 1);
  }

  void edit(Node& user, std::function<void(Builder&)> change) { edits_.emplace_back(&user, std::move(change)); }

  /// The new size of an axis that holds the batch, from its old one.
  Value* rescaled(Builder& b, Value* old) const {
    Value* rest = old_size_ == 1 ? old : b.div(old, b.ints({old_size_}));
    return constant_scalar(rest) == 1 ? new_size_ : b.mul(rest, new_size_);
  }

  /// Makes an operand hold the batch at `place` of an axis of old size `size`, by repeating it if it doesn't yet.
  void pair(Use use, const Place& place, Dim size, bool broadcasts) {
    const Value* operand = use.user->input(use.index);
    if (!operand->has_rank() || place.axis >= operand->rank()) fail("the shape of an operand isn't known");
    const Dim own = operand->dim(place.axis);
    if (const Place* held = place_of(operand)) {
      if (*held != place) fail("its operands hold the samples in different ways, so it would mix them");
      if (own == 1 && size != 1) fail("it broadcasts along the batch axis, so it would mix samples");
      return;
    }
    if (old_size_ == 1 && noise_.contains(operand))
      fail("its operand is random, and there is no telling how to draw it for each sample");
    if (broadcasts && own == 1) return;
    const auto inner = exact_quotient(own, place.outer * old_size_);
    if (!inner || !own.is_constant()) fail("the size of an operand isn't known");
    if (own.differs_from(size)) fail("an operand's size differs along the batch axis");
    if (!is_uniform(*operand, place, old_size_, opset_)) {
      fail("its operand '{}' is made for {} samples, and isn't known to be the same for each", operand->name,
           old_size_);
    }
    edit(*use.user, [=, this](Builder& b) {
      Value* value = use.user->input(use.index);
      if (own == old_size_) {
        value = stretched(b, value, place.axis, broadcasts ? b.ints({1}) : new_size_);
      } else {
        const Ints split = {place.outer.value(), old_size_, inner->value()};
        Value* positions = b.constant(Tensor::list(axis_range(0, own.value())).reshaped(split));
        value = b.gather(value, b.reshape(stretched(b, positions, 1, new_size_), Ints{-1}), place.axis);
      }
      use.user->set_input(use.index, value);
    });
  }

  void visit(Graph& graph) {
    for (Node* node : graph.nodes()) {
      ++progress;
      if (!node->is_used()) continue;
      Values read = node->inputs();
      std::ranges::copy(node->captures(), std::back_inserter(read));
      if (std::ranges::any_of(read, [&](const Value* value) { return from_shapes_.contains(value); })) {
        for (const Value* output : node->outputs()) from_shapes_.insert(output);
      }
      if (std::ranges::any_of(read, [&](const Value* value) { return place_of(value) != nullptr; })) {
        in_context([&] { return node->describe(); }, [&] { visit(*node); });
        continue;
      }
      if (draws_noise(*node)) draw_for_each_sample(*node);
      const bool is_random = draws_noise(*node) || node->is("Multinomial");
      if (is_random || std::ranges::any_of(read, [&](const Value* value) { return noise_.contains(value); })) {
        for (const Value* output : node->outputs()) noise_.insert(output);
      }
    }
  }

  /// Noise that was drawn for the old batch holds the batch too, on any axis of that size.
  void draw_for_each_sample(Node& node) {
    const Value& noise = *node.output();
    guess_place(node, noise);
    const Place* place = place_of(&noise);
    if (place == nullptr) return;
    if (node.input(0) != nullptr) {
      in_context([&] { return node.describe(); }, [&] { pair({&node, 0}, *place, old_size_, false); });
      return;
    }
    edit(node, [this, &node, axis = place->axis](Builder& b) {
      Value* blank = b.constant(Tensor::scalar(node.output()->dtype(), 0));
      Value* shape = b.ints(node.attributes.ints("shape"));
      node.attributes.erase("shape");
      node.op += "Like";
      node.set_input(0, shape);
      replace_entries(b, node, 0, {{axis, new_size_}});
      node.set_input(0, b.fill(node.input(0), blank));
    });
  }

  /// A batch of 1 that was squeezed away shares an axis, and may get one of its own again.
  bool may_restore_batch(const Node& unsqueeze) const {
    const Place* held = place_of(unsqueeze.input(0));
    return old_size_ == 1 && held != nullptr && unsqueeze.input(0)->dim(held->axis) != 1 &&
           unsqueeze.output()->type.fixed_shape();
  }

  void visit(Node& node) {
    if (node.is("Shape") || node.is("Size")) return freeze(node);
    if (node.is("If")) return visit_branches(node);
    if (iterates(node, opset_)) return visit_iteration(node);
    if (is_reshaping(node) && (!node.is("Unsqueeze") || may_restore_batch(node))) return visit_reshape(node);
    if (node.is("CastLike") && place_of(node.input(0)) == nullptr) return;
    const auto map = axis_map(node, opset_);
    if (!map) fail("there is no telling whether it keeps the samples of a batch apart");

    std::optional<Place> result;
    for (size_t i = 0; i < (node.is("CastLike") ? 1 : node.inputs().size()); ++i) {
      const Place* held = place_of(node.input(i));
      if (held == nullptr) continue;
      const int64_t axis = map->target(i, held->axis);
      if (axis == kNoAxis)
        fail("it works along axis {} of its operand {}, which holds the batch, so it would mix samples", held->axis, i);
      if (result && *result != Place{axis, held->outer})
        fail("its operands hold the samples in different ways, so it would mix them");
      result = {axis, held->outer};
    }
    Dim size = 1;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const int64_t axis = map->source(i, result->axis);
      if (node.input(i) != nullptr && axis != kNoAxis && size == 1) size = node.input(i)->dim(axis);
    }
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const int64_t axis = map->source(i, result->axis);
      if (node.input(i) != nullptr && axis != kNoAxis) pair({&node, i}, {axis, result->outer}, size, map->broadcasts);
    }
    repair_parameters(node, *result, size);
    const bool recurrent = node.is("LSTM") || node.is("GRU") || node.is("RNN");
    for (const Value* output : node.outputs()) {
      set_place(output, {result->axis - (recurrent && output->index() > 0 && result->axis > 0 ? 1 : 0), result->outer});
    }
  }

  void repair_parameters(Node& node, Place& result, Dim size) {
    const int64_t axis = result.axis;
    if (node.is("Tile")) {
      const auto repeats = elements_of(node.input(1));
      if (!repeats || !repeats->at(axis).is_constant()) fail("its repeats aren't known");
      result.outer = result.outer * repeats->at(axis);
    } else if (node.is("Expand")) {
      const auto target = elements_of(node.input(1));
      if (!target) fail("its shape isn't known");
      const int64_t entry = axis - (node.output()->rank() - std::ssize(*target));
      if (entry < 0 || (*target)[entry] == 1) return;
      if (size == 1 || (!size.is_constant() && size != (*target)[entry])) fail("it broadcasts along the batch axis");
      edit(node, [&node, entry](Builder& b) { replace_entries(b, node, 1, {{entry, b.ints({1})}}); });
    } else if (node.is("Slice")) {
      const auto ranges = *slice_ranges(node);
      const auto range = std::ranges::find(ranges, axis, &SliceRange::axis);
      if (range == ranges.end()) return;
      edit(node, [&node, index = range - ranges.begin()](Builder& b) { open_slice(b, node, index, true); });
    } else if (node.is("Resize") && node.input(3) != nullptr) {
      const int64_t rank = node.input(0)->rank();
      const Ints listed = normalize_axes(node.attributes.ints("axes", axis_range(0, rank)), rank);
      if (!std::ranges::contains(listed, axis)) return;
      edit(node, [this, &node, entry = std::ranges::find(listed, axis) - listed.begin()](Builder& b) {
        replace_entries(b, node, 3, {{entry, rescaled(b, b.slice(node.input(3), 0, entry, entry + 1))}});
      });
    }
  }

  void freeze(Node& node) {
    Value* output = node.output();
    from_shapes_.insert(output);
    const auto [first, last] =
        node.is("Shape") ? shape_span(node) : std::pair<int64_t, int64_t>(0, node.input(0)->rank());
    const int64_t axis = place_of(node.input(0))->axis;
    if (axis < first || axis >= last) return;
    edit(node, [this, &node, output, entry = axis - first, size = node.input(0)->dim(axis)](Builder& b) {
      std::vector<Use> uses(output->uses().begin(), output->uses().end());
      std::erase_if(uses, [&](const Use& use) { return use.user->is_return() && &use.user->graph() == &graph_; });
      b = Builder(node.graph(), opset_, node.next());
      Value* frozen = nullptr;
      if (const auto content = output->known_content()) {
        frozen = b.constant(*content);
      } else if (node.is("Size")) {
        frozen = b.mul(b.div(output, b.squeeze(new_size_, {0})), b.integer(old_size_));
      } else {
        Node& copy = *b.begin("Identity", {output}, 1);
        b = builder_before(copy, opset_);
        Value* old = size.is_constant()
                         ? b.ints({size.value()})
                         : b.mul(b.div(b.slice(output, 0, entry, entry + 1), new_size_), b.ints({old_size_}));
        replace_entries(b, copy, 0, {{entry, old}});
        frozen = copy.input(0);
      }
      if (!frozen->constant) frozen->elements = output->elements;
      for (const Use& use : uses) use.user->set_input(use.index, frozen);
    });
  }

  void visit_reshape(Node& node) {
    const Place* held = place_of(node.input(0));
    if (held == nullptr || place_of(node.input(1)) != nullptr || !node.output()->has_rank()) {
      fail("the shape of its result isn't known");
    }
    const Shape& from = node.input(0)->shape();
    const Shape& to = node.output()->shape();
    std::vector<Place> places = places_of(to, product(std::span(from).first(held->axis)) * held->outer, old_size_);
    if (places.empty()) {
      fail("reshaping {} to {} leaves no one axis to hold the batch", to_string(from), to_string(to));
    }
    const Shape stated = node.is("Reshape") ? elements_of(node.input(1)).value_or(to) : to;
    // An axis of its own, then the one that the model left open, then any but the features at the end.
    std::ranges::stable_sort(places, {}, [&](const Place& place) {
      const bool alone = to[place.axis] == old_size_;
      return std::tuple(!alone, alone && place.axis != held->axis, stated[place.axis] != -1,
                        place.axis + 1 == std::ssize(to), place.outer != 1);
    });
    const Place place =
        places[choose(fmt::format("{} {} {}", to_string(from), held->axis, to_string(to)), places.size())];
    set_place(node.output(), place);
    if (node.is("Flatten") && (place.axis == 0) == (held->axis < normalize_flatten_axis(node))) return;
    const auto squeezed = node.is("Squeeze") ? unit_axes(node) : std::nullopt;
    if (squeezed && !std::ranges::contains(*squeezed, held->axis) &&
        place.axis == held->axis - std::ranges::count_if(*squeezed, [&](int64_t axis) { return axis < held->axis; })) {
      // Without a list of axes it would also squeeze a batch that is 1 at run time.
      edit(node, [&node, squeezed](Builder& b) { replace(node, b.squeeze(node.input(0), *squeezed)); });
      return;
    }
    const bool is_known =
        node.is("Reshape") ? stated[place.axis] == -1 || stated[place.axis].is_size() : to_ints(to).has_value();
    if (!is_known) fail("the shape of its result isn't known");
    edit(node, [this, &node, from, to, stated, held = *held, place](Builder& b) {
      if (!node.is("Reshape")) {
        node.op = "Reshape";
        node.attributes = {};
        node.set_inputs({node.input(0), b.ints(*to_ints(to))});
      }
      const bool zero_copies = !node.attributes.flag("allowzero");
      const bool stays = zero_copies && place.axis == held.axis && from[held.axis] == to[place.axis];
      const Dim entry = stated[place.axis];
      std::map<int64_t, Value*> entries;
      if (zero_copies && held.axis != place.axis && held.axis < std::ssize(to) && stated[held.axis] == 0) {
        entries[held.axis] = b.ints({to[held.axis].value()});
      }
      const bool has_open_entry = !std::ranges::all_of(stated, &Dim::is_size);
      if (entry == -1 || (entry == 0 && stays)) {
      } else if (new_size_->constant || (has_open_entry && !stays)) {
        const bool fixed = entry == 0 || to[place.axis].is_constant();
        entries[place.axis] = rescaled(
            b, fixed ? b.ints({to[place.axis].value()}) : b.slice(node.input(1), 0, place.axis, place.axis + 1));
      } else {
        entries[place.axis] = b.ints({stays ? 0 : -1});
      }
      replace_entries(b, node, 1, entries);
    });
  }

  static int64_t normalize_flatten_axis(const Node& node) {
    const int64_t axis = node.attributes.integer("axis", 1);
    return axis < 0 ? axis + node.input(0)->rank() : axis;
  }

  static void replace(Node& node, Value* value) {
    if (value->name.empty()) value->name = node.output()->name;
    node.output()->replace_uses_with(value);
  }

  /// Makes what a region returns hold the batch like `like` does.
  void pair_result(const Graph& region, size_t index, const Place& place, const Value& like) {
    for (const Use& use : region.outputs()[index]->uses()) {
      if (use.user->is_return() && &use.user->graph() == &region && use.index == index) {
        return pair(use, place, like.dim(place.axis), false);
      }
    }
  }

  void visit_branches(Node& node) {
    if (place_of(node.input(0)) != nullptr) fail("its condition may differ from sample to sample");
    std::vector<Graph*> branches = {&node.region("then_branch"), &node.region("else_branch")};
    if (const auto condition = constant_scalar(node.input(0))) branches = {branches[*condition != 0 ? 0 : 1]};
    for (Graph* branch : branches) visit(*branch);
    for (size_t i = 0; i < node.output_count(); ++i) {
      const auto holder = std::ranges::find_if(
          branches, [&](const Graph* branch) { return place_of(branch->outputs()[i]) != nullptr; });
      if (holder == branches.end()) continue;
      const Value& like = *(*holder)->outputs()[i];
      const Place place = *place_of(&like);
      for (const Graph* branch : branches) pair_result(*branch, i, place, like);
      set_place(node.output(i), place);
    }
  }

  /// For a value that doesn't come from the inputs and may yet hold the batch, such as the initial state of a loop.
  void guess_place(const Node& node, const Value& state) {
    if (!state.has_rank() || !state.type.is_tensor()) return;
    Ints axes;
    for (int64_t axis = 0; axis < state.rank(); ++axis) {
      if (state.dim(axis) == old_size_) axes.push_back(axis);
    }
    const size_t choice = choose(fmt::format("{} {}", fmt::ptr(&node), state.type.to_string()), axes.size() + 1);
    if (choice < axes.size()) places_[&state] = {axes[choice]};
  }

  void visit_iteration(Node& node) {
    const Iteration iteration(node);
    Graph& body = iteration.body;
    for (size_t i = 0; i < body.inputs().size(); ++i) {
      const Place* held = place_of(node.input(i));
      const Value& argument = *body.inputs()[i];
      if (i < iteration.first_input) {
        if (held != nullptr) fail("how long it runs may differ from sample to sample");
      } else if (!iteration.is_scanned(i)) {
        if (held == nullptr) guess_place(node, argument);
        if (held != nullptr) places_[&argument] = *held;
        if (const Place* place = place_of(&argument)) pair({&node, i}, *place, argument.dim(place->axis), false);
      } else if (held != nullptr) {
        const int64_t scanned = normalize_axis(iteration.input_axis(i), node.input(i)->rank());
        if (scanned == held->axis) fail("it steps along the batch axis, so it would mix samples");
        set_place(&argument, {held->axis - (held->axis > scanned ? 1 : 0), held->outer});
      }
    }
    visit(body);
    if (iteration.is_loop && place_of(body.outputs()[0]) != nullptr)
      fail("how long it runs may differ from sample to sample");
    for (size_t i = 0; i < node.output_count(); ++i) {
      const size_t index = iteration.first_output + i;
      const Place* held = place_of(body.outputs()[index]);
      if (i >= iteration.carried) {
        if (held == nullptr) continue;
        const int64_t stacked = normalize_axis(iteration.output_axis(i), body.outputs()[index]->rank() + 1);
        set_place(node.output(i), {held->axis + (held->axis >= stacked ? 1 : 0), held->outer});
      } else if (const Place* state = place_of(body.inputs()[iteration.first_input + i])) {
        pair_result(body, index, *state, *body.inputs()[iteration.first_input + i]);
        set_place(node.output(i), *state);
      } else if (held != nullptr) {
        fail("its state comes to hold the batch in a way that can't be followed");
      }
    }
  }

  void check_outputs() {
    for (size_t i = 0; i < graph_.outputs().size(); ++i, ++progress) {
      const Value& output = *graph_.outputs()[i];
      const Place* place = place_of(&output);
      if (place == nullptr) {
        const bool follows_batch = from_shapes_.contains(&output) && output.produced_by("Shape") == nullptr &&
                                   output.has_rank() && output.rank() > 0 && output.dim(0) == old_size_;
        if (follows_batch)
          in_context([&] { return output.producer()->describe(); }, [&] { pair_result(graph_, i, {0}, output); });
      } else if (place->outer != 1 || (place->axis != 0 && output.dim(place->axis) != old_size_)) {
        fail("{}: the output '{}' would hold the samples interleaved", output.producer()->describe(),
             graph_.output_info(i).name);
      }
    }
  }

  Graph& graph_;
  int opset_;
  const std::vector<AxisChange>& changes_;
  int64_t old_size_;
  Value* new_size_ = nullptr;
  Choices choices_;
  std::unordered_map<const Value*, Place> places_;
  std::unordered_set<const Value*> from_shapes_;
  std::unordered_set<const Value*> noise_;
  std::vector<std::pair<Node*, std::function<void(Builder&)>>> edits_;
};

/// The one change among the latest choices that gets furthest, if any gets further than `stuck` did.
std::optional<Choices> better_choices(Model& model, const std::vector<AxisChange>& changes, const Choices& choices,
                                      const BatchProof& stuck) {
  constexpr size_t kMostRevisited = 8;
  std::optional<Choices> best;
  size_t furthest = stuck.progress;
  for (const auto& [situation, count] : stuck.forks | std::views::reverse | std::views::take(kMostRevisited)) {
    for (size_t choice = 0; choice < count; ++choice) {
      Choices other = choices;
      if (other[situation] == choice) continue;
      other[situation] = choice;
      const BatchProof attempt(model, changes, other);
      if (!attempt.obstacle) return other;
      if (attempt.progress <= furthest) continue;
      furthest = attempt.progress;
      best = std::move(other);
    }
  }
  return best;
}

}  // namespace

void change_batch(Model& model, const std::vector<AxisChange>& changes) {
  gather_from_own_rows(model);
  for (Choices choices;;) {
    BatchProof proof(model, changes, choices);
    if (!proof.obstacle) return proof.apply();
    if (auto better = better_choices(model, changes, choices, proof)) {
      choices = std::move(*better);
      continue;
    }
    throw Error(*proof.obstacle);
  }
}

}  // namespace netgraft::shape_repair
