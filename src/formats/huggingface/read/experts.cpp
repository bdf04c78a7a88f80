#include "formats/huggingface/read/experts.hpp"

#include "builder/indexing.hpp"
#include "platform/error.hpp"

namespace netgraft::huggingface {

Value* mixture_of_experts(Network& net, Value* x, const Routing& routing,
                          const std::function<Value*(Value* rows, int64_t expert)>& run_expert) {
  require(routing.chosen <= routing.experts, "config.json chooses {} of {} experts", routing.chosen, routing.experts);
  Builder& b = net.b;
  Value* rows = merge_axes(b, x, 0, 2);
  Value* scores = b.op("Softmax", {net.linear(rows, routing.gate, routing.experts, Bias::No)}, {{"axis", -1}});
  // With a spare row, since ONNX Runtime's TopK divides by the number of rows.
  Values best = b.op_n("TopK", {b.pad(scores, {1, 0, 0, 0}), b.ints({routing.chosen})}, 2, {{"axis", -1}});
  for (Value*& part : best) part = b.slice(part, 0, 1);
  Value* shares = routing.renormalizes ? b.div(best[0], b.reduce("ReduceSum", best[0], {1}, true)) : best[0];

  // A slot is one choice of one token. In the order of their experts, the slots can be split among those.
  Value* choices = merge_axes(b, best[1], 0, 2);
  Value* serves = b.op("Equal", {positions(b, b.integer(routing.experts), 1), choices});
  Value* slots = b.gather(b.op("NonZero", {serves}), b.integer(1));
  Value* counts = b.reduce("ReduceSum", b.cast(serves, DType::Int64), {1}, false);
  Values parts = b.op_n("Split", {b.gather(rows, b.div(slots, b.integer(routing.chosen))), counts}, routing.experts,
                        {{"axis", 0}});
  for (int64_t expert = 0; expert < routing.experts; ++expert) parts[expert] = run_expert(parts[expert], expert);

  net.enter(routing.gate, "Mixture");
  Value* order = b.op("ScatterElements", {choices, slots, positions(b, size_of(b, choices, 0))});
  Value* results = b.gather(b.concat(parts, 0), reshape_to(b, order, b.shape_of(shares)));
  Value* sums = b.reduce("ReduceSum", b.mul(results, b.unsqueeze(shares, {2})), {1}, false);
  return reshape_to(b, sums, b.shape_of(x));
}

}  // namespace netgraft::huggingface
