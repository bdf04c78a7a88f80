#include "builder/indexing.hpp"

#include <algorithm>
#include <set>

#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"
#include "builder/watcher.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

/// Whether ScatterND's indices provably name no place twice.
bool are_distinct(const Value* indices) {
  if (const Node* transpose = indices->produced_by("Transpose")) {
    return transpose->input(0)->produced_by("NonZero") != nullptr && permutation_of(*transpose) == Ints{1, 0};
  }
  const auto values = constant_ints(indices);
  if (!values || values->empty() || std::ranges::min(*values) < 0) return false;
  const int64_t depth = indices->dim(-1).value();
  std::set<Ints> seen;
  for (auto first = values->begin(); first != values->end(); first += depth) {
    if (!seen.emplace(first, first + depth).second) return false;
  }
  return true;
}

/// Beside a size that turns out to be 0, runtimes refuse a -1. It is stated where the other sizes decide it.
void state_open_size(Shape& target, Shape input) {
  const auto open = std::ranges::find(target, -1);
  if (open == target.end()) return;
  Dim stated = 1;
  bool may_be_empty = false;
  for (const Dim size : target) {
    if (size.is_constant() && size != 0) {
      if (size != -1) stated = stated * size;
      continue;
    }
    const auto same = std::ranges::find(input, size);
    if (same == input.end()) return;
    input.erase(same);
    may_be_empty = true;
  }
  const Dim rest = product(input);
  if (may_be_empty && rest.is_constant() && rest != 0 && floor_mod(rest, stated) == 0) *open = floor_div(rest, stated);
}

/// The default is left out, because old opsets lack the attribute.
Attributes reducing_by(std::string_view reduction) {
  return reduction == "none" ? Attributes() : Attributes{{"reduction", std::string(reduction)}};
}

Value* scatter_repeatedly(Builder& b, Value* data, Value* indices, Value* updates, std::string_view reduction) {
  const bool has_ranks = data->has_rank() && indices->has_rank() && updates->has_rank();
  const int64_t depth = has_ranks ? indices->dim(-1).constant().value_or(0) : 0;
  if (depth == 0) return b.op("ScatterND", {data, indices, updates}, reducing_by(reduction));
  require(depth <= data->rank(), "it has {} indices for rank {}", depth, data->rank());
  const int64_t leading = indices->rank() - 1;
  Values coordinates;
  for (int64_t i = 0; i < depth; ++i) coordinates.push_back(b.gather(indices, b.integer(i), leading));
  const Values operands{merge_axes(b, data, 0, depth), merge_axes(b, flat_places(b, data, coordinates), 0, leading),
                        merge_axes(b, updates, 0, leading)};
  Value* rows = scatter_rows(b, operands[0], operands[1], operands[2], reduction);
  return reshape_to(b, rows, b.shape_of(data));
}

}  // namespace

Value* as_index(Builder& b, Value* x) {
  x = b.cast(x, DType::Int64);
  return x->has_rank() && x->rank() == 0 ? x : b.reshape(x, Ints());
}

Value* as_index_list(Builder& b, Value* x) {
  x = b.cast(x, DType::Int64);
  if (x->has_rank() && x->rank() <= 1) return x->rank() == 0 ? b.unsqueeze(x, {0}) : x;
  return b.reshape(x, Ints{-1});
}

Value* list_item(Builder& b, Value* list, int64_t index) {
  if (list->has_rank() && list->shape() == Shape{1}) return b.cast(list, DType::Int64);
  const Node* concat = list->produced_by("Concat");
  const auto is_single = [](const Value* part) { return part->type.shape == Shape{1}; };
  if (concat != nullptr && std::ranges::all_of(concat->inputs(), is_single)) {
    return b.cast(concat->required_input(index), DType::Int64);
  }
  return b.cast(b.gather(list, b.ints({index})), DType::Int64);
}

Value* size_of(Builder& b, Value* x, int64_t axis) {
  if (x->has_rank()) axis = normalize_axis(axis, x->rank());
  if (x->has_rank() && x->dim(axis).is_constant()) return b.integer(x->dim(axis).value());
  return b.gather(b.shape_of(x), b.integer(axis));
}

Value* rank_of(Builder& b, Value* x) { return x->has_rank() ? b.integer(x->rank()) : b.op("Size", {b.shape_of(x)}); }

Value* positions(Builder& b, Value* count, int64_t trailing_axes) {
  Value* range = b.op("Range", {b.integer(0), as_index(b, count), b.integer(1)});
  return b.unsqueeze(range, axis_range(1, trailing_axes + 1));
}

