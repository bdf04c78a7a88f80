// Views that give the same elements another shape or order of axes.
#include "builder/control_flow.hpp"
#include "formats/torch/read/ops/families.hpp"
#include "ir/sources.hpp"

namespace netgraft::torch {
namespace {

Result alias(Call& c) { return c.self(); }
Result itself(Call& c) { return c.arg(0); }

Result contiguous(Call& c) {
  const Layout given = c.arg(0).cell->layout;
  c.layout = Layout::Contiguous;
  if (c.has("memory_format") && c.int_arg("memory_format") != 0) {
    const Datum maybe_copy = c.machine.tensor(c.self());
    Heap::relate(maybe_copy.cell, root_of(c.arg(0).cell));
    return maybe_copy;
  }
  if (given == Layout::Unknown) return c.self();
  return given == Layout::Contiguous ? c.arg(0) : c.machine.tensor(c.self(), Layout::Contiguous);
}

/// The strides of what is reshaped say nothing certain of the result's, unless they were contiguous.
Value* reshaped(Call& c, Value* result) {
  if (c.arg(0).cell->layout != Layout::Contiguous) c.layout = Layout::Unknown;
  return result;
}

Result reshape(Call& c) {
  Value* x = c.self();
  // TorchScript prints view(dtype) like a view of one size.
  require(c.arg(1).is_sequence(), "viewing the bits of a tensor as another type is not supported");
  Value* shape = c.sizes(c.has("size") ? "size" : "shape");
  return reshaped(c, reshape_to(c, x, shape));
}

Result reshape_as(Call& c) { return reshaped(c, reshape_to(c, c.self(), c.shape_of(c.tensor("other")))); }

Result flatten(Call& c) {
  Value* x = c.self();
  if (!c.has("start_dim")) return reshaped(c, flattened(c, x));
  const int64_t first = c.axis("start_dim", x);
  const int64_t last = c.axis("end_dim", x);
  return reshaped(c, x->rank() == 0 ? c.unsqueeze(x, {0}) : merge_axes(c, x, first, last + 1));
}

Result unflatten(Call& c) {
  Value* x = c.self();
  const int64_t axis = c.axis("dim", x);
  const Values sizes{c.sizes_of(x, axis_range(0, axis)), c.sizes("sizes"),
                     c.sizes_of(x, axis_range(axis + 1, x->rank()))};
  return reshaped(c, reshape_to(c, x, c.concat(sizes, 0)));
}

Result unsqueeze(Call& c) { return c.unsqueeze(c.self(), {c.int_arg("dim")}); }

/// Whether sizes of `x` are unknown because they come out of a branch, a loop or the module's state.
bool has_sizes_from_control_flow(const Value* x) {
  bool is_found = false;
  walk_back(*x, [&](const Value& value) {
    if (value.has_rank() && std::ranges::all_of(value.shape(), &Dim::is_named)) return false;
    is_found = is_found || value.producer() == nullptr || !value.producer()->regions().empty();
    return !is_found;
  });
  return is_found;
}

/// Whether an axis goes depends on its size. Where that is free, so is the rank.
Result squeeze(Call& c) {
  Value* x = c.self();
  const bool names_axes = c.has("dim");
  Ints certain;
  Ints open;
  for (const int64_t axis : names_axes&& c.ints_arg("dim").empty() ? Ints() : c.axes("dim", x)) {
    const Dim size = x->dim(axis);
    if (size.differs_from(1)) continue;
    if (size != 1 && c.machine.is_exported) continue;
    // No flag could fix such a size, and the code that follows has one rank in mind.
    const bool must_be_one = size != 1 && names_axes && !size.is_named() && has_sizes_from_control_flow(x);
    if (must_be_one)
      c.machine.warn("the size of the axis comes out of a branch or loop; the model stops unless it is 1");
    (size == 1 || must_be_one ? certain : open).push_back(axis);
  }
  if (open.empty()) return c.squeeze(x, certain);
  const Dim size = x->dim(open[0]);
  c.machine.warn(size.is_named() ? fmt::format("whether it removes an axis depends on the size {}, so the rank stays "
                                               "open; fix that size with --input-shapes",
                                               size)
                                 : "whether it removes an axis depends on data, so the rank is unknown");
  if (!names_axes) return c.op("Squeeze", {x});
  require(open.size() == 1, "it removes several dynamic dimensions; fix them with --input-shapes");
  Ints all = certain;
  all.push_back(open[0]);
  return conditional(
      c, compare(c, "Equal", size_of(c, x, open[0]), 1), [&](Builder& b) { return Values{b.squeeze(x, all)}; },
      [&](Builder& b) { return Values{b.squeeze(x, certain)}; })[0];
}

Result at_least(Call& c) {
  const int64_t rank = spatial_rank_of(c.name());
  if (c.arg(0).is_sequence()) {
    Data all;
    for (const Datum& item : c.arg(0).items()) all.push_back(c.machine.call(fmt::format("aten::{}", c.name()), {item}));
    return c.heap().list(all);
  }
  Value* x = with_rank(c, c.self(), std::min<int64_t>(rank, 2));
  return x->rank() < rank ? c.unsqueeze(x, {2}) : x;
}

Value* permuted_view(Call& c, const Ints& order) {
  Value* x = c.self();
  require(std::ranges::is_permutation(order, all_axes(x)), "its axes don't fit shape {}", to_string(x->shape()));
  c.put_back = [order](Builder& b, Value*, Value* part, size_t) {
    return b.transpose(part, inverse_permutation(order));
  };
  Ints maybe_long = order;
  std::erase_if(maybe_long, [&](int64_t axis) { return x->dim(axis) == 1; });
  Ints surely_long = order;
  std::erase_if(surely_long, [&](int64_t axis) { return x->dim(axis).constant() <= 1; });
  if (c.arg(0).cell->layout == Layout::Contiguous) {
    c.layout = std::ranges::is_sorted(maybe_long)    ? Layout::Contiguous
               : std::ranges::is_sorted(surely_long) ? Layout::Unknown
                                                     : Layout::NotContiguous;
  }
  return c.transpose(x, order);
}

Result permute(Call& c) { return permuted_view(c, normalize_axes(c.ints_arg("dims"), c.self()->rank())); }

Result transpose(Call& c) {
  Ints order = all_axes(c.self());
  const bool has_axes = c.arguments().size() > 1;
  const int64_t first = has_axes ? c.arg(1).known_integer() : -2;
  const int64_t second = has_axes ? c.arg(2).known_integer() : -1;
  if (order.size() > 1)
    std::swap(order[normalize_axis(first, std::ssize(order))], order[normalize_axis(second, std::ssize(order))]);
  return permuted_view(c, order);
}

Result reverse_axes(Call& c) {
  Ints order = all_axes(c.self());
  std::ranges::reverse(order);
  return permuted_view(c, order);
}

Result move_axes(Call& c) {
  const int64_t rank = c.self()->rank();
  const Ints sources = c.ints_arg("source");
  const Ints places = c.ints_arg("destination", sources.size());
  return permuted_view(c, rank == 0 ? Ints() : moved_axes(rank, sources, places));
}

Value* expanded_view(Call& c, Value* shape) {
  c.put_back = [](Builder& b, Value* whole, Value* part, size_t) {
    require(product(whole->shape()) == product(part->shape()),
            "it writes into an expanded tensor, whose elements share memory; clone() that first");
    return reshape_to(b, part, b.shape_of(whole));
  };
  return c.op("Expand", {c.self(), shape});
}

/// A size of -1 keeps the axis, as a size of 1 does in ONNX.
Result expand(Call& c) {
  Value* shape = c.sizes("size");
  return expanded_view(c, is_non_negative(shape) ? shape : c.op("Abs", {shape}));
}

Result expand_as(Call& c) { return expanded_view(c, c.shape_of(c.tensor("other"))); }

Result broadcast_tensors(Call& c) {
  Data views;
  for (Value* x : broadcast_together(c, c.tensors("tensors"))) {
    views.push_back(c.machine.call("aten::expand_as", {c.arg(0).items()[views.size()], c.machine.tensor(x)}));
  }
  return c.heap().list(views);
}

}  // namespace

Family shape_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"alias detach prim::data", "self", alias, Role::Reshapes},
      {"lift lift_fresh", "self", itself},
      {"requires_grad_", "self, ~requires_grad=True", itself},
      {"contiguous", "self, memory_format=0", contiguous, Role::MayReshape},
      {"view _unsafe_view", "self, size", reshape, Role::Reshapes},
      {"view_as", "self, other", reshape_as, Role::Reshapes},
      {"reshape", "self, shape", reshape, Role::MayReshape},
      {"reshape_as", "self, other", reshape_as, Role::MayReshape},
      {"flatten", "self, start_dim=0, end_dim=-1", flatten, Role::MayReshape},
      {"ravel", "self", flatten, Role::MayReshape},
      {"unflatten", "self, dim, sizes", unflatten, Role::Reshapes},
      {"squeeze", "self, dim=None", squeeze, Role::Reshapes},
      {"unsqueeze", "self, dim", unsqueeze, Role::Reshapes},
      {"atleast_1d atleast_2d atleast_3d", "self", at_least, Role::Reshapes},
      {"atleast_1d atleast_2d atleast_3d", "tensors:L", at_least},
      {"permute", "self, dims", permute, Role::Views},
      {"transpose swapdims", "self, dim0, dim1", transpose, Role::Views},
      {"swapaxes", "self, axis0, axis1", transpose, Role::Views},
      {"t mT", "self", transpose, Role::Views},
      {"numpy_T", "self", reverse_axes, Role::Views},
      {"movedim moveaxis", "self, source, destination", move_axes, Role::Views},
      {"expand broadcast_to", "self, size, ~implicit=False", expand, Role::Views},
      {"expand_as", "self, other", expand_as, Role::Views},
      {"broadcast_tensors", "tensors", broadcast_tensors},
  });
  return kOperators;
}

}  // namespace netgraft::torch
