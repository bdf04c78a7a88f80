// Views of a part of a tensor, and the way back for what is written through them.
#include "builder/matrices.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

/// Bounds and step are int64 scalars, with Python's meaning.
struct Range {
  int64_t axis;
  Value* start;
  Value* end;
  Value* step = nullptr;

  bool is_dense() const { return step == nullptr || constant_scalar(step) == 1; }
  bool is_whole() const { return is_dense() && constant_scalar(start) == 0 && constant_scalar(end) >= INT64_MAX / 2; }
  Value* take(Builder& b, Value* x) const { return take(b, x, axis); }
  Value* take(Builder& b, Value* x, int64_t along) const {
    if (is_whole()) return x;
    return b.op("Slice", {x, as_index_list(b, start), as_index_list(b, end), b.ints({along}),
                          is_dense() ? nullptr : as_index_list(b, step)});
  }

  Value* replace(Builder& b, Value* whole, Value* part) const {
    if (is_whole()) return part;
    const auto size = whole->dim(axis).constant();
    const auto length = part->dim(axis).constant();
    if (length == 0) return whole;
    if (size && length && start->constant && is_dense()) {
      const int64_t given = start->constant->ints().at(0);
      const int64_t first = given < 0 ? std::max<int64_t>(given + *size, 0) : given;
      Values parts{part};
      if (first > 0) parts.insert(parts.begin(), b.slice(whole, axis, 0, first));
      if (first + *length < *size) parts.push_back(b.slice(whole, axis, first + *length));
      return b.concat(parts, axis);
    }
    return scatter_along(b, whole, axis, take(b, positions(b, size_of(b, whole, axis)), 0), part, "none");
  }
};

Values views_of(Call& c, const std::vector<Range>& ranges, Values parts = {}) {
  c.put_back = [ranges](Builder& b, Value* whole, Value* part, size_t index) {
    const Range& range = ranges[index];
    return range.replace(b, whole, part->rank() < whole->rank() ? b.unsqueeze(part, {range.axis}) : part);
  };
  const auto keeps_order = [](const Range& range) { return range.is_whole() || (range.axis == 0 && range.is_dense()); };
  if (c.arg(0).cell->layout == Layout::Contiguous && std::ranges::all_of(ranges, keeps_order))
    c.layout = Layout::Contiguous;
  for (size_t i = parts.size(); i < ranges.size(); ++i) parts.push_back(ranges[i].take(c, c.self()));
  return parts;
}

Range sliced_range(Call& c) {
  Value* start = c.has("start") ? c.index("start") : c.integer(0);
  Value* end = c.has("end") ? c.index("end") : c.integer(INT64_MAX);
  return {c.self()->has_rank() ? c.axis("dim", c.self()) : c.int_arg("dim"), start, end, c.index("step")};
}

/// The range of `length` from `start`, which may count from the end.
Range counted_range(Call& c, Value* start, Value* length) {
  const int64_t axis = c.axis("dim", c.self());
  if (!is_non_negative(start))
    start = c.op("Where", {compare(c, "Less", start, 0), c.add(start, size_of(c, c.self(), axis)), start});
  return {axis, start, c.add(start, length)};
}

Result slice(Call& c) { return views_of(c, {sliced_range(c)})[0]; }

Result narrow(Call& c) {
  Value* start = c.index("start");
  return views_of(c, {counted_range(c, start, c.index("length"))})[0];
}

Result select_one(Call& c) {
  Value* x = c.self();
  Value* index = c.index("index");
  if (x->rank() == 0) throw Raised{"a scalar can't be indexed"};
  const int64_t axis = c.axis("dim", x);
  const auto size = x->dim(axis).constant();
  if (size && index->constant && (constant_scalar(index) >= *size || constant_scalar(index) < -*size)) {
    throw Raised{fmt::format("index {} is out of range for shape {}", *constant_scalar(index), to_string(x->shape()))};
  }
  return views_of(c, {counted_range(c, index, c.integer(1))}, {c.gather(x, index, axis)})[0];
}

Result slice_scatter(Call& c) { return sliced_range(c).replace(c, c.self(), c.operand("src", c.self()->dtype())); }

Result select_scatter(Call& c) {
  Value* index = c.index("index");
  const Range range = counted_range(c, index, c.integer(1));
  return range.replace(c, c.self(), c.unsqueeze(c.operand("src", c.self()->dtype()), {range.axis}));
}

