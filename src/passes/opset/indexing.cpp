// Gathers and scatters. Most become a lookup of rows in the data with its leading axes flattened.
#include <algorithm>
#include <array>

#include "builder/control_flow.hpp"
#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

void indices_from_front(Node& node, Crossing& b) {
  count_axis_from_front(node, b);
  Value* indices = node.required_input(1);
  if (is_never_negative(indices)) return;
  node.set_input(1, from_front(b, indices, size_of(b, node.required_input(0), node.attributes.integer("axis", 0))));
}

void one_hot_from_front(Node& node, Crossing& b) {
  Value* indices = node.required_input(0);
  const int64_t axis = node.attributes.integer("axis", -1);
  if (axis < -1) node.attributes.set({"axis", front_axis(axis, indices, 1)});
  if (is_never_negative(indices)) return;
  Value* depth = as_index(b, node.required_input(1));
  Value* whole = b.cast(indices, DType::Int64);
  // What is still negative selects nothing, as `depth` does.
  Value* wrapped = from_front(b, whole, depth);
  Value* selected = b.where(b.op("Less", {wrapped, b.integer(0)}), depth, wrapped);
  node.set_input(0, b.cast(selected, indices->dtype()));
}

/// The rows of `data` that are addressed by one coordinate for each of its leading axes. Coordinates broadcast.
Value* row_numbers(Builder& b, Value* data, const Values& coordinates) {
  Values terms;
  Value* stride = nullptr;
  for (int64_t axis = std::ssize(coordinates) - 1; axis >= 0; --axis) {
    terms.push_back(stride != nullptr ? b.mul(coordinates[axis], stride) : coordinates[axis]);
    Value* size = size_of(b, data, axis);
    if (axis > 0) stride = stride != nullptr ? b.mul(stride, size) : size;
  }
  // Constants first, so that they fold into one.
  std::ranges::stable_partition(terms, [](const Value* term) { return term->constant.has_value(); });
  Value* sum = terms.at(0);
  for (size_t i = 1; i < terms.size(); ++i) sum = b.add(sum, terms[i]);
  return sum;
}

/// For GatherElements and ScatterElements.
Values element_coordinates(Builder& b, Value* data, Value* indices, int64_t axis) {
  Values coordinates;
  for (int64_t i = 0; i < data->rank(); ++i) {
    coordinates.push_back(i == normalize_axis(axis, data->rank())
                              ? from_front(b, b.cast(indices, DType::Int64), size_of(b, data, i))
                              : aligned(b, positions(b, size_of(b, indices, i)), i, data->rank()));
  }
  return coordinates;
}

/// For GatherND and ScatterND.
Values tuple_coordinates(Crossing& b, Value* data, Value* indices, int64_t batch_axes) {
  const auto length = indices->dim(-1).constant();
  require(length > 0, "the last size of its indices must be known when converting");
  Values coordinates;
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    coordinates.push_back(aligned(b, positions(b, size_of(b, indices, axis)), axis, indices->rank() - 1));
  }
  for (int64_t i = 0; i < *length; ++i) {
    coordinates.push_back(from_front(b, take(b, indices, b.integer(i), -1), size_of(b, data, batch_axes + i)));
  }
  return coordinates;
}

Value* gather_at(Crossing& b, Value* data, const Values& coordinates) {
  Value* rows = row_numbers(b, data, coordinates);
  return take(b, merge_axes(b, data, 0, std::ssize(coordinates)), rows);
}

void gather_elements(Node& node, Crossing& b) {
  Value* data = node.required_input(0);
  b.replace(
      gather_at(b, data, element_coordinates(b, data, node.required_input(1), node.attributes.integer("axis", 0))));
}

void gather_nd(Node& node, Crossing& b) {
  Value* data = node.required_input(0);
  b.replace(
      gather_at(b, data, tuple_coordinates(b, data, node.required_input(1), node.attributes.integer("batch_dims", 0))));
}

void gather_nd_without_batch(Node& node, Crossing& b) {
  if (node.attributes.integer("batch_dims", 0) != 0) {
    gather_nd(node, b);
  } else {
    node.attributes.erase("batch_dims");
  }
}

/// `rows` is a vector of distinct numbers.
Value* overwrite_rows(Builder& b, int target, Value* table, Value* rows, Value* updates) {
  if (target >= 11) return b.op("ScatterND", {table, b.unsqueeze(rows, {1}), updates});
  Value* indices =
      table->rank() == 1 ? rows : b.op("Expand", {aligned(b, rows, 0, table->rank()), b.shape_of(updates)});
  return b.op("ScatterElements", {table, indices, updates});
}

bool are_distinct(const Value* rows) {
  auto numbers = constant_ints(rows);
  if (!numbers) return false;
  std::ranges::sort(*numbers);
  return std::ranges::adjacent_find(*numbers) == numbers->end();
}

std::string_view combining_op(std::string_view reduction) {
  if (reduction == "add") return "Add";
  if (reduction == "mul") return "Mul";
  require(reduction == "max" || reduction == "min", "there is no reduction '{}'", reduction);
  return reduction == "max" ? "Max" : "Min";
}

