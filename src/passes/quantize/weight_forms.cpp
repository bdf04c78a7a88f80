#include "passes/quantize/weight_forms.hpp"

#include "analysis/kernels/kernels.hpp"
#include "analysis/runtime_operators.hpp"
#include "builder/runtime_nodes.hpp"
#include "builder/tensors.hpp"

namespace netgraft {
namespace {

Tensor flipped(const Tensor& matrix) { return transposed(matrix, {1, 0}); }

/// Products take [terms, channels]. A table that none reads stays by entries, so that each lies in one place.
std::vector<Tensor> laid_out(const WeightMatrix& matrix, std::vector<Tensor> tensors) {
  if (!matrix.products.empty()) std::ranges::transform(tensors, tensors.begin(), flipped);
  return tensors;
}

/// The entries of what laid_out() gave, as [..., terms].
Value* entries(Builder& b, Value* stored, Value* indices, const WeightMatrix& matrix) {
  if (matrix.products.empty()) return b.gather(stored, indices);
  return with_axes_last(b, b.gather(stored, indices, 1), {0});
}

/// ONNX Runtime fuses these nodes when it loads them.
class DynamicForm final : public WeightForm {
 public:
  CodeFormat code_format(const WeightMatrix& matrix) const override {
    if (!matrix.products.empty()) return {-kUnsaturatedSteps, kUnsaturatedSteps, matrix.terms(), true};
    return {-127, 127, matrix.terms(), false};
  }

  std::vector<Tensor> stored(const WeightMatrix& matrix, const Tensor& rows, const BlockScales& scales) const override {
    const Tensor codes = integer_codes(rows, scales, code_format(matrix));
    return {laid_out(matrix, {codes})[0], scales.scales.reshaped({matrix.channels()})};
  }

  Value* product(Builder& b, Value* x, const WeightMatrix& /*matrix*/, const Values& stored) const override {
    const Values rounded = b.op_n("DynamicQuantizeLinear", {x}, 3);
    Value* sums = b.cast(b.op("MatMulInteger", {rounded[0], stored[0], rounded[2]}), DType::Float32);
    return b.mul(sums, b.mul(rounded[1], stored[1]));
  }

  Value* lookup(Builder& b, Value* indices, const WeightMatrix& matrix, const Values& stored) const override {
    Value* codes = b.cast(entries(b, stored[0], indices, matrix), DType::Float32);
    return b.mul(codes, b.unsqueeze(b.gather(stored[1], indices), {-1}));
  }
};

class BlockForm : public WeightForm {
 public:
  /// `lowest_code` is the first of the 16 that 4 bits have.
  BlockForm(const WeightOptions& options, int lowest_code)
      : block_(options.block), scheme_(options.scheme), lowest_code_(lowest_code) {}

  CodeFormat code_format(const WeightMatrix& matrix) const override {
    const DType scale_type = matrix.weights->dtype() == DType::Float16 ? DType::Float16 : DType::Float32;
    if (has_4_bits(matrix)) return {lowest_code_, lowest_code_ + 15, block_of(matrix), true, scale_type};
    return {-127, 127, block_of(matrix), false, scale_type};
  }

 protected:
  bool has_4_bits(const WeightMatrix& matrix) const { return scheme_ == WeightScheme::Blocks4 && !matrix.is_sensitive; }

  int64_t block_of(const WeightMatrix& matrix) const {
    return block_.value_or(has_4_bits(matrix) || matrix.terms() % 64 != 0 ? 32 : 64);
  }

  Tensor scales_of(const WeightMatrix& matrix, const BlockScales& scales) const {
    return converted(scales.scales, code_format(matrix).scale_type);
  }

 private:
  std::optional<int64_t> block_;
  WeightScheme scheme_;
  int lowest_code_;
};

class StandardBlocks final : public BlockForm {
 public:
  explicit StandardBlocks(const WeightOptions& options) : BlockForm(options, 0) {}

