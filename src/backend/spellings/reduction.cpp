// Reductions in terms of sums and extremes.
#include "backend/spellings.hpp"
#include "builder/statistics.hpp"

namespace netgraft::spellings {
namespace {

Value* total(Mapping& c, Value* x) { return c.reduce("ReduceSum", x, c.reduced_axes(), c.keeps_axes()); }

/// Computes in floats, as the operators that take a root or a logarithm do for integers too.
template <Value* (*compute)(Mapping&, Value*)>
Outputs in_floats(Mapping& c) {
  return c.cast(compute(c, c.cast(c.input(), is_float(c.input()->dtype()) ? c.input()->dtype() : c.rules.widest_float)),
                c.output()->dtype());
}

Value* euclidean(Mapping& c, Value* x) { return c.op("Sqrt", {total(c, c.mul(x, x))}); }

Value* log_of_sum(Mapping& c, Value* x) { return c.op("Log", {total(c, x)}); }

Value* log_sum_exp(Mapping& c, Value* x) { return logarithm_of_exponentials(c, x, c.reduced_axes(), c.keeps_axes()); }

Outputs sum_of_sizes(Mapping& c) { return total(c, c.op("Abs", {c.input()})); }

Outputs sum_of_squares(Mapping& c) { return total(c, c.mul(c.input(), c.input())); }

Outputs log_softmax(Mapping& c) {
  Value* shifted = c.sub(c.input(), c.reduce("ReduceMax", c.input(), {c.axis(-1)}, true));
  return c.sub(shifted, c.op("Log", {c.reduce("ReduceSum", c.op("Exp", {shifted}), {c.axis(-1)}, true)}));
}

Outputs hardmax(Mapping& c) {
  const int64_t axis = c.axis(-1);
  Value* place = c.op("ArgMax", {c.input()}, {{"axis", axis}, {"keepdims", false}});
  return c.cast(one_hot_mask(c, place, size_of(c, c.input(), axis), axis), c.input()->dtype());
}

}  // namespace

Mappers reduction_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"ReduceL1", sum_of_sizes},
      {"ReduceL2", in_floats<euclidean>},
      {"ReduceLogSum", in_floats<log_of_sum>},
      {"ReduceLogSumExp", in_floats<log_sum_exp>},
      {"ReduceSumSquare", sum_of_squares},
      {"LogSoftmax", log_softmax},
      {"Hardmax", hardmax},
      {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::spellings
