// Changes sizes other than the batch. Each node is inferred anew and compared with what it was, and a constant that
// restates an old size is given the new one. An axis into which a Reshape merges changed sizes gets a symbol of its
// own, by which a later Reshape can take it apart again.
#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "analysis/infer.hpp"
#include "analysis/iteration.hpp"
#include "analysis/traits.hpp"
#include "onnx/schema.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "surgery/shape_repair/common.hpp"

namespace netgraft::shape_repair {
namespace {

struct Factor {
  Dim old;
  Dim now;
  bool operator==(const Factor&) const = default;
};
using Factors = std::vector<Factor>;

/// A changed factor of a shape, with the old product of all that come after it.
struct Located {
  Factor factor;
  Dim after;
};

class SizeRepair {
 public:
  SizeRepair(Model& model, const std::vector<AxisChange>& changes) : opset_(model.opset()) {
    for (const Graph* graph : model.graph->all_graphs()) {
      for (const Value* input : graph->inputs()) remember(*input);
      for (const Node* node : graph->nodes()) {
        for (const Value* output : node->outputs()) remember(*output);
      }
    }
    for (const AxisChange& change : changes) {
      (*change.input->type.shape)[change.axis] = change.size;
      mark(change.input);
    }
    visit(*model.graph);
  }

 private:
  struct Before {
    std::optional<Shape> shape;
    std::optional<Shape> elements;
  };

  void remember(const Value& value) { before_[&value] = {value.type.shape, elements_of(&value)}; }

  void mark(Value* value) {
    if (affected_.insert(value).second) history_.push_back(value);
  }

  /// Null unless the value has had the same known rank all along.
  const Shape* old_shape(const Value* value) const {
    if (value == nullptr || !value->has_rank()) return nullptr;
    const auto found = before_.find(value);
    if (found == before_.end()) return &value->shape();
    const auto& shape = found->second.shape;
    return shape && std::ssize(*shape) == value->rank() ? &*shape : nullptr;
  }

  /// The old size of an axis that was fixed and is different now.
  std::optional<int64_t> changed_from(const Value* value, int64_t axis) const {
    const Shape* old = old_shape(value);
    if (old == nullptr) return std::nullopt;
    const Dim size = (*old)[normalize_axis(axis, value->rank())];
    return size != value->dim(axis) ? size.constant() : std::nullopt;
  }

  /// Whether an entry of a list is the same number as before, and not computed from the new shapes.
  bool is_baked(const Value* list, int64_t index) const {
    const auto now = elements_of(list);
    if (!now || !(*now)[index].is_constant()) return false;
    const auto found = before_.find(list);
    return found == before_.end() || (found->second.elements && found->second.elements->size() == now->size() &&
                                      (*found->second.elements)[index] == (*now)[index]);
  }

  Factors factors_of(Dim old, Dim now) const {
    const auto merged = std::ranges::find(merges_, now, &std::pair<Dim, Factors>::first);
    return merged != merges_.end() ? merged->second : Factors{{old, now}};
  }

  Dim merged(const Factors& factors) {
    if (factors.size() == 1) return factors[0].now;
    const auto known = std::ranges::find(merges_, factors, &std::pair<Dim, Factors>::second);
    return known != merges_.end()
               ? known->first
               : merges_.emplace_back(Dim::named(fmt::format("merged:{}", merges_.size())), factors).first;
  }

  Dim plain(Dim size) const {
    Dim total = 1;
    for (const Factor& factor : factors_of(0, size)) total = total * factor.now;
    return total;
  }