  std::vector<Tensor> stored(const WeightMatrix& matrix, const Tensor& rows, const BlockScales& scales) const override {
    const Tensor codes = integer_codes(rows, scales, code_format(matrix));
    if (!scales.zero_points) return laid_out(matrix, {codes, scales_of(matrix, scales)});
    std::vector<Tensor> tensors = laid_out(matrix, {codes, scales_of(matrix, scales), *scales.zero_points});
    for (const size_t i : {0, 2}) tensors[i] = packed_nibbles(tensors[i], DType::UInt4, tensors[i].shape());
    return tensors;
  }

  Value* product(Builder& b, Value* x, const WeightMatrix& matrix, const Values& stored) const override {
    // ONNX Runtime fails to load a DequantizeLinear of weights from an outer graph.
    Graph& owner = stored[0]->graph();
    Builder outer(owner, b.opset(), owner.first());
    Builder& place = &owner == &b.graph() ? b : outer;
    return b.op("MatMul", {x, place.op("DequantizeLinear", stored, {{"axis", 0}, {"block_size", block_of(matrix)}})});
  }

  Value* lookup(Builder& b, Value* indices, const WeightMatrix& matrix, const Values& stored) const override {
    // One scale alone would be taken for the whole tensor's.
    if (indices->rank() == 0) return b.squeeze(lookup(b, b.unsqueeze(indices, {0}), matrix, stored), {0});
    const Values operands{entries(b, stored[0], indices, matrix), entries(b, stored[1], indices, matrix)};
    return b.op("DequantizeLinear", operands, {{"axis", indices->rank()}, {"block_size", block_of(matrix)}});
  }
};

class RuntimeBlocks final : public BlockForm {
 public:
  /// Zero points would make the products 15% slower.
  explicit RuntimeBlocks(const WeightOptions& options) : BlockForm(options, -8) {}

  std::vector<Tensor> stored(const WeightMatrix& matrix, const Tensor& rows, const BlockScales& scales) const override {
    const int64_t channels = matrix.channels();
    const int64_t blocks = scales.scales.shape()[1];
    const int64_t block = block_of(matrix);
    const Tensor codes = unsigned_padded_codes(rows, scales, code_format(matrix));
    if (has_4_bits(matrix))
      return {packed_nibbles(codes, DType::UInt8, {channels, blocks, block / 2}), scales_of(matrix, scales)};
    return {matrix.products.empty() ? codes : codes.reshaped({channels, blocks, block}), scales_of(matrix, scales)};
  }

  Value* product(Builder& b, Value* x, const WeightMatrix& matrix, const Values& stored) const override {
    constexpr int64_t kActivationsIn8Bits = 4;
    Values operands{x};
    operands.insert(operands.end(), stored.begin(), stored.end());
    return runtime_op(b, "MatMulNBits", operands,
                      {{"K", matrix.terms()},
                       {"N", matrix.channels()},
                       {"bits", has_4_bits(matrix) ? 4 : 8},
                       {"block_size", block_of(matrix)},
                       {"accuracy_level", kActivationsIn8Bits}});
  }

  Value* lookup(Builder& b, Value* indices, const WeightMatrix& matrix, const Values& stored) const override {
    Value* table = stored[0];
    const Ints shape{matrix.channels(), table->constant->count() / matrix.channels()};
    if (table->rank() == 3) {
      // Unfolded, so that the file holds the weights once.
      table = b.begin("Reshape", {table, b.ints(shape)}, 1)->output();
      table->type = {DType::UInt8, to_shape(shape)};
    }
    Value* y = runtime_op(b, "GatherBlockQuantized", {table, indices, stored[1]},
                          {{"bits", 8}, {"block_size", block_of(matrix)}});
    return shape[1] == matrix.terms() ? y : b.slice(y, -1, 0, matrix.terms());
  }
};

}  // namespace

std::unique_ptr<WeightForm> weight_form_for(const WeightOptions& options) {
  if (options.scheme == WeightScheme::Dynamic8) return std::make_unique<DynamicForm>();
  if (options.form == IntegerForm::Runtime) return std::make_unique<RuntimeBlocks>(options);
  return std::make_unique<StandardBlocks>(options);
}

}  // namespace netgraft
