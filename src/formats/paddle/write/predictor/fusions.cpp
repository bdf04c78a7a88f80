// Paddle's fusions check too little. Those that ordinary networks need are left in the forms that are right, and an
// assign keeps all other pairs apart.
#include "formats/paddle/write/predictor/steps.hpp"
#include "formats/paddle/write/primitives.hpp"

namespace netgraft::paddle {
namespace {

/// The producer, if `reader` is all that reads the value, so that Paddle may fuse the two.
const Node* feeder(const Node& reader, size_t index) {
  const Value* x = reader.input(index);
  const bool is_alone = x->producer() != nullptr && x->uses().size() <= reader.inputs().size() &&
                        std::ranges::all_of(x->uses(), [&](const Use& use) { return use.user == &reader; });
  return is_alone ? x->producer() : nullptr;
}

bool is_fed_by(const Node& reader, std::initializer_list<std::string_view> ops) {
  const Node* producer = feeder(reader, 0);
  return producer != nullptr && is_any(*producer, ops);
}

/// The convolution whose bias the node adds.
const Node* biased_convolution(const Node& node) {
  const Node* convolution = node.op == "add" ? feeder(node, 0) : nullptr;
  if (convolution == nullptr || !is_convolution(*convolution) || !is_stored(node.input(1))) return nullptr;
  Shape channels(node.output()->rank(), 1);
  channels[1] = convolution->output()->dim(1);
  return node.input(1)->shape() == channels ? convolution : nullptr;
}

bool is_convolution_or_bias(const Node& node) { return is_convolution(node) || biased_convolution(node) != nullptr; }

bool takes_activation(const Node& node) {
  return is_convolution(node) || is_any(node, {"add", "batch_norm", "matmul", "multiply", "softplus", "subtract"});
}

/// Any stored term is taken for a bias, and any other is read as if it had the shape of the result.
bool adds_wrongly(const Node& producer, const Node& add, size_t side) {
  const Value* term = add.input(1 - side);
  const bool is_residual = term != add.input(side) && !is_stored(term) && term->shape() == producer.output()->shape();
  if (is_convolution_or_bias(producer)) return !is_residual && biased_convolution(add) != &producer;
  // A product that has taken in the merging of its heads would read the term in the order before that.
  if (producer.op == "reshape")
    return is_fed_by(producer, {"transpose"}) && is_fed_by(*feeder(producer, 0), {"matmul"});
  if (producer.op != "matmul") return false;
  // With one row, even a residual is taken for the bias of an fc, which keeps the first weights that it sees.
  const bool looks_dense = producer.input(1)->rank() == 2 && term->rank() == 2 && term->dim(0) == 1;
  return !is_dense_bias(add) && (!is_residual || looks_dense);
}

bool activates_wrongly(const Node& producer, const Node& activation, ProgramFormat format) {
  // A second activation replaces the first.
  if (is_activation(producer)) return true;
  if (activation.op != "leaky_relu") return false;
  // Paddle 3.3 widened the slope to a double, and crashes where PIR's fusions read it as a float. And in one process,
  // its predictor reuses the convolution that a ProgramDesc's has cached, so these two must agree.
  return format == ProgramFormat::Pir ? takes_activation(producer) : is_convolution(producer);
}

const Ints& permutation(const Node& transpose) { return transpose.attributes.ints("perm"); }

/// Whether both operands have the same batch and heads, so that the product broadcasts nothing.
bool pairs_heads(const Node& product) {
  const Shape& left = product.input(0)->shape();
  const Shape& right = product.input(1)->shape();
  return left.size() == right.size() && left[0] == right[0] && left[1] == right[1];
}

/// Attention's way of splitting heads off. The fused product works out its strides only for that.
bool splits_heads(const Node& transpose, const Node& product) {
  return permutation(transpose) == Ints{0, 2, 1, 3} && transpose.input(0)->producer()->input(1)->constant &&
         transpose.output()->dim(3).constant() > 1 && pairs_heads(product);
}

/// The same for the way back.
bool merges_heads(const Node& transpose, const Node& reshape) {
  const Shape& from = transpose.output()->shape();
  return permutation(transpose) == Ints{0, 2, 1, 3} && pairs_heads(*transpose.input(0)->producer()) &&
         reshape.output()->shape() == Shape{from[0], from[1], from[2] * from[3]};
}

/// Paddle takes a reshape, a transpose and a reshape for a shuffle of channels whatever happens to the other axes.
bool shuffles_channels(const Node& transpose, const Node& reshape) {
  const Shape& image = transpose.input(0)->producer()->input(0)->shape();
  const Shape& split = transpose.input(0)->shape();
  return permutation(transpose) == Ints{0, 2, 1, 3, 4} && reshape.output()->shape() == image && image.size() == 4 &&
         split[0] == image[0] && split[3] == image[2] && split[4] == image[3] && to_ints(std::span(split).subspan(1));
}

bool reshapes_wrongly(const Node& producer, const Node& reshape, ProgramFormat format) {
  if (format == ProgramFormat::Pir) {
    // The fused operators state the wrong shape.
    return producer.op == "transpose" || (producer.op == "matmul" && is_fed_by(producer, {"reshape"}));
  }
  // The fused operators don't read a shape at run time. An fc may have taken in an activation.
  if (!reshape.input(1)->constant) return is_any(producer, {"add", "transpose"}) || is_activation(producer);
  if (producer.op != "transpose") return false;
  if (is_fed_by(producer, {"matmul"})) return !merges_heads(producer, reshape);
  return is_fed_by(producer, {"reshape"}) && producer.output()->rank() == 5 && reshape.output()->rank() == 4 &&
         !shuffles_channels(producer, reshape);
}

/// No pass looks at the type, and the fused operators take only float32.
bool may_fuse(const Node& producer, const Node& reader) {
  if (is_activation(reader)) return takes_activation(producer);
  if (is_any(reader, {"add", "batch_norm"})) return is_convolution(producer) || producer.op == "matmul";
  if (reader.op == "transpose") return producer.op == "squeeze";
  if (reader.op == "unsqueeze") return is_any(producer, {"multiply", "transpose"});
  return is_any(reader, {"matmul", "reshape"}) && producer.op == "transpose";
}

bool fuses_wrongly(const Node& producer, const Node& reader, size_t index, ProgramFormat format) {
  if (reader.op == "scale") return has_onednn_kernel(producer);
  if (producer.output()->dtype() != DType::Float32) return may_fuse(producer, reader);
  if (is_activation(reader)) return activates_wrongly(producer, reader, format);
  if (reader.op == "add") return adds_wrongly(producer, reader, index);
  // The simplifier has folded those that can be. Paddle would scale a filter that others share.
  if (reader.op == "batch_norm") return is_convolution_or_bias(producer);
  if (reader.op == "reshape") return reshapes_wrongly(producer, reader, format);
  if (reader.op == "matmul")
    return producer.op == "transpose" && is_fed_by(producer, {"reshape"}) && !splits_heads(producer, reader);
  // In PIR the fused operators state the wrong shape, and a fused unsqueeze takes any layout for the plain one.
  return (format == ProgramFormat::Pir || reader.op == "unsqueeze") && may_fuse(producer, reader);
}

/// Paddle moves an activation through a concat into the convolutions before it. PIR's pass stops with an error there,
/// and a ProgramDesc's overlooks their other readers and activations. So the move is made here.
void activate_parts(Node& activation) {
  Node& concat = *activation.input(0)->producer();
  for (size_t i = 0; i < concat.inputs().size(); ++i) {
    Value* part = concat.input(i);
    concat.set_input(i, insert(concat, activation.op, {part}, part->type, activation.attributes));
  }
  concat.output()->name = activation.output()->name;
  activation.output()->replace_uses_with(concat.output());
  activation.graph().erase(activation);
}

bool may_be_fused_convolution(const Value* x) {
  return x->producer() != nullptr &&
         (is_convolution(*x->producer()) || is_activation(*x->producer()) || x->producer()->op == "add");
}

void separate_from_concat(Node& activation) {
  const Node* concat = made_by(activation.input(0), {"concat"});
  if (concat == nullptr || !std::ranges::all_of(concat->inputs(), may_be_fused_convolution)) return;
  if (concat->output()->has_one_use() && &concat->graph() == &activation.graph()) {
    activate_parts(activation);
  } else {
    copy_operand(activation, 0);
  }
}

}  // namespace

void prevent_wrong_fusions(Graph& graph, ProgramFormat format) {
  for (Node* node : graph.all_nodes()) {
    if (is_activation(*node)) separate_from_concat(*node);
  }
  for (Node* node : graph.all_nodes()) {
    if (!node->regions().empty()) continue;
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      Value* x = node->input(i);
      if (x == nullptr) continue;
      if (node->op == "concat") {
        // A ProgramDesc's passes crash on a part that no operator has made.
        if (format == ProgramFormat::ProgramDesc && x->constant && !is_literal(x)) copy_operand(*node, i);
      } else if (i == 0 || is_any(*node, {"add", "matmul"})) {
        const Node* producer = feeder(*node, i);
        if (producer != nullptr && fuses_wrongly(*producer, *node, i, format)) copy_result(x);
      }
    }
  }
}

}  // namespace netgraft::paddle