  /// A size as a vector of one element, read from the latest value that has it.
  Value* size_value(Builder& b, Dim size) const {
    if (plain(size).is_constant()) return b.ints({plain(size).value()});
    for (Value* value : history_ | std::views::reverse) {
      if (!value->has_rank() || !value->type.is_tensor() || !value->graph().encloses(b.graph())) continue;
      const auto found = std::ranges::find(value->shape(), size);
      if (found != value->shape().end()) return b.sizes_of(value, {found - value->shape().begin()});
    }
    const Factors factors = factors_of(0, size);
    require(factors.size() > 1, "a new size of {} can't be computed here", size);
    Value* total = size_value(b, factors[0].now);
    for (const Factor& factor : factors | std::views::drop(1)) total = b.mul(total, size_value(b, factor.now));
    return total;
  }

  /// The latest value whose old sizes along `axes` were those of `shape`, and aren't any more.
  const Value* namesake(const Node& node, const Shape& shape, const Ints& axes) const {
    for (const Value* value : history_ | std::views::reverse) {
      const Shape* old = old_shape(value);
      if (old == nullptr || old->size() != shape.size() || !value->graph().encloses(node.graph())) continue;
      if (permuted(*old, axes) == permuted(shape, axes) && permuted(value->shape(), axes) != permuted(shape, axes))
        return value;
    }
    return nullptr;
  }

  void visit(Graph& graph) {
    for (Node* node : graph.nodes()) {
      Values read = node->inputs();
      std::ranges::copy(node->captures(), std::back_inserter(read));
      if (!node->is_used() || std::ranges::none_of(read, [&](const Value* value) { return affected_.contains(value); }))
        continue;
      in_context([&] { return node->describe(); }, [&] { visit(*node); });
      for (Value* output : node->outputs()) mark(output);
    }
  }

  void visit(Node& node) {
    Builder b = builder_before(node, opset_);
    std::map<int64_t, Dim> merged_axes;
    if (node.is("Reshape") || node.is("Flatten")) merged_axes = repair_reshape(b, node);
    if (node.is("Expand")) repair_expand(b, node);
    if (node.is("Resize") && node.input(3) != nullptr) repair_resize(b, node);
    if (node.is("Slice")) repair_slice(b, node);
    if (node.is("Squeeze")) repair_squeeze(b, node);
    if (node.is("LSTM") || node.is("GRU") || node.is("RNN")) repair_lengths(node);
    check_fixed_sizes(node);
    repair_partners(b, node);
    visit_regions(node);

    for (Value* output : node.outputs()) {
      output->elements.reset();
      const bool inferable = node.is_standard() && is_standard_operator(node.op);
      if (output->has_rank())
        output->type.shape = inferable ? std::nullopt : std::optional(unknown_shape(output->rank()));
    }
    infer_node(node, opset_);
    for (const auto& [axis, size] : merged_axes) {
      if (node.output()->has_rank()) (*node.output()->type.shape)[axis] = size;
    }
  }

  void visit_regions(Node& node) {
    if (node.regions().empty()) return;
    if (const auto condition = node.is("If") ? constant_scalar(node.input(0)) : std::nullopt) {
      return visit(node.region(*condition != 0 ? "then_branch" : "else_branch"));
    }
    if (iterates(node, opset_)) pass_arguments(node);
    for (const Region& region : node.regions()) visit(*region.graph);
  }

  void pass_arguments(const Node& node) {
    const Iteration iteration(node);
    for (size_t i = iteration.first_input; i < node.inputs().size(); ++i) {
      const Value* given = node.input(i);
      Value* argument = iteration.body.inputs()[i];
      if (!affected_.contains(given)) continue;
      mark(argument);
      if (old_shape(given) == nullptr || !argument->has_rank()) continue;
      Ints axes = axis_range(0, given->rank());
      if (iteration.is_scanned(i)) axes.erase(axes.begin() + normalize_axis(iteration.input_axis(i), given->rank()));
      for (auto [size, axis] : std::views::zip(*argument->type.shape, axes)) {
        if (size == (*old_shape(given))[axis]) size = given->dim(axis);
      }
    }
  }

