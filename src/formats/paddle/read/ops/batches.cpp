#include "formats/paddle/read/ops/batches.hpp"

#include <algorithm>

#include "builder/indexing.hpp"
#include "platform/error.hpp"

namespace netgraft::paddle {

void require_one_image(const Value* batch) {
  require(batch->dim(0) == 1,
          "it tells the rows of a batch apart by their LoD, which ONNX lacks, so the batch must be 1; pass "
          "--batch-size 1");
}

const Value* model_images(const Builder& b) {
  const Graph* graph = &b.graph();
  while (graph->parent() != nullptr) graph = &graph->parent()->graph();
  const auto found = std::ranges::find_if(graph->inputs(), [](Value* x) { return x->has_rank() && x->rank() == 4; });
  require(found != graph->inputs().end(), "it tells the rows of a batch apart by their LoD, which ONNX lacks");
  return *found;
}

Value* rows_per_image(Builder& b, Value* images, Value* batch) {
  Value* belongs = b.op("Equal", {positions(b, batch, 1), images});
  return b.reduce("ReduceSum", b.cast(belongs, DType::Int32), {1}, false);
}

Value* floats(Builder& b, const Reals& values) {
  return b.constant(Tensor::of_reals(DType::Float32, {std::ssize(values)}, values));
}

}  // namespace netgraft::paddle