/// `lengths` are int64 scalars that add up to the axis.
Values split_into(Call& c, int64_t axis, const Values& lengths) {
  std::vector<Range> ranges;
  Values listed;
  for (Value* length : lengths) {
    Value* start = ranges.empty() ? c.integer(0) : ranges.back().end;
    ranges.push_back({axis, start, c.add(start, length)});
    listed.push_back(as_index_list(c, length));
  }
  if (lengths.size() < 2) return views_of(c, ranges, Values(lengths.size(), c.self()));
  return views_of(c, ranges, c.op_n("Split", {c.self(), c.concat(listed, 0)}, lengths.size(), {{"axis", axis}}));
}

/// Where the sizes are free, there are as many parts as the code unpacks. The runtime stops if that doesn't add up.
int64_t part_count(Call& c, Value* count) {
  const auto known = constant_ints(count);
  require(known || c.machine.expected_results > 1 || c.machine.is_exported,
          "the number of its parts must be known when converting; fix the size with --input-shapes");
  const int64_t parts = known ? known->at(0) : static_cast<int64_t>(c.machine.expected_results);
  c.heap().spend(element_count(Ints{parts, 10}));
  return parts;
}

/// If `checks`, the runtime stops at a size that makes more or fewer parts, because the lengths then don't add up.
Values split_by_length(Call& c, int64_t axis, Value* length, int64_t parts, bool checks) {
  Values lengths(parts - 1, length);
  Value* rest = c.op("Sub", {size_of(c, c.self(), axis), c.mul(length, c.integer(parts - 1))});
  lengths.push_back(checks ? c.op("Min", {c.op("Max", {rest, c.integer(1)}), length}) : rest);
  return split_into(c, axis, lengths);
}

Value* divided_up(Builder& b, Value* size, Value* by) { return b.div(b.sub(b.add(size, by), b.integer(1)), by); }

Result split(Call& c) {
  const int64_t axis = c.axis("dim", c.self());
  if (c.arg(1).is_sequence()) {
    Values lengths;
    for (const Datum& length : c.arg(1).items()) lengths.push_back(c.operand(length, DType::Int64));
    return split_into(c, axis, lengths);
  }
  Value* length = c.index("split_size");
  if (c.self()->dim(axis) == 0) return split_into(c, axis, {c.integer(0)});
  Value* count = divided_up(c, size_of(c, c.self(), axis), length);
  return split_by_length(c, axis, length, part_count(c, count), !count->constant);
}

Result chunk(Call& c) {
  const int64_t axis = c.axis("dim", c.self());
  const int64_t chunks = c.int_arg("chunks");
  require(chunks > 0, "it can't make {} chunks", chunks);
  Value* size = size_of(c, c.self(), axis);
  Value* length = divided_up(c, size, c.integer(chunks));
  const Dim known = c.self()->dim(axis);
  if (known.constant() > 0) return split_by_length(c, axis, length, part_count(c, divided_up(c, size, length)), false);
  // A dynamic size must give all the chunks, as any multiple of their number does.
  return split_by_length(c, axis, length, part_count(c, c.integer(chunks)), floor_mod(known, chunks) != 0);
}

Result tensor_split(Call& c) {
  Value* x = c.self();
  const bool is_vector = x->rank() == 1;
  const int64_t axis = c.has("dim")                         ? c.axis("dim", x)
                       : c.name() == "dsplit"               ? 2
                       : c.name() == "hsplit" && !is_vector ? 1
                                                            : 0;
  const Datum cuts = c.arg(1).is(Kind::Tensor) ? c.machine.call("prim::tolist", {c.arg(1)}) : c.arg(1);
  Values bounds{c.integer(0)};
  if (cuts.is_sequence()) {
    for (const Datum& cut : cuts.items()) bounds.push_back(c.operand(cut, DType::Int64));
  } else {
    require(cuts.known_integer() > 0, "it can't make {} sections", cuts.integer);
    Value* sections = c.integer(part_count(c, c.integer(cuts.integer)));
    Value* size = size_of(c, x, axis);
    for (int64_t i = 1; i < cuts.integer; ++i) {
      bounds.push_back(c.op("Add", {c.mul(c.div(size, sections), c.integer(i)),
                                    c.op("Min", {floor_modulo(c, size, sections), c.integer(i)})}));
    }
  }
  bounds.push_back(c.integer(INT64_MAX));
  std::vector<Range> ranges;
  for (size_t i = 1; i < bounds.size(); ++i) ranges.push_back({axis, bounds[i - 1], bounds[i]});
  return views_of(c, ranges);
}

