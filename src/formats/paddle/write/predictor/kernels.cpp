// What single kernels get wrong.
#include <map>

#include "formats/paddle/write/predictor/steps.hpp"
#include "formats/paddle/write/primitives.hpp"

namespace netgraft::paddle {
namespace {

Type with_unit_axes(const Type& type, int64_t axis, int64_t count) {
  Type result = type;
  result.shape->insert(result.shape->begin() + axis, count, 1);
  return result;
}

void unsqueeze_operand(Node& node, size_t index, int64_t axis, int64_t count) {
  if (count <= 0) return;
  Value* x = node.input(index);
  const Type type = with_unit_axes(x->type, axis, count);
  node.set_input(index, is_literal(x)
                            ? node.graph().add_constant(x->constant->reshaped(*type.fixed_shape()))
                            : insert(node, "unsqueeze", {x}, type, {{"axes", axis_range(axis, axis + count)}}));
}

/// For a node whose result now has these axes of size 1.
void squeeze_result(Node& node, int64_t axis, int64_t count) {
  if (count <= 0) return;
  append(node.output(), with_unit_axes(node.output()->type, axis, count), "squeeze",
         {{"axes", axis_range(axis, axis + count)}});
}

/// oneDNN fails on scalars, and on operands of different ranks.
void fit_arithmetic(Node& node, ProgramFormat format) {
  if (node.op == "add" && node.input(0)->constant) node.set_inputs({node.input(1), node.input(0)});
  if (is_dense_bias(node)) return;
  // The kernel puts the larger operand first, even in a division.
  const bool may_swap = node.op == "divide" && node.input(0)->shape() != node.output()->shape();
  if (may_swap && format == ProgramFormat::ProgramDesc) return compute_in_float64(node);
  const int64_t rank = std::max<int64_t>(node.output()->rank(), 1);
  for (const size_t side : {0, 1}) unsqueeze_operand(node, side, 0, rank - node.input(side)->rank());
  squeeze_result(node, 0, rank - node.output()->rank());
}

/// Products with a vector get the wrong rank, or lose what is fused into them.
void multiply_matrices_only(Node& product) {
  if (product.input(1)->rank() == 1) {
    unsqueeze_operand(product, 1, 1, 1);
    squeeze_result(product, product.output()->rank(), 1);
  }
  if (product.input(0)->rank() == 1) {
    unsqueeze_operand(product, 0, 0, 1);
    squeeze_result(product, product.output()->rank() - 1, 1);
  }
}

/// Whether a result with elements may consist of sums without terms, for which oneDNN writes nothing.
bool may_sum_nothing(const Node& product) {
  const Dim terms = product.input(0)->dim(product.attributes.flag("transpose_x") ? -2 : -1);
  return !(terms - 1).is_non_negative() && !std::ranges::contains(product.output()->shape(), terms);
}

/// With AVX-512, the oneDNN of Paddle 3.3 writes nothing if a transposed right operand has rows of one element.
void transpose_short_rows(Node& product) {
  Value* right = product.input(1);
  if (!product.attributes.flag("transpose_y") || (right->dim(-1) - 2).is_non_negative()) return;
  Ints order = axis_range(0, right->rank());
  std::swap(order[order.size() - 1], order[order.size() - 2]);
  const Type type{right->dtype(), permuted(right->shape(), order)};
  product.set_input(1, insert(product, "transpose", {right}, type, {{"perm", order}}));
  product.attributes.erase("transpose_y");
}

/// A ProgramDesc's passes turn a product into an older operator if its operands have one rank and no stated size of 1
/// meets another. That operator doesn't broadcast.
void keep_broadcasting(Node& product) {
  const Shape& left = product.input(0)->shape();
  const Shape& right = product.input(1)->shape();
  if (left.size() != right.size() || std::equal(left.begin(), left.end() - 2, right.begin())) return;
  unsqueeze_operand(product, 0, 0, 1);
  squeeze_result(product, 0, 1);
}

/// In a loop, oneDNN fails on a result of rank 0.
void keep_reduced_axes(Node& reduction) {
  reduction.attributes.set({"keepdim", true});
  squeeze_result(reduction, 0, reduction.input(0)->rank());
}

/// Without a bias, oneDNN's norm ignores the scale too.
void give_bias(Node& norm) {
  if (norm.input(2) != nullptr) return;
  const Value* scale = norm.input(1);
  Graph& graph = norm.graph();
  const Values operands{graph.add_constant(Tensor::scalar(DType::Float32, 0).reshaped({1})),
                        graph.add_constant(Tensor::list(stated_sizes(scale)))};
  norm.set_input(2, insert(norm, "expand", operands, scale->type));
}

/// A batch norm marks its statistics as being in oneDNN's layout, on which their other readers crash in the next run.
void copy_shared_parameters(Node& norm) {
  for (size_t i = 1; i < norm.inputs().size(); ++i) {
    const auto is_other_reader = [](const Use& use) { return use.user->op != "batch_norm"; };
    if (std::ranges::any_of(norm.input(i)->uses(), is_other_reader)) copy_operand(norm, i);
  }
}

/// PIR hands oneDNN a norm over several axes, and that takes only one.
void normalize_last_axis(Node& norm) {
  Value* x = norm.input(0);
  const int64_t axis = norm.attributes.integer("begin_norm_axis");
  if (axis == x->rank() - 1) return;
  Type flat = x->type;
  flat.shape->resize(axis);
  flat.shape->push_back(product(std::span(x->shape()).subspan(axis)));
  Value* shape = insert(norm, "shape", {x}, {DType::Int32, Shape{x->rank()}});
  norm.set_input(0, insert(norm, "flatten", {x}, flat, {{"start_axis", axis}, {"stop_axis", x->rank() - 1}}));
  append(norm.output(), flat, "reshape").set_input(1, shape);
}

/// oneDNN's convolutions are cached under the names of their input and filter, with the first filter that they saw.
class ConvolutionCache {
 public:
  void fit(Node& convolution) {
    if (!is_stored(convolution.input(1))) return compute_in_float64(convolution);
    Value* x = convolution.input(0);
    const auto [entry, is_first] = latest_inputs_.try_emplace({x, convolution.input(1)}, x);
    if (is_first) return;
    // Paddle would merge two copies of one value, so each further copy is made from the last.
    if (entry->second->graph().encloses(convolution.graph())) convolution.set_input(0, entry->second);
    copy_operand(convolution, 0);
    entry->second = convolution.input(0);
  }