  std::vector<Located> changed_factors(const Value* value) const {
    std::vector<Located> found;
    Dim after = 1;
    for (int64_t axis = value->rank() - 1; axis >= 0; --axis) {
      const Factors factors = factors_of((*old_shape(value))[axis], value->dim(axis));
      for (const Factor& factor : factors | std::views::reverse) {
        if (factor.old != factor.now && factor.old.is_constant()) found.emplace_back(factor, after);
        after = after * factor.old;
      }
    }
    return found;
  }

  /// The axes of `shape` that share some of a factor's positions.
  static Ints overlapped_axes(const Shape& shape, const Located& located) {
    Ints axes;
    Dim after = 1;
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
      const Dim through = after * shape[axis];
      if (!exact_quotient(located.after, through) && !exact_quotient(after, located.after * located.factor.old))
        axes.push_back(axis);
      after = through;
    }
    return axes;
  }

  /// For each axis of `to` that holds changed factors whole, all of its factors. `is_free` says which axes would adapt
  /// by themselves.
  std::map<int64_t, Factors> regroup(const Value* input, const Shape& to, const auto& is_free) const {
    const Shape backwards(to.rbegin(), to.rend());
    std::map<int64_t, std::vector<Located>> holders;
    Ints entangled;
    for (const Located& located : changed_factors(input)) {
      Ints axes;
      for (const Place& place : places_of(backwards, located.after, located.factor.old))
        axes.push_back(std::ssize(to) - 1 - place.axis);
      if (axes.size() > 1 && std::ranges::any_of(axes, is_free)) std::erase_if(axes, std::not_fn(is_free));
      if (axes.size() > 1) std::erase_if(axes, [&](int64_t axis) { return to[axis] != 1; });
      if (axes.size() == 1) {
        holders[axes[0]].push_back(located);
        continue;
      }
      axes = overlapped_axes(to, located);
      require(located.factor.old != 1 && std::ranges::any_of(axes, is_free),
              "it reshapes {} to {}, and there is no telling which sizes should follow when {} becomes {}",
              to_string(*old_shape(input)), to_string(to), located.factor.old, plain(located.factor.now));
      entangled.insert(entangled.end(), axes.begin(), axes.end());
    }
    std::map<int64_t, Factors> groups;
    for (const auto& [axis, held] : holders) {
      if (std::ranges::contains(entangled, axis) && is_free(axis)) continue;
      Factors factors;
      Dim reached = product(std::span(to).subspan(axis + 1));
      const auto fill_to = [&](Dim position) {
        const auto gap = exact_quotient(position, reached);
        require(gap && !std::ranges::contains(entangled, axis),
                "it reshapes {} to {}, which can't be carried over to the new sizes", to_string(*old_shape(input)),
                to_string(to));
        if (*gap != 1) factors.push_back({*gap, *gap});
      };
      for (const auto& [factor, after] : held) {
        fill_to(after);
        factors.push_back(factor);
        reached = after * factor.old;
      }
      fill_to(product(std::span(to).subspan(axis)));
      groups[axis].assign(factors.rbegin(), factors.rend());
    }
    return groups;
  }