Value* evenly_spaced(Builder& b, Value* first, Value* last, Value* count) {
  first = b.cast(first, DType::Float64);
  last = b.cast(last, DType::Float64);
  Value* gaps = b.cast(b.op("Max", {b.sub(count, b.integer(1)), b.integer(1)}), DType::Float64);
  Value* step = b.div(b.sub(last, first), gaps);
  Value* places = b.cast(positions(b, count), DType::Float64);
  Value* is_early = b.op("Less", {times(b, places, 2), gaps});
  Value* early = b.add(first, b.mul(places, step));
  return select(b, is_early, early, b.sub(last, b.mul(b.sub(gaps, places), step)));
}

Value* window_places(Builder& b, Value* size, Value* length, Value* stride, int64_t dilation) {
  Value* offsets = times(b, positions(b, length), static_cast<double>(dilation));
  Value* reach = times(b, b.sub(length, b.integer(1)), static_cast<double>(dilation));
  Value* starts = b.op("Range", {b.integer(0), b.sub(size, reach), stride});
  return b.add(b.unsqueeze(starts, {1}), offsets);
}

Value* places_where(Builder& b, Value* mask) { return b.squeeze(b.op("NonZero", {mask}), {0}); }

Value* reshape_to(Builder& b, Value* x, Value* shape) {
  auto sizes = elements_of(shape);
  // Whoever changes the sizes has to see the target as the source states it.
  if (!sizes || !x->has_rank() || lowering_watcher() != nullptr) return b.reshape(x, shape);
  state_open_size(*sizes, x->shape());
  if (*sizes == x->shape()) return x;
  Ints target;
  for (const Dim size : *sizes) {
    const int64_t axis = std::ssize(target);
    const bool is_stated = size.is_constant() && size != 0;
    if (!is_stated && (axis >= x->rank() || x->dim(axis) != size)) return b.reshape(x, shape);
    target.push_back(is_stated ? size.value() : 0);
  }
  return b.reshape(x, target);
}

Value* merge_axes(Builder& b, Value* x, int64_t first, int64_t last) {
  if (last == first) return b.unsqueeze(x, {first});
  if (last == first + 1) return x;
  Values sizes;
  if (first > 0) sizes.push_back(b.sizes_of(x, axis_range(0, first)));
  // A -1 would be ambiguous for an empty tensor.
  sizes.push_back(b.reduce("ReduceProd", b.sizes_of(x, axis_range(first, last)), {0}, true));
  if (last < x->rank()) sizes.push_back(b.sizes_of(x, axis_range(last, x->rank())));
  return reshape_to(b, x, b.concat(sizes, 0));
}

Value* in_one_batch(Builder& b, Value* x, int64_t batch_axes, const std::function<Value*(Value*)>& work) {
  if (batch_axes == 1) return work(x);
  Value* y = work(merge_axes(b, x, 0, batch_axes));
  return reshape_to(b, y,
                    b.concat({b.sizes_of(x, axis_range(0, batch_axes)), b.sizes_of(y, axis_range(1, y->rank()))}, 0));
}

Value* with_length(Builder& b, Value* x, int64_t axis, Value* length, Value* filler) {
  if (elements_of(length).value().at(0) == x->dim(axis)) return x;
  Value* missing = as_index_list(b, b.sub(length, size_of(b, x, axis)));
  Value* pads = b.concat({b.ints(Ints(x->rank() + axis, 0)), missing, b.ints(Ints(x->rank() - axis - 1, 0))}, 0);
  return b.op("Pad", {x, pads, filler});
}

Value* align_leading(Builder& b, Value* x, Value* other) {
  if (x->has_rank() && x->rank() == 0) return x;
  if (x->has_rank() && other->has_rank()) {
    require(x->rank() <= other->rank(), "shape {} doesn't lead shape {}", to_string(x->shape()),
            to_string(other->shape()));
    return b.unsqueeze(x, axis_range(x->rank(), other->rank()));
  }
  Value* missing = b.op("Sub", {rank_of(b, other), rank_of(b, x)});
  return b.reshape(x, b.concat({b.shape_of(x), b.fill(as_index_list(b, missing), b.integer(1))}, 0));
}