 private:
  std::map<std::pair<const Value*, const Value*>, Value*> latest_inputs_;
};

void fit_to_onednn(Node& node, ProgramFormat format) {
  const bool is_pir = format == ProgramFormat::Pir;
  if (is_arithmetic_node(node)) {
    fit_arithmetic(node, format);
  } else if (is_any(node, {"max", "mean", "min", "sum"})) {
    if (node.output()->rank() == 0) keep_reduced_axes(node);
  } else if (node.op == "batch_norm") {
    if (!is_pir) copy_shared_parameters(node);
  } else if (node.op == "layer_norm") {
    give_bias(node);
    if (is_pir) normalize_last_axis(node);
  } else if (is_any(node, {"bilinear_interp", "nearest_interp"})) {
    // PIR fails on its own attributes when it gives an interpolation to oneDNN. And oneDNN takes one pixel to lie in
    // blocks of channels, so it writes past the end of the result.
    if (is_pir || may_be_one_pixel(*node.input(0))) compute_in_float64(node);
  }
}

}  // namespace

void fit_operands_to_kernels(Graph& graph, ProgramFormat format) {
  ConvolutionCache convolutions;
  for (Node* node : graph.all_nodes()) {
    if (node->op == "matmul") {
      multiply_matrices_only(*node);
      if (runs_on_onednn(*node) && may_sum_nothing(*node)) compute_in_float64(*node);
      if (runs_on_onednn(*node)) transpose_short_rows(*node);
      if (format == ProgramFormat::ProgramDesc) keep_broadcasting(*node);
    } else if (node->op == "gather") {
      // PIR takes the axis for 0 when it works out the shape of an empty result.
      if (format == ProgramFormat::Pir && node->attributes.integer("axis") != 0) node->op = "index_select";
    } else if (runs_on_onednn(*node) && is_convolution(*node)) {
      convolutions.fit(*node);
      // Its result lies in padded blocks of channels, which slices and reshapes can't take.
      if (runs_on_onednn(*node) && node->op.ends_with("_transpose")) copy_result(node->output());
    } else if (runs_on_onednn(*node)) {
      fit_to_onednn(*node, format);
    }
  }
}

}  // namespace netgraft::paddle
