// Carries a Reshape over to new sizes. Each changed size is a factor at some position among the operand's elements, and
// the axis of the result that held that position takes the new size.
#include <algorithm>
#include <ranges>

#include "platform/error.hpp"
#include "surgery/shape_repair/size_repair.hpp"

namespace netgraft::shape_repair {
namespace {

/// A changed factor of a shape, with the old product of all that come after it.
struct Located {
  Factor factor;
  Dim after;
};

/// The axes of `shape` that share some of a factor's positions.
Ints overlapped_axes(const Shape& shape, const Located& located) {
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

Dim new_size(const Factors& factors) {
  return std::ranges::fold_left(factors, Dim(1), [](Dim total, const Factor& factor) { return total * factor.now; });
}

class ReshapeRepair {
 public:
  ReshapeRepair(SizeRepair& repair, const NodeChange& change, Shape stated, bool is_from_source)
      : repair_(repair),
        change_(change),
        input_(change.node.input(0)),
        from_(*change.old_shape(0)),
        to_(*change.old_result()),
        stated_(std::move(stated)),
        zero_copies_(!change.node.attributes.flag("allowzero")),
        is_binding_(is_from_source && !follows_by_itself()) {}

  MergedAxes run() {
    for (const Located& located : changed_factors()) locate(located);
    MergedAxes groups;
    for (const auto& [axis, held] : holders_) {
      const bool is_entangled = std::ranges::contains(entangled_, axis);
      if (is_entangled && is_free(axis)) continue;
      const auto factors = is_entangled ? std::nullopt : all_factors(axis, held);
      require(factors || !is_binding_, "it reshapes {} to {}, which can't be carried over to the new sizes",
              to_string(from_), to_string(to_));
      if (factors) groups[axis] = *factors;
    }
    if (is_binding_) replace_baked_entries(groups);
    return groups;
  }

 private:
  bool is_baked(int64_t axis) const { return change_.is_baked(1, axis); }

  /// Whether the model works its target out from the sizes that it finds, and that fits.
  bool follows_by_itself() const {
    const Ints axes = axis_range(0, std::ssize(stated_));
    return !std::ranges::all_of(axes, [&](int64_t axis) { return is_baked(axis); }) &&
           product(stated_) == product(input_->shape());
  }

  /// Whether the entry names a size that adapts by itself.
  bool follows(int64_t axis) const {
    if (change_.node.is("Flatten")) return true;
    if (stated_[axis] == 0 && zero_copies_) return axis < input_->rank() && change_.changed_from(0, axis);
    return !is_baked(axis);
  }
  bool is_free(int64_t axis) const { return follows(axis) || stated_[axis] == -1; }

  std::vector<Located> changed_factors() const {
    std::vector<Located> found;
    Dim after = 1;
    for (int64_t axis = input_->rank() - 1; axis >= 0; --axis) {
      const Factors factors = repair_.factors_of(input_, from_, axis);
      for (const Factor& factor : factors | std::views::reverse) {
        if (factor.old != factor.now && factor.old.is_constant()) found.emplace_back(factor, after);
        after = after * factor.old;
      }
    }
    return found;
  }

  void doubt(std::string_view why) {
    if (!is_binding_) return;
    repair_.doubt(change_.node,
                  {.reason = fmt::format("it reshapes {} to {}, and {}", to_string(from_), to_string(to_), why)});
  }

  /// A size of 1 can lie in several axes.
  void narrow_down(Ints& axes) {
    const auto keep = [&](const auto& is_better) {
      if (std::ranges::any_of(axes, is_better)) std::erase_if(axes, std::not_fn(is_better));
    };
    keep([&](int64_t axis) { return follows(axis); });
    keep([&](int64_t axis) { return to_[axis] == 1 && is_free(axis); });
    const auto is_baked_one = [&](int64_t axis) { return to_[axis] == 1 && !is_free(axis); };
    if (axes.size() > 1 && std::ranges::any_of(axes, is_baked_one) &&
        std::ranges::any_of(axes, [&](int64_t axis) { return is_free(axis); }))
      doubt("a 1 in that may or may not be the old size");
    keep([&](int64_t axis) { return to_[axis] == 1; });
    keep([&](int64_t axis) { return is_free(axis); });
  }

  void locate(const Located& located) {
    const auto [old, now] = located.factor;
    Ints axes;
    for (const Place& place : places_of(Shape(to_.rbegin(), to_.rend()), located.after, old))
      axes.push_back(std::ssize(to_) - 1 - place.axis);
    narrow_down(axes);
    if (axes.size() == 1) {
      holders_[axes[0]].push_back(located);
      return;
    }
    axes = overlapped_axes(to_, located);
    const bool can_adapt = old != 1 && std::ranges::any_of(axes, [&](int64_t axis) { return is_free(axis); });
    require(can_adapt || !is_binding_,
            "it reshapes {} to {}, and there is no telling which sizes should follow when {} becomes {}",
            to_string(from_), to_string(to_), old, now);
    for (const int64_t axis : axes) {
      const int64_t size = is_free(axis) ? 0 : to_[axis].constant().value_or(0);
      if (size > 1 && (repair_.may_derive_from(size, old.value()) || (repair_.is_specialised() && size > old.value())))
        doubt(fmt::format("its {} may be fixed or follow from the old size {}", size, old));
    }
    entangled_.insert(entangled_.end(), axes.begin(), axes.end());
  }

  /// The changed factors of an axis, with the unchanged ones between them.
  std::optional<Factors> all_factors(int64_t axis, const std::vector<Located>& held) const {
    Factors factors;
    Dim reached = product(std::span(to_).subspan(axis + 1));
    const auto fill_to = [&](Dim position) {
      const auto gap = exact_quotient(position, reached);
      if (gap && *gap != 1) factors.push_back({*gap, *gap});
      return gap.has_value();
    };
    for (const auto& [factor, after] : held) {
      if (!fill_to(after)) return std::nullopt;
      factors.push_back(factor);
      reached = after * factor.old;
    }
    if (!fill_to(product(std::span(to_).subspan(axis)))) return std::nullopt;
    return Factors(factors.rbegin(), factors.rend());
  }

  void replace_baked_entries(const MergedAxes& groups) {
    Node& node = change_.node;
    Builder b = builder_before(node, change_.opset);
    std::map<int64_t, Value*> entries;
    const bool had_open_entry = !std::ranges::all_of(stated_, &Dim::is_size);
    bool has_open_entry = had_open_entry;
    for (const auto& [axis, factors] : groups) {
      const Dim size = new_size(factors);
      const bool stays = zero_copies_ && axis < input_->rank() && input_->dim(axis) == size;
      if (!is_baked(axis) || stated_[axis] == -1 || stated_[axis] == size || (stated_[axis] == 0 && stays)) continue;
      if (size.is_constant()) {
        entries[axis] = b.ints({size.value()});
      } else if (stays) {
        entries[axis] = b.ints({0});
      } else if (!has_open_entry) {
        has_open_entry = true;
        entries[axis] = b.ints({-1});
      } else {
        entries[axis] = size_value(b, node, factors[0].now);
        for (const Factor& factor : factors | std::views::drop(1))
          entries[axis] = b.mul(entries[axis], size_value(b, node, factor.now));
      }
      // The -1 would take up the change just as well.
      if (had_open_entry && !repair_.is_specialised())
        doubt(fmt::format("its {} may be fixed or stand for an old size", to_[axis]));
    }
    repair_.repairs += entries.size();
    replace_entries(b, node, 1, entries);
  }

  SizeRepair& repair_;
  const NodeChange& change_;
  const Value* input_;
  const Shape& from_;
  const Shape& to_;
  Shape stated_;
  bool zero_copies_;
  /// Whether the target has to be made to fit. Otherwise only its factors are of interest.
  bool is_binding_;
  std::map<int64_t, std::vector<Located>> holders_;
  /// The axes that hold just a part of a changed factor.
  Ints entangled_;
};

/// Where the operand's sizes aren't known, only the numbers themselves tell.
void check_target_alone(SizeRepair& repair, const NodeChange& change, const Shape& stated) {
  const bool has_rank = change.old_shape(0) != nullptr;
  for (int64_t axis = 0; axis < std::ssize(stated); ++axis) {
    if (!change.is_baked(1, axis) || stated[axis].value() < 2) continue;
    if (repair.changed_sizes().contains(stated[axis].value()) || (!has_rank && repair.is_specialised())) {
      repair.doubt(change.node, {.reason = fmt::format("the shape of its input isn't known, so there is no telling "
                                                       "whether the {} in its own still fits",
                                                       stated[axis])});
    }
  }
}

}  // namespace

MergedAxes repair_reshape(SizeRepair& repair, const NodeChange& change) {
  const Node& node = change.node;
  const Shape* from = change.old_shape(0);
  const Shape* to = change.old_result();
  const bool is_from_source = node.is("Reshape") && repair.stems_from(node, {"reshape", "view", "unflatten"});
  const auto stated = node.is("Flatten") ? Shape{-1, -1} : elements_of(node.input(1));
  if (!stated) return {};
  const bool is_known = from != nullptr && to != nullptr && stated->size() == to->size();
  if (is_from_source && (!is_known || !std::ranges::all_of(*from, &Dim::is_named)))
    check_target_alone(repair, change, *stated);
  if (!is_known) return {};
  return ReshapeRepair(repair, change, *stated, is_from_source).run();
}

}  // namespace netgraft::shape_repair