Result unbind(Call& c) {
  Value* x = c.self();
  const int64_t axis = c.axis("dim", x);
  Values parts = split_into(c, axis, Values(part_count(c, size_of(c, x, axis)), c.integer(1)));
  for (Value*& part : parts) part = c.squeeze(part, {axis});
  return parts;
}

Result diagonal_view(Call& c) {
  return diagonal(c, c.self(), c.int_arg("offset"), c.int_arg("dim1"), c.int_arg("dim2"));
}

Result diagonal_scatter(Call& c) {
  const Datum copy = c.machine.tensor(c.self());
  const Datum view = c.machine.call("aten::diagonal", {copy, c.arg("offset"), c.arg("dim1"), c.arg("dim2")});
  c.machine.write(view, c.operand("src", c.self()->dtype()));
  return c.tensor(copy);
}

void refuse_writes(Call& c) {
  c.put_back = [](Builder&, Value*, Value*, size_t) -> Value* {
    fail("it writes through a view whose elements may overlap; clone() that first");
  };
}

Result unfold(Call& c) {
  refuse_writes(c);
  Value* x = c.self();
  const int64_t axis = c.axis("dimension", x);
  Value* length = c.index("size");
  Value* step = c.index("step");
  if (x->rank() == 0) return c.gather(c.unsqueeze(x, {0}), positions(c, length));
  Value* places = window_places(c, size_of(c, x, axis), length, step);
  return with_axes_last(c, c.gather(x, places, axis), {axis + 1});
}

Result as_strided(Call& c) {
  refuse_writes(c);
  const Cell& operand = *c.arg(0).cell;
  require(operand.layout == Layout::Contiguous && (!operand.view || !c.has("storage_offset")) &&
              (operand.path.empty() || !c.has("storage_offset")),
          "the strides of its operand aren't known; clone() a contiguous() tensor first");
  const Data& sizes = c.arg("size").items();
  const Data& strides = c.arg("stride").items();
  require(sizes.size() == strides.size(), "its sizes and strides differ in number");
  Value* places = c.has("storage_offset") ? c.index("storage_offset") : c.integer(0);
  for (size_t i = 0; i < sizes.size(); ++i) {
    Value* along = positions(c, c.operand(sizes[i], DType::Int64), static_cast<int64_t>(sizes.size() - i - 1));
    places = c.add(places, c.mul(along, c.operand(strides[i], DType::Int64)));
  }
  return c.gather(flattened(c, c.self()), places);
}

}  // namespace

Family slice_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"slice", "self, dim=0, start=None, end=None, step=1", slice, Role::Views},
      {"narrow", "self, dim, start, length", narrow, Role::Views},
      {"select", "self, dim, index", select_one, Role::Views},
      {"split unsafe_split", "self, split_size, dim=0", split, Role::Views},
      {"split_with_sizes unsafe_split_with_sizes", "self, split_sizes, dim=0", split, Role::Views},
      {"chunk unsafe_chunk", "self, chunks, dim=0", chunk, Role::Views},
      {"tensor_split", "self, sections, dim=0", tensor_split, Role::Views},
      {"tensor_split", "self, indices, dim=0", tensor_split, Role::Views},
      {"tensor_split", "self, tensor_indices_or_sections, dim=0", tensor_split, Role::Views},
      {"hsplit vsplit dsplit", "self, sections", tensor_split, Role::Views},
      {"hsplit vsplit dsplit", "self, indices", tensor_split, Role::Views},
      {"unbind", "self, dim=0", unbind, Role::Views},
      {"diagonal", "self, offset=0, dim1=0, dim2=1", diagonal_view, Role::Views},
      {"linalg_diagonal", "A, offset=0, dim1=-2, dim2=-1", diagonal_view, Role::Views},
      {"unfold", "self, dimension, size, step", unfold, Role::Views},
      {"as_strided", "self, size, stride, storage_offset=None", as_strided, Role::Views},
      {"slice_scatter", "self, src, dim=0, start=None, end=None, step=1", slice_scatter},
      {"select_scatter", "self, src, dim, index", select_scatter},
      {"diagonal_scatter", "self, src, offset=0, dim1=0, dim2=1", diagonal_scatter},
  });
  return kOperators;
}

}  // namespace netgraft::torch