Value* gather_batched(Builder& b, Value* data, Value* indices, int64_t axis, int64_t batch_axes) {
  if (data->dtype() == DType::String && (!data->has_rank() || normalize_axis(axis, data->rank()) + 1 < data->rank())) {
    // ONNX Runtime copies only the first string of each row.
    Value* places = reshape_to(b, positions(b, b.op("Size", {data})), b.shape_of(data));
    return b.gather(b.reshape(data, Ints{-1}), gather_batched(b, places, indices, axis, batch_axes));
  }
  if (batch_axes == 0) return b.gather(data, indices, axis);
  axis = normalize_axis(axis, data->rank());
  require(batch_axes > 0 && batch_axes <= std::min(axis, indices->rank()),
          "{} batch axes don't fit axis {} and indices of rank {}", batch_axes, axis, indices->rank());
  // With the gathered axis next to the batch axes and all of them merged, an offset for each batch is all it takes.
  Ints order = axis_range(0, data->rank());
  std::rotate(order.begin() + batch_axes, order.begin() + axis, order.begin() + axis + 1);
  Value* rows = merge_axes(b, b.transpose(data, order), 0, batch_axes + 1);
  Value* batch = positions(b, size_of(b, data, 0), indices->rank() - 1);
  for (int64_t k = 1; k < batch_axes; ++k) {
    Value* size = size_of(b, data, k);
    batch = b.op("Add", {b.mul(batch, size), positions(b, size, indices->rank() - 1 - k)});
  }
  Value* picked = b.gather(rows, b.op("Add", {b.cast(indices, DType::Int64), b.mul(batch, size_of(b, data, axis))}));
  order = axis_range(0, picked->rank());
  const auto skipped = order.begin() + indices->rank();
  std::rotate(order.begin() + batch_axes, skipped, skipped + (axis - batch_axes));
  return b.transpose(picked, order);
}

Value* gather_broadcasting(Builder& b, Value* data, Value* indices, int64_t axis) {
  const auto spread = [&](Value* x, Value* other) {
    const Values sizes{b.sizes_of(other, axis_range(0, axis)), b.ints({1}),
                       b.sizes_of(other, axis_range(axis + 1, other->rank()))};
    return b.op("Expand", {x, b.concat(sizes, 0)});
  };
  return b.op("GatherElements", {spread(data, indices), spread(indices, data)}, {{"axis", axis}});
}

Value* triangle_of(Builder& b, Value* x, Value* diagonal, bool is_upper) {
  Value* rows = b.add(positions(b, size_of(b, x, -2), 1), diagonal);
  Value* is_dropped = b.op(is_upper ? "Less" : "Greater", {positions(b, size_of(b, x, -1)), rows});
  return select(b, is_dropped, b.scalar_like(x, 0), x);
}

Value* one_hot_mask(Builder& b, Value* indices, Value* depth, int64_t axis) {
  const int64_t trailing_axes = axis == -1 ? 0 : indices->rank() - normalize_axis(axis, indices->rank() + 1);
  indices = b.cast(indices, widely_supported(indices->dtype()));
  return b.op("Equal", {b.unsqueeze(indices, {axis}), b.cast(positions(b, depth, trailing_axes), indices->dtype())});
}

Value* roll(Builder& b, Value* x, Value* shift, int64_t axis) {
  Value* size = size_of(b, x, axis);
  Value* period = b.op("Max", {size, b.integer(1)});
  Value* sources = b.op("Sub", {positions(b, size), b.cast(shift, DType::Int64)});
  return gather_batched(b, x, floor_modulo(b, sources, period), x->has_rank() ? normalize_axis(axis, x->rank()) : axis,
                        0);
}

Value* repeated_positions(Builder& b, Value* counts) {
  Value* places = positions(b, b.reduce("ReduceSum", counts, {0}, false), 1);
  Value* is_past = b.op("GreaterOrEqual", {places, b.op("CumSum", {counts, b.integer(0)})});
  return b.reduce("ReduceSum", b.cast(is_past, DType::Int64), {1}, false);
}

Value* repeat_each(Builder& b, Value* x, Value* repeats, int64_t axis) {
  axis = normalize_axis(axis, x->rank());
  if (repeats->shape() != Shape{1}) {
    return gather_batched(b, x, repeated_positions(b, b.op("Expand", {repeats, b.sizes_of(x, {axis})})), axis, 0);
  }
  Value* shape = b.concat({repeats, b.ints(Ints(x->rank() - axis - 1, 1))}, 0);
  return merge_axes(b, b.op("Expand", {b.unsqueeze(x, {axis + 1}), shape}), axis, axis + 2);
}

