#include "builder/complex.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <unordered_map>

#include "analysis/traits.hpp"
#include "builder/fourier.hpp"
#include "builder/tensors.hpp"
#include "ir/edit.hpp"
#include "ir/model.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

constexpr std::string_view kProvisional = "netgraft.complex";

DType part_type(DType complex) { return complex == DType::Complex64 ? DType::Float32 : DType::Float64; }
bool holds_complex(const Value* x) { return x != nullptr && is_complex(x->dtype()); }

Values provisional(Builder& b, std::string_view op, Values inputs, size_t output_count, DType dtype) {
  Node& node = *b.begin(op, std::move(inputs), output_count);
  node.domain = kProvisional;
  for (Value* output : node.outputs()) output->type = {dtype, node.input(0)->type.shape};
  return node.outputs();
}

/// About as large as the larger part, but finite and not zero, so that the parts can be divided by it.
Value* scale_of(Builder& b, const ComplexParts& z) {
  const DType dtype = z.real->dtype();
  const double least = dtype == DType::Float64 ? DBL_MIN : dtype == DType::Float16 ? 0x1p-14 : FLT_MIN;
  Value* larger = b.op("Max", {b.op("Abs", {z.real}), b.op("Abs", {z.imaginary}), b.scalar(dtype, least)});
  return b.op("Min", {larger, b.scalar(dtype, 1 / least)});
}

ComplexParts divided_by(Builder& b, const ComplexParts& z, Value* divisor) {
  return {b.div(z.real, divisor), b.div(z.imaginary, divisor)};
}

/// These do to each part what they do to the whole.
bool is_linear(const Node& node) { return has_trait(node, Trait::Linear); }

class Splitter {
 public:
  void visit(Node& node) {
    Builder b = Builder::before(node, kLoweringOpset);
    if (node.domain == kProvisional && node.op == "Join") {
      parts_[node.output()] = {node.input(0), node.input(1)};
    } else if (node.domain == kProvisional) {
      const ComplexParts z = parts_of(b, node.input(0));
      node.output(0)->replace_uses_with(z.real);
      node.output(1)->replace_uses_with(z.imaginary);
    } else if (std::ranges::any_of(node.inputs(), holds_complex)) {
      split(b, node);
    }
  }

 private:
  ComplexParts parts_of(Builder& b, const Value* z) {
    if (const auto found = parts_.find(z); found != parts_.end()) return found->second;
    require(z->constant.has_value(),
            "its complex operand is an input or comes from control flow; pass the real and imaginary parts instead");
    Ints shape = z->constant->shape();
    shape.push_back(2);
    Value* pairs = b.constant(Tensor::from_bytes(part_type(z->dtype()), shape, z->constant->bytes()));
    return {part_of(b, pairs, 0), part_of(b, pairs, 1)};
  }

  void split(Builder& b, Node& node) {
    if (is_linear(node)) return split_linear(b, node);
    const auto operand = [&](size_t index) { return parts_of(b, node.required_input(index)); };
    if (node.is("Shape") || node.is("Size")) return node.set_input(0, operand(0).real);
    if (node.is("Exp")) {
      const ComplexParts z = operand(0);
      parts_[node.output()] = from_polar(b, b.op("Exp", {z.real}), z.imaginary);
      return;
    }
    require(node.is("Mul") || node.is("Div") || node.is("MatMul"), "it is not supported on complex numbers");
    const ComplexParts first = operand(0);
    parts_[node.output()] = complex_product(b, node.op, first, operand(1));
  }

  void split_linear(Builder& b, const Node& node) {
    Values real = node.inputs();
    Values imaginary = node.inputs();
    for (size_t i = 0; i < real.size(); ++i) {
      if (!holds_complex(real[i])) continue;
      const ComplexParts z = parts_of(b, real[i]);
      real[i] = z.real;
      imaginary[i] = z.imaginary;
    }
    real = b.op_n(node.op, real, node.output_count(), node.attributes);
    imaginary = b.op_n(node.op, imaginary, node.output_count(), node.attributes);
    for (size_t i = 0; i < real.size(); ++i) parts_[node.output(i)] = {real[i], imaginary[i]};
  }

  std::unordered_map<const Value*, ComplexParts> parts_;
};

}  // namespace

bool is_complex(DType dtype) { return dtype == DType::Complex64 || dtype == DType::Complex128; }

Value* squared_size(Builder& b, const ComplexParts& z) {
  return sum_of(b, {b.mul(z.real, z.real), b.mul(z.imaginary, z.imaginary)});
}

Value* magnitude_of(Builder& b, const ComplexParts& z) {
  Value* scale = scale_of(b, z);
  return b.mul(b.op("Sqrt", {squared_size(b, divided_by(b, z, scale))}), scale);
}

ComplexParts from_polar(Builder& b, Value* radius, Value* angle) {
  return {b.mul(radius, b.op("Cos", {angle})), b.mul(radius, b.op("Sin", {angle}))};
}

ComplexParts complex_product(Builder& b, std::string_view op, const ComplexParts& x, ComplexParts y) {
  if (op == "Div") {
    Value* scale = scale_of(b, y);
    y = divided_by(b, y, scale);
    y = divided_by(b, y, squared_size(b, y));
    return divided_by(b, complex_product(b, "Mul", x, {y.real, b.op("Neg", {y.imaginary})}), scale);
  }
  const auto multiply = [&](Value* left, Value* right) { return b.op(op, {left, right}); };
  return {b.op("Sub", {multiply(x.real, y.real), multiply(x.imaginary, y.imaginary)}),
          b.op("Add", {multiply(x.real, y.imaginary), multiply(x.imaginary, y.real)})};
}

Value* complex_of(Builder& b, const ComplexParts& parts) {
  const DType dtype = parts.real->dtype() == DType::Float32 ? DType::Complex64 : DType::Complex128;
  require(parts.real->dtype() == part_type(dtype), "complex numbers can't have parts of type {}", parts.real->dtype());
  return provisional(b, "Join", {parts.real, parts.imaginary}, 1, dtype)[0];
}

ComplexParts complex_parts(Builder& b, Value* z) {
  require(holds_complex(z), "its operand should be complex, not {}", z->dtype());
  const Values parts = provisional(b, "Parts", {z}, 2, part_type(z->dtype()));
  return {parts[0], parts[1]};
}

Value* complex_cast(Builder& b, Value* x, DType dtype) {
  const DType other = is_complex(dtype) ? x->dtype() : dtype;
  require(is_complex(other) || is_float(other) || is_integer(other), "a cast from {} to {} is not supported",
          x->dtype(), dtype);
  if (!is_complex(dtype)) return b.cast(complex_parts(b, x).real, dtype);
  const DType part = part_type(dtype);
  if (!holds_complex(x)) return complex_of(b, {b.cast(x, part), b.fill(b.shape_of(x), b.scalar(part, 0))});
  const ComplexParts z = complex_parts(b, x);
  return complex_of(b, {b.cast(z.real, part), b.cast(z.imaginary, part)});
}

void split_complex_values(Graph& graph) {
  const std::vector<Node*> nodes = graph.all_nodes();
  if (!std::ranges::contains(nodes, kProvisional, &Node::domain)) return;
  Splitter splitter;
  for (Node* node : nodes) {
    in_context([&] { return node->describe(); }, [&] { splitter.visit(*node); });
    for (const Value* output : node->outputs()) {
      if (!holds_complex(output) || !output->is_graph_output()) continue;
      fail("{}: ONNX can't compute a complex result of a model, branch or loop; return its real and imaginary parts",
           node->describe());
    }
  }
  erase_dead_code(graph);
}

}  // namespace netgraft
