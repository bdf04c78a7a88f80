// Operators that sort rows into numbered segments, and combine those that meet.
#include <array>
#include <limits>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

/// The highest finite number of a type, or the lowest.
Value* limit_of(Builder& b, DType dtype, bool highest) {
  if (is_float(dtype)) {
    const double largest = dtype == DType::Float64   ? std::numeric_limits<double>::max()
                           : dtype == DType::Float32 ? std::numeric_limits<float>::max()
                           : dtype == DType::Float16 ? 0x1.ffcp15
                                                     : 0x1.fep127;
    return b.scalar(dtype, highest ? largest : -largest);
  }
  require(is_integer(dtype), "type {} is not supported", dtype);
  const int64_t largest = is_unsigned(dtype) ? -1 : INT64_MAX >> (64 - bit_width(dtype));
  return b.constant(Tensor::of_ints(dtype, {}, Ints{highest ? largest : ~largest}));
}

/// What an unsorted segment starts from, and so holds if it gets no row.
Value* neutral_element(Builder& b, std::string_view reduction, DType dtype) {
  if (reduction == "max" || reduction == "min") return limit_of(b, dtype, reduction == "min");
  return b.scalar(dtype, reduction == "mul" ? 1 : 0);
}

/// `ids` is a vector with the segment of each row, and `count` a scalar.
Value* combine(Builder& b, Value* rows, Value* ids, Value* count, std::string_view reduction, Value* initial) {
  const DType dtype = rows->dtype();
  // ONNX Runtime doesn't scatter 16-bit floats with a reduction.
  const DType carrier = is_float(dtype) && bit_width(dtype) == 16 ? DType::Float32 : dtype;
  Value* shape = b.concat({as_index_list(b, count), b.slice(b.shape_of(rows), 0, 1)}, 0);
  Value* segments = b.fill(shape, b.cast(initial, carrier));
  return b.cast(scatter_rows(b, segments, ids, b.cast(rows, carrier), reduction), dtype);
}

/// The rows that are not kept go to one more segment, which is then cut off.
Value* combine_kept(Builder& b, Value* rows, Value* ids, Value* is_kept, Value* count, std::string_view reduction) {
  Value* targets = b.where(is_kept, ids, count);
  Value* initial = neutral_element(b, reduction, rows->dtype());
  return b.slice(combine(b, rows, targets, b.add(count, b.integer(1)), reduction, initial), 0, 0, -1);
}

/// One more than the highest id, or 0 if there are none.
Value* segment_count(Builder& b, Value* ids) {
  Value* padded = b.concat({b.cast(ids, DType::Int64), b.ints({-1})}, 0);
  return b.add(b.reduce("ReduceMax", padded, {0}, false), b.integer(1));
}

/// How many rows each segment gets, shaped to broadcast with the segments.
Value* rows_per_segment(Builder& b, Value* ids, Value* count, Value* segments) {
  Value* ones = b.fill(b.shape_of(ids), b.integer(1));
  return align_leading(b, combine(b, ones, ids, count, "add", b.integer(0)), segments);
}

/// `kind` is a reduction of ScatterElements, "mean" or "sqrtn". A segment without rows is 0, or 1 for a product.
Value* combine_sorted(Builder& b, Value* rows, Value* ids, Value* count, std::string_view kind) {
  const DType dtype = rows->dtype();
  if (kind == "max" || kind == "min") {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    Value* initial =
        is_float(dtype) ? b.scalar(dtype, kind == "min" ? kInfinity : -kInfinity) : neutral_element(b, kind, dtype);
    Value* extremes = combine(b, rows, ids, count, kind, initial);
    return select(b, b.cast(rows_per_segment(b, ids, count, extremes), DType::Bool), extremes, b.scalar(dtype, 0));
  }
  const std::string_view reduction = kind == "mul" ? kind : "add";
  Value* combined = combine(b, rows, ids, count, reduction, neutral_element(b, reduction, dtype));
  if (kind == reduction) return combined;
  Value* divisor = b.cast(b.op("Max", {rows_per_segment(b, ids, count, combined), b.integer(1)}), dtype);
  return widened_op(b, "Div", {combined, kind == "sqrtn" ? b.op("Sqrt", {divisor}) : divisor});
}

