// Follows shape arithmetic: the content of small integer tensors in terms of symbols.
#include <algorithm>
#include <unordered_map>

#include "analysis/kernels/kernels.hpp"
#include "analysis/operands.hpp"
#include "analysis/shape_rules.hpp"
#include "analysis/traits.hpp"
#include "ir/dim_parts.hpp"

namespace netgraft {
namespace {

using Dims = std::vector<Dim>;

/// The result of a comparison that may be provably true, provably false, or neither.
Dim verdict(bool holds, bool fails) {
  if (holds || fails) return holds ? 1 : 0;
  return Dim::unknown();
}

/// Sizes are taken to be valid: `H - 2` is never the -1 that exporters test for.
Dim equal(Dim a, Dim b) {
  const auto sizeless = [](Dim size, Dim number) { return size.is_size() && number == -1; };
  return verdict(a == b, a.differs_from(b) || sizeless(a, b) || sizeless(b, a));
}
Dim less(Dim a, Dim b) { return verdict((b - a - 1).is_non_negative(), (a - b).is_non_negative()); }
Dim less_or_equal(Dim a, Dim b) { return less(a, b + 1); }

Dim truncating_div(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant() && b != 0 && b != -1) return a.value() / b.value();
  if (!a.is_size() || !b.is_size()) return Dim::unknown_integer();
  const Dim quotient = floor_div(a, b);
  // Where the dividend could be negative the two roundings agree only if nothing is rounded.
  return a.is_non_negative() || quotient * b == a ? quotient : Dim::unknown_integer();
}

/// Arithmetic on sizes is taken to fit. Any other integer, such as an id that the caller feeds, may wrap.
bool fits_int32(Dim value) {
  if (value.is_constant()) return value.value() >= INT32_MIN && value.value() <= INT32_MAX;
  const auto parts = parts_of(value);
  return parts ? fits_int32(parts->left) && fits_int32(parts->right) : value.is_size();
}

Dim cast(Dim value, DType to) {
  if (to == DType::Bool) return verdict(value.differs_from(0), value == 0);
  if (to != DType::Int32 || fits_int32(value)) return value;
  return value.is_constant() ? Dim(static_cast<int32_t>(value.value())) : Dim::unknown_integer();
}

using Formula = Dim (*)(const Dims& operands, const Node& node);

Formula formula_for(const Node& node) {
  static const std::unordered_map<std::string_view, Formula> formulas = {
      {"Abs", [](const Dims& x, const Node&) { return x[0].is_non_negative() ? x[0] : maximum(x[0], -x[0]); }},
      {"Add", [](const Dims& x, const Node&) { return x[0] + x.back(); }},
      {"And",
       [](const Dims& x, const Node&) { return verdict(x[0] == 1 && x.back() == 1, x[0] == 0 || x.back() == 0); }},
      {"Cast", [](const Dims& x, const Node&) { return x[0]; }},
      {"Div", [](const Dims& x, const Node&) { return truncating_div(x[0], x.back()); }},
      {"Equal", [](const Dims& x, const Node&) { return equal(x[0], x.back()); }},
      {"Greater", [](const Dims& x, const Node&) { return less(x.back(), x[0]); }},
      {"GreaterOrEqual", [](const Dims& x, const Node&) { return less_or_equal(x.back(), x[0]); }},
      {"Less", [](const Dims& x, const Node&) { return less(x[0], x.back()); }},
      {"LessOrEqual", [](const Dims& x, const Node&) { return less_or_equal(x[0], x.back()); }},
      {"Max", [](const Dims& x, const Node&) { return std::ranges::fold_left(x, x[0], maximum); }},
      {"Min", [](const Dims& x, const Node&) { return std::ranges::fold_left(x, x[0], minimum); }},
      {"Mod",
       [](const Dims& x, const Node& mod) {
         return mod.attributes.flag("fmod") ? x[0] - (truncating_div(x[0], x.back()) * x.back())
                                            : floor_mod(x[0], x.back());
       }},
      {"Mul", [](const Dims& x, const Node&) { return x[0] * x.back(); }},
      {"Neg", [](const Dims& x, const Node&) { return -x[0]; }},
      {"Not", [](const Dims& x, const Node&) { return verdict(x[0] == 0, x[0] == 1); }},
      {"Or",
       [](const Dims& x, const Node&) { return verdict(x[0] == 1 || x.back() == 1, x[0] == 0 && x.back() == 0); }},
      {"Sub", [](const Dims& x, const Node&) { return x[0] - x.back(); }},
      {"Where",
       [](const Dims& x, const Node&) {
         if (x.size() != 3 || (!x[0].is_constant() && x[1] != x[2])) return Dim::unknown_integer();
         return x[0] == 0 ? x[2] : x[1];
       }},
  };
  const auto found = formulas.find(node.op);
  return found == formulas.end() ? nullptr : found->second;
}

/// Lets the numeric kernels move symbols: they run on tensors of positions in a pool.
class Pool {
 public:
  std::optional<Tensor> add(const Value* value) {
    const auto elements = elements_of(value);
    if (!elements) return std::nullopt;
    const Ints positions = axis_range(std::ssize(dims_), std::ssize(dims_) + std::ssize(*elements));
    dims_.insert(dims_.end(), elements->begin(), elements->end());
    return Tensor::of_ints(DType::Int64, *value->type.fixed_shape(), positions);
  }
  Dims look_up(const Tensor& positions) const { return permuted(dims_, positions.ints()); }