/// In rounds, each of which applies the first update that is left for every row.
Value* accumulate_rows(Crossing& b, std::string_view op, Value* table, Value* rows, Value* updates) {
  const int target = b.target();
  const auto apply = [&](Builder& in, Value* into, Value* distinct, Value* values) {
    return overwrite_rows(in, target, into, distinct, in.op(op, {in.gather(into, distinct), values}));
  };
  if (are_distinct(rows)) return apply(b, table, rows, updates);
  const auto any_left = [](Builder& in, const Values& state) {
    return in.op("Greater", {in.op("Size", {state[1]}), in.integer(0)});
  };
  const auto round = [&](Builder& in, const Values& state) -> Values {
    Value* waiting = state[1];
    const Values unique = in.op_n("Unique", {in.gather(rows, waiting)}, 2);
    Value* next = apply(in, state[0], unique[0], in.gather(updates, in.gather(waiting, unique[1])));
    Value* marked = in.op("ScatterElements", {waiting, unique[1], in.fill(in.shape_of(unique[1]), in.integer(-1))});
    return {next, in.op("Compress", {waiting, in.op("Greater", {marked, in.integer(-1)})})};
  };
  return while_loop(b, {table, positions(b, size_of(b, rows, 0))}, any_left, round)[0];
}

void scatter_by_rows(Node& node, Crossing& b) {
  Value* data = node.required_input(0);
  Value* indices = node.required_input(1);
  const bool by_tuples = node.op == "ScatterND";
  const Values coordinates = by_tuples ? tuple_coordinates(b, data, indices, 0)
                                       : element_coordinates(b, data, indices, node.attributes.integer("axis", 0));
  const int64_t index_rank = indices->rank() - (by_tuples ? 1 : 0);
  Value* rows = merge_axes(b, row_numbers(b, data, coordinates), 0, index_rank);
  Value* updates = merge_axes(b, node.required_input(2), 0, index_rank);
  Value* table = merge_axes(b, data, 0, std::ssize(coordinates));
  const std::string reduction = node.attributes.text("reduction", "none");
  Value* y = reduction == "none" ? overwrite_rows(b, b.target(), table, rows, updates)
                                 : accumulate_rows(b, combining_op(reduction), table, rows, updates);
  b.replace(table == data ? y : b.reshape(y, b.shape_of(data)));
}

void scatter_without_extremes(Node& node, Crossing& b) {
  const std::string reduction = node.attributes.text("reduction", "none");
  if (reduction == "max" || reduction == "min") scatter_by_rows(node, b);
}

void scatter_without_reduction(Node& node, Crossing& b) {
  if (node.attributes.text("reduction", "none") != "none") {
    scatter_by_rows(node, b);
  } else {
    node.attributes.erase("reduction");
  }
}

void scatter_elements_to_scatter(Node& node, Crossing& b) {
  indices_from_front(node, b);
  b.replace(b.speaking(10).op("Scatter", node.inputs(), node.attributes));
}

void scatter_to_scatter_elements(Node& node, Crossing& b) {
  b.replace(b.op("ScatterElements", node.inputs(), node.attributes));
}

void reverse_sequence(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  const int64_t time_axis = node.attributes.integer("time_axis", 0);
  require((time_axis == 0 || time_axis == 1) && node.attributes.integer("batch_axis", 1) == 1 - time_axis,
          "its time and batch axes must be the first two");
  Value* times = aligned(b, positions(b, size_of(b, x, time_axis)), time_axis, 2);
  Value* lengths = aligned(b, node.required_input(1), 1 - time_axis, 2);
  Values coordinates(2, aligned(b, positions(b, size_of(b, x, 1 - time_axis)), 1 - time_axis, 2));
  coordinates[time_axis] = b.where(b.op("Less", {times, lengths}), b.sub(b.sub(lengths, b.integer(1)), times), times);
  b.replace(gather_at(b, x, coordinates));
}

/// Writes `update` into each sample's cache, from that sample's position on.
void tensor_scatter(Node& node, Crossing& b) {
  Value* cache = node.required_input(0);
  Value* update = node.required_input(1);
  const int64_t rank = cache->rank();
  const int64_t axis = normalize_axis(node.attributes.integer("axis", -2), rank);
  const std::string mode = node.attributes.text("mode", "linear");
  require(mode == "linear" || mode == "circular", "there is no mode '{}'", mode);
  Value* places = aligned(b, positions(b, size_of(b, update, axis)), axis, rank);
  if (node.input(2) != nullptr) places = b.add(places, aligned(b, node.input(2), 0, rank));
  if (mode == "circular") places = b.op("Mod", {places, size_of(b, cache, axis)});
  b.replace(b.op("ScatterElements", {cache, b.op("Expand", {places, b.shape_of(update)}), update}, {{"axis", axis}}));
}

}  // namespace

std::span<const Step> indexing_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      introduced(10, "ReverseSequence", reverse_sequence),
      {11, "Gather", indices_from_front},
      introduced(11, "GatherElements", gather_elements),
      introduced(11, "GatherND", gather_nd),
      {11, "OneHot", one_hot_from_front},
      {11, "Scatter", indices_from_front, scatter_to_scatter_elements},
      introduced(11, "ScatterElements", scatter_elements_to_scatter),
      introduced(11, "ScatterND", scatter_by_rows),
      {12, "GatherND", gather_nd_without_batch},
      {16, "ScatterElements ScatterND", scatter_without_reduction},
      {18, "ScatterElements ScatterND", scatter_without_extremes},
      introduced(24, "TensorScatter", tensor_scatter),
  });
  return kSteps;
}

}  // namespace netgraft::opset