template <OpName kind>
Outputs sorted_segments(Context& c) {
  return combine_sorted(c, c.input(0), c.input(1), segment_count(c, c.input(1)), kind.view());
}

template <OpName kind>
Outputs sparse_segments(Context& c) {
  c.ignore("sparse_gradient");  // For training.
  Value* count = c.optional_input(3) != nullptr ? as_index(c, c.input(3)) : segment_count(c, c.input(2));
  return combine_sorted(c, c.gather(c.input(0), c.input(1)), c.input(2), count, kind.view());
}

/// A negative id drops its row.
template <OpName reduction>
Outputs unsorted_segments(Context& c) {
  const int64_t rank = c.input(1)->rank();
  Value* rows = merge_axes(c, c.input(0), 0, rank);
  Value* ids = merge_axes(c, c.cast(c.input(1), DType::Int64), 0, rank);
  Value* is_kept = compare(c, "Greater", ids, -1);
  return combine_kept(c, rows, ids, is_kept, as_index(c, c.input(2)), reduction.view());
}

/// Values past the last bin are dropped, and empty weights mean ones. DenseBincount counts each row of a matrix apart.
Outputs bin_count(Context& c) {
  Value* values = c.cast(c.input(0), DType::Int64);
  Value* bins = as_index(c, c.input(1));
  Value* weights = c.input(2);
  const bool is_binary = c.flag("binary_output");
  const bool by_rows = c.source_op() == "DenseBincount" && values->rank() == 2;
  const auto flat = [&](Value* x) { return merge_axes(c, x, 0, x->rank()); };

  Value* ids = values;
  Value* count = bins;
  if (by_rows) {
    ids = c.add(values, c.mul(positions(c, size_of(c, values, 0), 1), bins));
    count = c.mul(size_of(c, values, 0), bins);
  }
  if (is_binary || product(weights->shape()) == 0) weights = c.fill(c.shape_of(values), c.scalar_like(weights, 1));
  Value* is_kept = flat(c.op("Less", {values, bins}));
  ids = flat(ids);
  Value* totals = combine_kept(c, flat(weights), ids, is_kept, count, "add");
  if (is_binary) totals = c.cast(c.cast(totals, DType::Bool), totals->dtype());
  return by_rows ? reshape_to(c, totals, c.concat({c.sizes_of(values, {0}), as_index_list(c, bins)}, 0)) : totals;
}

/// The inputs are lists of indices, and then as many tensors of rows. A row that nothing fills may hold anything.
Outputs stitch(Context& c) {
  const size_t count = c.inputs().size() / 2;
  Values indices;
  Values rows;
  for (size_t i = 0; i < count; ++i) {
    const int64_t rank = c.input(i)->rank();
    indices.push_back(merge_axes(c, c.input(i), 0, rank));
    rows.push_back(merge_axes(c, c.input(count + i), 0, rank));
  }
  Value* ids = c.concat(indices, 0);
  Value* all_rows = c.concat(rows, 0);
  return combine(c, all_rows, ids, segment_count(c, ids), "none", c.scalar_like(all_rows, 0));
}

}  // namespace

Family segment_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Bincount", bin_count},
      {"DenseBincount", bin_count},
      {"DynamicStitch", stitch},
      {"ParallelDynamicStitch", stitch},
      {"SegmentMax", sorted_segments<"max">},
      {"SegmentMean", sorted_segments<"mean">},
      {"SegmentMin", sorted_segments<"min">},
      {"SegmentProd", sorted_segments<"mul">},
      {"SegmentSum", sorted_segments<"add">},
      {"SparseSegmentMean", sparse_segments<"mean">},
      {"SparseSegmentMeanWithNumSegments", sparse_segments<"mean">},
      {"SparseSegmentSqrtN", sparse_segments<"sqrtn">},
      {"SparseSegmentSqrtNWithNumSegments", sparse_segments<"sqrtn">},
      {"SparseSegmentSum", sparse_segments<"add">},
      {"SparseSegmentSumWithNumSegments", sparse_segments<"add">},
      {"UnsortedSegmentMax", unsorted_segments<"max">},
      {"UnsortedSegmentMin", unsorted_segments<"min">},
      {"UnsortedSegmentProd", unsorted_segments<"mul">},
      {"UnsortedSegmentSum", unsorted_segments<"add">},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
