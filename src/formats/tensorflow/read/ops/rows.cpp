#include "formats/tensorflow/read/ops/rows.hpp"

#include <algorithm>
#include <ranges>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "platform/error.hpp"

namespace netgraft::tensorflow {

Value* strides_of(Builder& b, Value* shape) {
  Value* rank = size_of(b, shape, 0);
  Value* is_inner = b.op("Greater", {positions(b, rank), positions(b, rank, 1)});
  return b.reduce("ReduceProd", b.where(is_inner, shape, b.integer(1)), {1}, false);
}

Value* coordinates_of(Builder& b, Value* places, Value* shape) {
  // A shape with a 0 has no entries, but a runtime may still refuse to divide by it.
  Value* divisors = b.op("Max", {shape, b.integer(1)});
  return floor_modulo(b, b.div(places, strides_of(b, divisors)), divisors);
}

Value* splits_of(Builder& b, Value* lengths) {
  return b.op("CumSum", {b.concat({b.ints({0}), lengths}, 0), b.integer(0)});
}

Value* occurrences(Builder& b, Value* numbers, Value* count) {
  Value* zeros = b.fill(as_index_list(b, count), b.integer(0));
  return scatter_rows(b, zeros, numbers, b.fill(b.shape_of(numbers), b.integer(1)), "add");
}

std::pair<Value*, Value*> rows_and_columns(Builder& b, Value* splits) {
  Value* total = b.gather(splits, b.integer(-1));
  Value* row_ends = occurrences(b, b.slice(splits, 0, 1), b.add(total, b.integer(1)));
  Value* rows = b.op("CumSum", {b.slice(row_ends, 0, 0, -1), b.integer(0)});
  return {rows, b.op("Sub", {positions(b, total), b.gather(splits, rows)})};
}

Placement place(Builder& b, const Values& levels) {
  require(!levels.empty(), "it has no ragged axis");
  Values coordinates;
  Values sizes;
  Value* owners = nullptr;
  for (Value* splits : std::views::reverse(levels)) {
    const auto [rows, columns] = rows_and_columns(b, splits);
    coordinates.push_back(b.unsqueeze(owners != nullptr ? b.gather(columns, owners) : columns, {1}));
    owners = owners != nullptr ? b.gather(rows, owners) : rows;
    Value* lengths = b.op("Sub", {b.slice(splits, 0, 1), b.slice(splits, 0, 0, -1)});
    sizes.push_back(b.reduce("ReduceMax", b.concat({lengths, b.ints({0})}, 0), {0}, true));
  }
  coordinates.push_back(b.unsqueeze(owners, {1}));
  sizes.push_back(b.sub(b.sizes_of(levels[0], {0}), b.integer(1)));
  std::ranges::reverse(coordinates);
  std::ranges::reverse(sizes);
  return {b.concat(coordinates, 1), b.concat(sizes, 0)};
}

Placement place_in_rows(Builder& b, Value* rows, Value* row_count) {
  return place(b, {splits_of(b, occurrences(b, rows, row_count))});
}

}  // namespace netgraft::tensorflow