Value* padding_sources(Builder& b, std::string_view mode, Value* size, Value* before, Value* after) {
  const auto at_least_zero = [&](Value* x) { return is_non_negative(x) ? x : b.op("Max", {x, b.integer(0)}); };
  Value* added_before = at_least_zero(before);
  Value* added_after = at_least_zero(after);
  // Negative amounts crop, before anything is added.
  Value* first = added_before == before ? nullptr : b.sub(added_before, before);
  Value* kept = added_after == after ? size : b.add(size, b.sub(after, added_after));
  if (first != nullptr) kept = b.sub(kept, first);
  Value* one = b.integer(1);
  Value* places = b.op("Range", {b.op("Neg", {added_before}), b.add(kept, added_after), one});
  const auto shifted = [&](Value* indices) { return first != nullptr ? b.add(indices, first) : indices; };
  if (mode == "constant") {
    Value* inside = b.op("And", {b.op("Greater", {places, b.integer(-1)}), b.op("Less", {places, kept})});
    return b.where(inside, shifted(places), size);
  }
  if (mode == "edge") return shifted(b.clip(places, b.integer(0), b.sub(kept, one)));
  if (mode == "wrap") return shifted(b.op("Mod", {places, kept}));
  require(mode == "reflect", "there is no mode '{}'", mode);
  Value* period = b.op("Max", {b.mul(b.sub(kept, one), b.integer(2)), one});
  Value* phase = b.op("Mod", {b.op("Abs", {places}), period}, {{"fmod", 1}});
  return shifted(b.op("Min", {phase, b.sub(period, phase)}));
}

Value* pad_symmetrically(Builder& b, Value* x, int64_t axis, Value* before, Value* after) {
  if (constant_scalar(before) == 0 && constant_scalar(after) == 0) return x;
  Value* size = size_of(b, x, axis);
  Value* position = b.op("Range", {b.op("Neg", {before}), b.add(size, after), b.integer(1)});
  Value* mirrored = b.sub(b.integer(-1), position);
  Value* source = b.op("Where", {compare(b, "Less", position, 0), mirrored, position});
  source = b.op("Where", {b.op("Less", {position, size}), source, b.add(mirrored, b.add(size, size))});
  return gather_batched(b, x, source, axis, 0);
}

Value* flat_places(Builder& b, Value* x, const Values& coordinates) {
  Value* flat = nullptr;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    Value* size = size_of(b, x, static_cast<int64_t>(axis));
    Value* place =
        b.op("Where", {compare(b, "Less", coordinates[axis], 0), b.add(coordinates[axis], size), coordinates[axis]});
    flat = flat == nullptr ? place : b.add(b.mul(flat, size), place);
  }
  return flat;
}

Value* scatter_nd(Builder& b, Value* data, Value* indices, Value* updates, std::string_view reduction) {
  indices = b.cast(indices, DType::Int64);
  if (reduction == "none") return b.op("ScatterND", {data, indices, updates});
  if (!are_distinct(indices)) return scatter_repeatedly(b, data, indices, updates, reduction);
  const auto* op = reduction == "add" ? "Add" : reduction == "mul" ? "Mul" : reduction == "max" ? "Max" : "Min";
  return b.op("ScatterND", {data, indices, widened_op(b, op, {b.op("GatherND", {data, indices}), updates})});
}

Value* scatter_rows(Builder& b, Value* data, Value* rows, Value* updates, std::string_view reduction) {
  // Not ScatterND: ONNX Runtime shares that among threads, which then race for a row that is named twice.
  if (!updates->has_rank() || updates->rank() != 1) {
    rows = b.op("Expand", {align_leading(b, rows, updates), b.shape_of(updates)});
  }
  return b.op("ScatterElements", {data, rows, updates}, reducing_by(reduction));
}

Value* scatter_along(Builder& b, Value* data, int64_t axis, Value* places, Value* updates, std::string_view reduction) {
  if (axis == 0 && reduction == "none") return b.op("ScatterND", {data, b.unsqueeze(places, {1}), updates});
  if (axis == 0) return scatter_rows(b, data, places, updates, reduction);
  Attributes attributes = reducing_by(reduction);
  attributes.set({"axis", axis});
  places = b.op("Expand", {b.unsqueeze(places, axis_range(1, data->rank() - axis)), b.shape_of(updates)});
  return b.op("ScatterElements", {data, places, updates}, attributes);
}

Value* count_along(Builder& b, Value* x, const Ints& axes) {
  return axes.empty() ? b.integer(1) : b.reduce("ReduceProd", b.sizes_of(x, axes), {0}, false);
}

}  // namespace netgraft
