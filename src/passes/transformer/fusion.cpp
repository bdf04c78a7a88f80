#include "passes/transformer/fusion.hpp"

#include "analysis/claims.hpp"
#include "analysis/rounding.hpp"
#include "builder/tensors.hpp"
#include "ir/edit.hpp"
#include "onnx/schema.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

class StandardOperators final : public FusedOperators {
 public:
  Value* attention(Builder& b, const AttentionOperands& operands) override {
    Values inputs{operands.queries.by_heads(b), operands.keys.by_heads(b), operands.values.by_heads(b), operands.bias};
    // From opset 24 on, a mask of one column would be padded, and not broadcast.
    if (inputs[3] != nullptr && inputs[3]->dim(3) != inputs[1]->dim(2))
      inputs[3] = b.op("Expand", {inputs[3], b.sizes_of(inputs[1], {2})});
    Value* y = b.op("Attention", inputs, {{"scale", operands.scale}});
    return operands.kept_rows != nullptr ? b.mul(y, operands.kept_rows) : y;
  }

  Value* rms_norm(Builder& b, const RmsNorm& norm) override {
    return b.op("RMSNormalization", {norm.x, norm.scale}, {{"epsilon", norm.epsilon}});
  }

  Value* rotation(Builder& b, const Rotation& rotation) override {
    return b.op("RotaryEmbedding", {rotation.x, rotation.cosines, rotation.sines});
  }
};

class Fusion {
 public:
  Fusion(Model& model, FusedOperators& operators) : model_(model), operators_(operators), sensitivity_(*model.graph) {}

  FusionCounts run() {
    // An attention looks at what made its operands, so it comes last.
    const std::vector<Node*> nodes = model_.graph->all_nodes();
    for (Node* node : nodes) {
      if (const auto norm = rms_norm_at(*node)) fuse(*norm);
      if (const auto rotation = rotation_at(*node)) fuse(*node, *rotation);
    }
    for (Node* node : nodes) {
      if (!may_be_attention(*node)) continue;
      const std::expected<void, std::string> outcome = fuse_attention(*node);
      ++(outcome ? counts_.attentions : counts_.unfused_attentions);
      if (!outcome) log::verbose("The attention at {} is not fused: {}", node->describe(), outcome.error());
    }
    erase_dead_code(*model_.graph);
    return counts_;
  }

 private:
  void replace(Value* old, Value* result) {
    sensitivity_.inherit(result, old);
    hand_over(old, result);
  }

  void fuse(RmsNorm norm) {
    if (!sensitivity_.may_move(norm.result)) return;
    Builder b = Builder::before(*norm.result->producer(), model_.opset());
    if (norm.scale == nullptr) norm.scale = b.fill(b.sizes_of(norm.x, {-1}), b.real(1));
    replace(norm.result, operators_.rms_norm(b, norm));
    ++counts_.others;
  }

  void fuse(Node& sum, Rotation rotation) {
    if (!sensitivity_.may_move(sum.output())) return;
    Builder b = Builder::before(sum, model_.opset());
    const Value* x = rotation.x;
    for (Value** table : {&rotation.cosines, &rotation.sines}) {
      Value* half = b.slice(b.squeeze(with_rank(b, *table, 4), {1}), 2, 0, x->dim(3).value() / 2);
      if (half->dim(0) != x->dim(0) || half->dim(1) != x->dim(2))
        half = b.op("Expand", {half, b.concat({b.sizes_of(rotation.x, {0, 2}), b.ints({1})}, 0)});
      *table = half;
    }
    replace(sum.output(), operators_.rotation(b, rotation));
    ++counts_.others;
  }

  std::expected<void, std::string> fuse_attention(Node& softmax) {
    const auto attention = attention_around(softmax, model_.opset());
    if (!attention) return std::unexpected(attention.error());
    Value* old = attention->mixture->output();
    if (!sensitivity_.may_move(old)) return std::unexpected("the last bits of its result matter to a later node");
    Builder b = Builder::before(*attention->mixture, model_.opset());
    const auto operands = attention_operands(b, *attention);
    if (!operands) return std::unexpected(operands.error());
    replace(old, in_shape_of_mixture(b, operators_.attention(b, *operands), *attention));
    return {};
  }

  Model& model_;
  FusedOperators& operators_;
  Sensitivity sensitivity_;
  FusionCounts counts_;
};

}  // namespace

FusionCounts fuse_transformer_blocks(Model& model, FusedOperators& operators) {
  // The fused operators check the shapes that they get, so here two inputs' equal labels may be believed.
  const bool has_attention =
      std::ranges::any_of(model.graph->all_nodes(), [](Node* n) { return may_be_attention(*n); });
  const bool believes_labels = has_attention && infer_with_labels(model);
  const FusionCounts counts = Fusion(model, operators).run();
  if (believes_labels) infer_without_claims(model);
  return counts;
}

FusionCounts fuse_standard_blocks(Model& model) {
  StandardOperators operators;
  return exists_at("Attention", model.opset()) ? fuse_transformer_blocks(model, operators) : FusionCounts();
}

}  // namespace netgraft
