// Operators that look up, scatter, sort and select.
#include <array>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/lookup.hpp"
#include "formats/tflite/read/ops/call.hpp"

namespace netgraft::tflite {
namespace {

Outputs gather(Call& call) {
  Context& c = call.c;
  const int64_t axis = c.int_attr("axis", 0);
  const int64_t batch_axes = c.int_attr("batch_dims", 0);
  if (axis == 0 && batch_axes == 0 && call.input_scales(0)) return call.rows_of(0, c.cast(c.input(1), DType::Int64));
  return call.tf("GatherV2", {call.real(0), c.input(1), c.integer(axis)}, {{"batch_dims", batch_axes}});
}

Outputs embedding_lookup(Call& call) { return call.rows_of(1, call.c.input(0)); }

/// The operands are the ids, the coordinates of each, the shape that those lie in, a weight for each, and the table.
Outputs sparse_embedding_lookup(Call& call) {
  enum { kSum, kMean, kRootOfSquares };
  Context& c = call.c;
  const int64_t combiner = c.int_attr("combiner", kSum);
  require(combiner >= kSum && combiner <= kRootOfSquares, "its combiner {} is unknown", combiner);
  Value* places = c.slice(c.input(1), 1, 0, -1);
  Value* leading = c.slice(c.cast(c.input(2), DType::Int64), 0, 0, -1);
  const auto summed = [&](Value* terms) {
    return call.tf("ScatterNd", {c.cast(places, DType::Int64), terms,
                                 c.concat({leading, c.sizes_of(terms, axis_range(1, terms->rank()))}, 0)});
  };
  Value* rows = call.rows_of(4, c.input(0));
  Value* weights = align_leading(c, c.input(3), rows);
  Value* sums = summed(c.mul(rows, weights));
  if (combiner == kSum) return sums;
  Value* totals = combiner == kMean ? summed(weights) : c.op("Sqrt", {summed(c.mul(weights, weights))});
  Value* counts = summed(c.fill(c.shape_of(weights), c.real(1)));
  return c.where(compare(c, "Greater", counts, 0), c.div(sums, totals), sums);
}

/// Its keys are integers, and a missing one gives zeros.
Outputs hashtable_lookup(Call& call) {
  Context& c = call.c;
  Value* matches = c.cast(c.op("Equal", {c.unsqueeze(c.input(0), {1}), c.input(1)}), DType::Int32);
  Value* hits = c.reduce("ReduceMax", matches, {1}, false);
  Value* rows = c.gather(call.real(2), c.op("ArgMax", {matches}, {{"axis", 1}, {"keepdims", 0}}));
  Value* nothing = rows->dtype() == DType::String ? c.constant(Tensor::of_strings({}, {""})) : c.scalar_like(rows, 0);
  return {select(c, align_leading(c, c.cast(hits, DType::Bool), rows), rows, nothing), c.cast(hits, DType::UInt8)};
}

/// The reader has put the table's keys and values in the place of its handle.
Outputs hashtable_find(Context& c) {
  return tensorflow::look_up(c, c.constant_input(0, "keys"), c.input(1), c.input(2), c.input(3));
}

Outputs hashtable_size(Context& c) { return c.ints({tensorflow::distinct_count(c.constant_input(0, "keys"))}); }

Outputs one_hot(Call& call) {
  Context& c = call.c;
  const Values operands{c.input(0), as_scalar(c, c.input(1)), as_scalar(c, call.real(2)), as_scalar(c, call.real(3))};
  return call.tf("OneHot", operands, {{"axis", c.int_attr("axis", 0)}});
}

Outputs top_k(Call& call) {
  Values results = call.tf_n("TopKV2", {call.real(0), call.c.cast(as_scalar(call.c, call.c.input(1)), DType::Int32)});
  if (results.size() > 1) results[1] = call.c.cast(results[1], call.output_type(1));
  return results;
}

Outputs unique(Call& call) { return call.tf_n("Unique", call.reals(), {{"out_idx", call.output_type(1)}}); }

/// Unlike TensorFlow, it drops a box whose overlap equals the threshold, and does so while scores decay too.
template <OpName op>
Outputs suppression(Call& call) {
  Context& c = call.c;
  Values operands = call.reals();
  const Reals threshold = c.constant_input(3, "threshold of overlap").reals();
  require(threshold.size() == 1 && threshold[0] >= 0, "its threshold of overlap must be one number from 0 to 1");
  operands[3] = c.real(std::nextafter(static_cast<float>(threshold[0]), 0.0F));
  Attributes attributes{{"pad_to_max_output_size", 1}};
  if (op.view().ends_with("V5")) attributes.set({"also_suppresses", 1});
  require(threshold[0] > 0, "with a threshold of 0 for the overlap, it keeps one box at most; that is not supported");
  return call.tf_n(op.view(), operands, attributes);
}

}  // namespace

Family indexing_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"EMBEDDING_LOOKUP", moving<embedding_lookup, 1>},
      {"EMBEDDING_LOOKUP_SPARSE", on_reals<sparse_embedding_lookup>},
      {"GATHER", moving<gather>},
      {"GATHER_ND", moving<as_tf<"GatherNd">>},
      {"HASHTABLE_FIND", hashtable_find},
      {"HASHTABLE_LOOKUP", moving<hashtable_lookup, 2>},
      {"HASHTABLE_SIZE", hashtable_size},
      {"NON_MAX_SUPPRESSION_V4", on_reals<suppression<"NonMaxSuppressionV4">>},
      {"NON_MAX_SUPPRESSION_V5", on_reals<suppression<"NonMaxSuppressionV5">>},
      {"ONE_HOT", on_reals<one_hot>},
      {"SCATTER_ND", on_reals<as_tf<"ScatterNd">>},
      {"SEGMENT_SUM", on_reals<as_tf<"SegmentSum">>},
      {"SPARSE_TO_DENSE", on_reals<as_tf<"SparseToDense">>},
      {"TOPK_V2", moving<top_k>},
      {"UNIQUE", moving<unique>},
      {"UNSORTED_SEGMENT_MAX", on_reals<as_tf<"UnsortedSegmentMax">>},
      {"UNSORTED_SEGMENT_MIN", on_reals<as_tf<"UnsortedSegmentMin">>},
      {"UNSORTED_SEGMENT_PROD", on_reals<as_tf<"UnsortedSegmentProd">>},
      {"UNSORTED_SEGMENT_SUM", on_reals<as_tf<"UnsortedSegmentSum">>},
      {"WHERE", on_reals<as_tf<"Where">>},
  });
  return kTranslators;
}

}  // namespace netgraft::tflite