  std::map<int64_t, Dim> repair_reshape(Builder& b, Node& node) {
    const Value* input = node.input(0);
    const auto stated = elements_of(node.input(1));
    const bool flattens = node.is("Flatten");
    const Shape* to = old_shape(node.output());
    if (old_shape(input) == nullptr || to == nullptr || (!flattens && (!stated || stated->size() != to->size()))) {
      require(flattens || !affected_.contains(input) || affected_.contains(node.input(1)),
              "the shape of its input isn't known, so there is no telling whether its own still fits");
      return {};
    }
    const bool zero_copies = !node.attributes.flag("allowzero");
    const auto is_free = [&](int64_t axis) {
      if (flattens) return true;
      if ((*stated)[axis] == 0 && zero_copies) return changed_from(input, axis).has_value();
      return (*stated)[axis] == -1 || !is_baked(node.input(1), axis);
    };
    if (flattens &&
        std::ranges::any_of(changed_factors(input), [](const Located& located) { return located.factor.old == 1; }))
      return {};
    std::map<int64_t, Dim> sizes;
    std::map<int64_t, Value*> entries;
    bool has_open_entry = flattens || !std::ranges::all_of(*stated, &Dim::is_size);
    for (const auto& [axis, factors] : regroup(input, *to, is_free)) {
      const Dim size = merged(factors);
      const bool stays = zero_copies && axis < input->rank() && input->dim(axis) == size;
      if (flattens || (*stated)[axis] == -1 || (*stated)[axis] == plain(size) || ((*stated)[axis] == 0 && stays)) {
        sizes[axis] = size;
      } else if (is_baked(node.input(1), axis)) {
        sizes[axis] = size;
        const bool fixed = plain(size).is_constant();
        entries[axis] = !fixed && stays                                  ? b.ints({0})
                        : !fixed && !std::exchange(has_open_entry, true) ? b.ints({-1})
                                                                         : size_value(b, size);
      }
    }
    replace_entries(b, node, 1, entries);
    return sizes;
  }

  void repair_expand(Builder& b, Node& node) {
    const Value* input = node.input(0);
    const auto stated = elements_of(node.input(1));
    const Shape* to = old_shape(node.output());
    if (!stated || to == nullptr || old_shape(input) == nullptr) return;
    const int64_t lead = std::ssize(*to) - std::ssize(*stated);
    std::map<int64_t, Value*> entries;
    Ints spread;
    for (int64_t i = 0; i < std::ssize(*stated); ++i) {
      if (!is_baked(node.input(1), i) || (*stated)[i] == 1) continue;
      const int64_t from_end = i - std::ssize(*stated);
      if (-from_end <= input->rank() && changed_from(input, from_end) == (*stated)[i].value()) {
        entries[i] = b.ints({1});
      } else if (-from_end > input->rank() || input->dim(from_end) == 1) {
        spread.push_back(lead + i);
      }
    }
    if (const Value* like = spread.empty() ? nullptr : namesake(node, *to, spread)) {
      for (const int64_t axis : spread) entries[axis - lead] = size_value(b, like->dim(axis));
    }
    replace_entries(b, node, 1, entries);
  }

