#include "formats/tflite/read/storage.hpp"

#include "analysis/kernels/half.hpp"
#include "analysis/kernels/vectors.hpp"
#include "analysis/traits.hpp"
#include "ir/edit.hpp"

namespace netgraft::tflite {
namespace {

Value* plus_128(const Value& constant) {
  const auto fill = [](char* out, std::span<const Tensor> operands, int64_t first, int64_t count) {
    const Bytes codes = operands[0].part(first, count);
    vectorized([=, in = codes.data()] {
      for (int64_t i = 0; i < count; ++i) out[i] = static_cast<char>(in[i] ^ 0x80);
    });
  };
  const Tensor& codes = *constant.constant;
  return constant.graph().add_constant(Tensor::computed_in_parts(DType::UInt8, codes.shape(), {&codes, 1}, fill),
                                       constant.name);
}

bool has_signed_zero_point(const Node& node) {
  return node.input(2) != nullptr && node.input(2)->constant && node.input(2)->dtype() == DType::Int8;
}

bool stands_for_codes(const Value* x) {
  while (x->producer() != nullptr && has_any_trait(*x->producer(), {Trait::Reshapes, Trait::Copies}))
    x = x->producer()->input(0);
  return x->produced_by("DequantizeLinear") != nullptr;
}

/// Rounds `x` to the codes of `model`, which changes nothing, for those who read it.
void add_rounding(Value* x, const Node& model, std::span<const Use> readers) {
  const std::vector<Use> uses(readers.begin(), readers.end());
  Node* position = x->producer()->next();
  for (const char* op : {"QuantizeLinear", "DequantizeLinear"}) {
    const Type type{op[0] == 'Q' ? DType::Int8 : DType::Float32, x->type.shape};
    x = x->graph().add_node(op, {x, model.input(1), model.input(2)}, 1, position)->output();
    x->type = type;
  }
  for (const Use& use : uses) use.user->set_input(use.index, x);
}

/// An integer kernel takes and gives one type, so the int8 of the interface meets uint8 in a step of its own.
void recode_at_interface(Node& node) {
  if (!is_quantization(node) || !has_signed_zero_point(node) || !node.input(1)->constant || node.input(1)->rank() != 0)
    return;
  if (node.is("DequantizeLinear") && !node.input(0)->constant &&
      node.input(0)->produced_by("QuantizeLinear") == nullptr)
    add_rounding(node.output(), node, node.output()->uses());
  const Node* layer = node.input(0)->producer();
  if (node.is("QuantizeLinear") && node.output()->is_graph_output() && layer != nullptr &&
      has_trait(*layer, Trait::Product))
    add_rounding(node.input(0), node, std::array{Use{&node, 0}});
}

class UnsignedCodes {
 public:
  void convert(Node& node) {
    if (node.is("QuantizeLinear") && has_signed_zero_point(node)) convert_activations(node);
    if (node.is("DequantizeLinear") && has_signed_zero_point(node) && node.input(0)->constant) convert_weights(node);
  }

 private:
  void shift_operand(Node& node, size_t index) {
    Value*& shifted = shifted_[node.input(index)];
    if (shifted == nullptr) shifted = plus_128(*node.input(index));
    node.set_input(index, shifted);
  }

  void convert_activations(Node& quantizer) {
    Value& codes = *quantizer.output();
    const auto dequantizes = [](const Use& use) {
      return use.user->is("DequantizeLinear") && has_signed_zero_point(*use.user);
    };
    if (!std::ranges::all_of(codes.uses(), dequantizes)) return;
    shift_operand(quantizer, 2);
    for (const Use& use : codes.uses()) shift_operand(*use.user, 2);
    codes.type.dtype = DType::UInt8;
    // The name stands for other numbers in the source.
    if (!codes.name.empty()) codes.name += "_unsigned";
  }

  void convert_weights(Node& dequantizer) {
    const auto may_stay = [](const Use& use) {
      const Node& user = *use.user;
      if (!stands_for_codes(user.input(0))) return true;
      // Depthwise kernels widen first, and are faster with int8.
      return use.index == 1 && user.is("Conv") && user.input(1)->dim(1) == 1 &&
             user.attributes.integer("group", 1) > 1 && user.input(1)->dim(0) == user.attributes.integer("group", 1);
    };
    if (std::ranges::all_of(dequantizer.output()->uses(), may_stay)) return;
    shift_operand(dequantizer, 0);
    shift_operand(dequantizer, 2);
  }

  std::unordered_map<const Value*, Value*> shifted_;
};

}  // namespace

void store_unsigned(Model& model) {
  for (Node* node : model.graph->all_nodes()) recode_at_interface(*node);
  UnsignedCodes codes;
  for (Node* node : model.graph->all_nodes()) codes.convert(*node);
  erase_dead_code(*model.graph);
}

void store_unsigned_and_halved(Model& model) {
  // A Cast takes more room than it saves on fewer.
  constexpr int64_t kFewestWeights = 128;
  for (Graph* graph : model.graph->all_graphs()) {
    for (Value* weights : graph->constants()) {
      if (!weights->constant || weights->dtype() != DType::Float32 || weights->constant->count() < kFewestWeights)
        continue;
      const Tensor halves = halved(*weights->constant, DType::Float16);
      if (!(doubled(halves) == *weights->constant)) continue;
      Node& cast =
          *graph->add_node("Cast", {graph->add_constant(halves, weights->name + "_float16")}, 1, graph->first());
      cast.attributes.set({"to", DType::Float32});
      hand_over(weights, cast.output());
    }
  }
  store_unsigned(model);
}

}  // namespace netgraft::tflite