 private:
  Dims dims_;
};

void track_formula(Node& node, Formula formula) {
  Value& output = *node.output();
  const Ints shape = *output.type.fixed_shape();
  std::vector<Dims> operands(element_count(shape));
  Pool pool;
  for (const Value* input : node.inputs()) {
    const auto positions = pool.add(input);
    if (!positions) return;
    const Dims spread = pool.look_up(broadcast_to(*positions, shape));
    for (size_t i = 0; i < operands.size(); ++i) operands[i].push_back(spread[i]);
  }
  Dims results;
  for (const Dims& operand : operands) results.push_back(cast(formula(operand, node), output.dtype()));
  output.elements = std::move(results);
}

void track_movement(Node& node) {
  Pool pool;
  Tensors data;
  for (size_t i = 0; i < moved_operand_count(node); ++i) {
    const auto positions = pool.add(node.input(i));
    if (!positions) return;
    data.push_back(*positions);
  }
  const Tensors moved = move_data(node, data);
  for (size_t i = 0; i < moved.size(); ++i) {
    if (is_trackable(node.output(i)->type)) node.output(i)->elements = pool.look_up(moved[i]);
  }
}

}  // namespace

void track_elements(Node& node) {
  if (node.output_count() == 0 || node.input(0) == nullptr || !is_trackable(node.output()->type)) return;
  const Value& input = *node.input(0);
  auto& result = node.output()->elements;
  if (node.is("Shape") && input.has_rank()) {
    const auto [first, last] = shape_span(node);
    result.emplace(input.shape().begin() + first, input.shape().begin() + last);
  } else if (node.is("Size") && input.has_rank()) {
    result = {product(input.shape())};
  } else if (node.is("ConstantOfShape") && node.attributes.has("value")) {
    result.emplace(product(node.output()->shape()).value(), node.attributes.tensor("value").ints().at(0));
  } else if (node.is("ReduceProd") && is_trackable(input.type) && product(node.output()->shape()) == 1) {
    result = {cast(product(*elements_of(&input)), input.dtype())};
  } else if (std::ranges::none_of(node.inputs(),
                                  [](const Value* x) { return x != nullptr && (x->elements || x->constant); })) {
    return;
  } else if (const Formula formula = formula_for(node); formula != nullptr && is_elementwise(node)) {
    track_formula(node, formula);
  } else {
    track_movement(node);
  }
}

}  // namespace netgraft