  /// It resizes to the size of another tensor if there is one that had that size, and otherwise by a factor.
  void repair_resize(Builder& b, Node& node) {
    Value* input = node.input(0);
    const auto stated = elements_of(node.input(3));
    const Shape* from = old_shape(input);
    const Shape* to = old_shape(node.output());
    if (!stated || from == nullptr || to == nullptr ||
        node.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch")
      return;
    const Ints listed = normalize_axes(node.attributes.ints("axes", axis_range(0, input->rank())), input->rank());
    Ints resized;
    std::ranges::copy_if(listed, std::back_inserter(resized),
                         [&](int64_t axis) { return (*from)[axis] != (*to)[axis]; });
    const Value* like = resized.empty() ? nullptr : namesake(node, *to, resized);
    std::map<int64_t, Value*> entries;
    for (int64_t i = 0; i < std::ssize(*stated); ++i) {
      const int64_t axis = listed.at(i);
      const auto old = changed_from(input, axis);
      if (!is_baked(node.input(3), i)) continue;
      if (like != nullptr && std::ranges::contains(resized, axis)) {
        entries[i] = size_value(b, like->dim(axis));
      } else if (old) {
        entries[i] = scaled(b, node, axis, *old, (*stated)[i].value());
      }
    }
    replace_entries(b, node, 3, entries);
  }

  Value* scaled(Builder& b, const Node& node, int64_t axis, int64_t from, int64_t to) const {
    constexpr int64_t kSimplest = 4;
    const int64_t common = std::max<int64_t>(std::gcd(from, to), 1);
    const int64_t up = to / common;
    const int64_t down = from / common;
    const Dim now = plain(node.input(0)->dim(axis));
    require(std::min(up, down) <= kSimplest && (up > 1 || down <= 4 * kSimplest) &&
                (!now.is_constant() || exact_quotient(now * up, down)),
            "it resizes axis {} from {} to {}, and there is no telling what {} should become", axis, from, to, now);
    if (from != to)
      log::warning("{} resized axis {} from {} to {}, which is taken as a factor, not as a fixed size", node.describe(),
                   axis, from, to);
    Value* size = size_value(b, node.input(0)->dim(axis));
    if (up != 1) size = b.mul(size, b.ints({up}));
    return down != 1 ? b.div(size, b.ints({down})) : size;
  }

  void repair_slice(Builder& b, Node& node) {
    const auto ranges = slice_ranges(node);
    for (int64_t i = 0; ranges && i < std::ssize(*ranges); ++i) {
      const SliceRange& range = (*ranges)[i];
      const auto old = changed_from(node.input(0), range.axis);
      if (!old || (node.input(2) != nullptr && !is_baked(node.input(2), i))) continue;
      const bool fixed_start = range.start.is_constant() && (node.input(1) == nullptr || is_baked(node.input(1), i));
      const bool reached_end = range.step > 0 ? range.end == *old : fixed_start && range.start == *old - 1;
      if (!reached_end) continue;
      require(range.step > 0 && (!fixed_start || range.start.value() * 2 < *old),
              "it slices axis {} at {}, which may be meant from its start or from its end", range.axis, range.start);
      open_slice(b, node, i, false);
    }
  }

  /// Without a list of axes, it would squeeze whatever is 1 now.
  void repair_squeeze(Builder& b, Node& node) const {
    const Shape* old = old_shape(node.input(0));
    if (old == nullptr || !to_ints(*old) || node.input(1) != nullptr || node.attributes.has("axes")) return;
    Ints axes = axis_range(0, std::ssize(*old));
    std::erase_if(axes, [&](int64_t axis) { return (*old)[axis] != 1; });
    if (axes.empty()) {
      node.op = "Identity";
    } else if (opset_ >= 13) {
      node.set_input(1, b.ints(axes));
    } else {
      node.attributes.set({"axes", axes});
    }
  }

  void repair_lengths(Node& node) const {
    const auto old = changed_from(node.input(0), node.attributes.flag("layout") ? 1 : 0);
    const auto lengths = old && !affected_.contains(node.input(4)) ? constant_ints(node.input(4)) : std::nullopt;
    if (!lengths) return;
    require(*lengths == Ints(lengths->size(), *old), "its sequence lengths are constants");
    node.set_input(4, nullptr);
  }

  /// Refuses what holds an old size that can't be replaced. Inference would miss it, or at least when the new size is a
  /// name.
  void check_fixed_sizes(const Node& node) const {
    const auto require_fit = [&](const Value* value, int64_t axis, const Value* other, int64_t other_axis) {
      if (old_shape(value) == nullptr || old_shape(other) == nullptr || value->rank() == 0 || other->rank() == 0)
        return;
      const auto old = changed_from(value, axis);
      const Dim now = plain(value->dim(axis));
      require(!old || other->dim(other_axis) != *old || !now.is_named() || now == *old,
              "'{}' is made for a size of {}, which would become {}", other->name, *old, now);
    };
    const Value* x = node.input(0);
    if (node.is("MatMul") && node.input(1)->has_rank()) {
      const int64_t inner = node.input(1)->rank() > 1 ? -2 : -1;
      require_fit(x, -1, node.input(1), inner);
      require_fit(node.input(1), inner, x, -1);
    }
    if (node.is("Gemm"))
      require_fit(x, node.attributes.flag("transA") ? 0 : 1, node.input(1), node.attributes.flag("transB") ? 1 : 0);
    if (node.is("LayerNormalization") || node.is("RMSNormalization")) require_fit(x, -1, node.input(1), -1);
    if (node.is("Loop") && x != nullptr && !affected_.contains(x)) check_trip_count(node);
    if (old_shape(x) == nullptr || x->rank() == 0) return;
    const auto old = node.is("Gather") || node.is("Split") || node.is("GatherElements")
                         ? changed_from(x, node.attributes.integer("axis", 0))
                         : std::nullopt;
    const bool baked = !affected_.contains(node.input(1));
    if (old && baked && node.is("Split")) {
      require(node.input(1) == nullptr && !node.attributes.has("split"), "its parts are made for a size of {}", *old);
    } else if (old && baked) {
      const auto indices = constant_ints(node.input(1));
      require(!indices || !std::ranges::contains(*indices, *old - 1),
              "it picks index {}, which may or may not be meant as the last", *old - 1);
    }
    if (node.is("Squeeze")) {
      for (const int64_t axis : unit_axes(node).value_or(Ints()))
        require(!changed_from(x, axis) || !x->dim(axis).is_named(), "it squeezes axis {}, which is no longer 1", axis);
    }
    const bool states_result = node.is("ConvTranspose") ? node.attributes.has("output_shape")
                                                        : node.is("MaxUnpool") && node.input(2) != nullptr &&
                                                              !affected_.contains(node.input(2));
    for (int64_t axis = 2; states_result && axis < x->rank(); ++axis)
      require(!changed_from(x, axis), "its output shape is a constant");
  }

  void check_trip_count(const Node& loop) const {
    const auto count = constant_scalar(loop.input(0));
    Values read = loop.captures();
    read.insert(read.end(), loop.inputs().begin(), loop.inputs().end());
    for (const Value* value : read) {
      const auto picks = [&](const Use& use) { return use.user->is("Gather") || use.user->is("Slice"); };
      if (!count || old_shape(value) == nullptr || std::ranges::none_of(value->uses(), picks)) continue;
      for (int64_t axis = 0; axis < value->rank(); ++axis) {
        require(changed_from(value, axis) != static_cast<int64_t>(*count),
                "it runs {} times, which may or may not be meant as the size of '{}'", *count, value->name);
      }
    }
  }

  /// An operand that must match a changed one has to follow it, which it can if it is the same all along that axis.
  void repair_partners(Builder& b, Node& node) {
    const auto map =
        node.inputs().size() > 1 && !node.is("Resize") && !node.is("Slice") ? axis_map(node, opset_) : std::nullopt;
    for (size_t i = 0; map && i < std::min(map->operands.size(), node.inputs().size()); ++i) {
      const Value* leader = node.input(i);
      for (int64_t axis = 0; leader != nullptr && axis < leader->rank(); ++axis) {
        const auto old = changed_from(leader, axis);
        const Dim now = leader->dim(axis);
        if (!old || map->target(i, axis) == kNoAxis || plain(now) == *old || (map->broadcasts && *old == 1)) continue;
        for (size_t k = 0; k < node.inputs().size(); ++k) {
          const int64_t own = map->source(k, map->target(i, axis));
          Value* partner = node.input(k);
          if (partner == nullptr || own == kNoAxis || partner->dim(own) != *old || changed_from(partner, own)) continue;
          if (is_uniform(*partner, {own}, *old, opset_)) {
            node.set_input(k, stretched(b, partner, own, size_value(b, now)));
          } else {
            require(!now.is_named(), "'{}' is made for a size of {}, which would become {}", partner->name, *old,
                    plain(now));
          }
        }
      }
    }
  }

  int opset_;
  std::unordered_map<const Value*, Before> before_;
  /// The values that depend on a changed input, as a set and in order.
  std::unordered_set<const Value*> affected_;
  Values history_;
  std::vector<std::pair<Dim, Factors>> merges_;
};

}  // namespace

void change_sizes(Model& model, const std::vector<AxisChange>& changes) { const SizeRepair repair(model, changes); }

}  // namespace netgraft::shape_repair
