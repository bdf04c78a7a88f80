#include <algorithm>
#include <cmath>
#include <functional>
#include <unordered_map>

#include "analysis/kernels/half.hpp"
#include "analysis/kernels/kernels.hpp"
#include "analysis/kernels/odometer.hpp"
#include "analysis/kernels/vectors.hpp"
#include "analysis/traits.hpp"

namespace netgraft {
namespace {

/// Elements are widened to double or int64 this many at a time, which keeps the copies in the cache.
constexpr int64_t kChunk = 1024;

template <typename Wide>
using Formula = Wide (*)(Wide, Wide, Wide);

/// Rounding the double result gives exactly what narrower floats compute for the arithmetic operators and Sqrt.
const std::unordered_map<std::string_view, Formula<double>>& real_formulas() {
  using T = double;
  static const std::unordered_map<std::string_view, Formula<T>> formulas = {
      {"Abs", [](T a, T, T) { return std::abs(a); }},
      {"Add", [](T a, T b, T) { return a + b; }},
      {"Ceil", [](T a, T, T) { return std::ceil(a); }},
      {"Cos", [](T a, T, T) { return std::cos(a); }},
      {"Div", [](T a, T b, T) { return a / b; }},
      {"Exp", [](T a, T, T) { return std::exp(a); }},
      {"Floor", [](T a, T, T) { return std::floor(a); }},
      {"Log", [](T a, T, T) { return std::log(a); }},
      {"Max", [](T a, T b, T) { return std::isnan(a) || a > b ? a : b; }},
      {"Min", [](T a, T b, T) { return std::isnan(a) || a < b ? a : b; }},
      {"Mul", [](T a, T b, T) { return a * b; }},
      {"Neg", [](T a, T, T) { return -a; }},
      {"Pow", [](T a, T b, T) { return std::pow(a, b); }},
      {"Reciprocal", [](T a, T, T) { return 1 / a; }},
      {"Sin", [](T a, T, T) { return std::sin(a); }},
      {"Sqrt", [](T a, T, T) { return std::sqrt(a); }},
      {"Sub", [](T a, T b, T) { return a - b; }},
  };
  return formulas;
}

int64_t wrapping(uint64_t value) { return static_cast<int64_t>(value); }

const std::unordered_map<std::string_view, Formula<int64_t>>& integer_formulas() {
  using T = int64_t;
  using U = uint64_t;
  static const std::unordered_map<std::string_view, Formula<T>> formulas = {
      {"Abs", [](T a, T, T) { return a < 0 ? wrapping(-static_cast<U>(a)) : a; }},
      {"Add", [](T a, T b, T) { return wrapping(static_cast<U>(a) + b); }},
      {"And", [](T a, T b, T) { return a & b; }},
      {"Div", [](T a, T b, T) { return b == -1 ? wrapping(-static_cast<U>(a)) : a / b; }},
      {"Max", [](T a, T b, T) { return std::max(a, b); }},
      {"Min", [](T a, T b, T) { return std::min(a, b); }},
      {"Mul", [](T a, T b, T) { return wrapping(static_cast<U>(a) * b); }},
      {"Neg", [](T a, T, T) { return wrapping(-static_cast<U>(a)); }},
      {"Not", [](T a, T, T) { return a ^ 1; }},
      {"Or", [](T a, T b, T) { return a | b; }},
      {"Sub", [](T a, T b, T) { return wrapping(static_cast<U>(a) - b); }},
      {"Xor", [](T a, T b, T) { return a ^ b; }},
  };
  return formulas;
}

template <typename T>
Formula<T> formula_for(std::string_view op, const std::unordered_map<std::string_view, Formula<T>>& own) {
  static const std::unordered_map<std::string_view, Formula<T>> shared = {
      {"Equal", [](T a, T b, T) -> T { return a == b; }},
      {"Greater", [](T a, T b, T) -> T { return a > b; }},
      {"GreaterOrEqual", [](T a, T b, T) -> T { return a >= b; }},
      {"Less", [](T a, T b, T) -> T { return a < b; }},
      {"LessOrEqual", [](T a, T b, T) -> T { return a <= b; }},
      {"Where", [](T a, T b, T c) { return a != 0 ? b : c; }},
  };
  for (const auto* table : {&own, &shared}) {
    if (const auto found = table->find(op); found != table->end()) return found->second;
  }
  return nullptr;
}

/// Without a formula, the first operand is just converted.
template <typename Wide>
Tensor mapped(Tensors sources, DType dtype, const Ints& shape, Formula<Wide> formula) {
  for (Tensor& source : sources) {
    if (source.count() != 1) source = broadcast_to(source, shape);
  }
  const auto fill = [dtype, formula](char* out, std::span<const Tensor> operands, int64_t start, int64_t total) {
    std::vector<Bytes> inputs;
    for (const Tensor& operand : operands)
      inputs.push_back(operand.count() == 1 ? operand.bytes() : operand.part(start, total));
    std::array<std::vector<Wide>, 3> wide;
    for (int64_t first = 0; first < total; first += kChunk) {
      for (auto& chunk : wide) chunk.resize(std::min(kChunk, total - first));
      for (size_t k = 0; k < operands.size(); ++k) {
        const DType from = operands[k].dtype();
        if (operands[k].count() == 1) {
          decode(from, inputs[k].data(), std::span(wide[k]).first(1));
          std::ranges::fill(wide[k], Wide{wide[k][0]});
        } else {
          decode(from, inputs[k].data() + (first * (bit_width(from) / 8)), wide[k]);
        }
      }
      if (formula != nullptr) {
        for (size_t i = 0; i < wide[0].size(); ++i) {
          wide[0][i] = formula(wide[0][i], wide[1][i], wide[2][i]);
        }
      }
      encode(wide[0], dtype, out + (first * (bit_width(dtype) / 8)));
    }
  };
  return Tensor::computed_in_parts(dtype, shape, sources, fill);
}

template <typename Operation>
void combine_row(char* __restrict out, const char* left, const char* right, const Axis& row) {
  const auto run = [&](auto left_step, auto right_step) {
    for (int64_t i = 0; i < row.size; ++i) {
      store(out, i, Operation()(load<float>(left, i * left_step), load<float>(right, i * right_step)));
    }
  };
  // Steps that the compiler can see let it vectorise.
  const std::integral_constant<int64_t, 0> still;
  const std::integral_constant<int64_t, 1> moving;
  if (row.strides[1] == 0) return run(moving, still);
  if (row.strides[0] == 0) return run(still, moving);
  run(moving, moving);
}

/// The path that scaled weights take.
template <typename Operation>
Tensor combined_floats(const Tensors& sources, const Ints& shape) {
  const auto axes =
      merged_axes(shape, broadcast_strides(sources[0].shape(), shape), broadcast_strides(sources[1].shape(), shape));
  const auto fill = [axes, total = element_count(shape)](char* out, auto operands, int64_t first, int64_t count) {
    // An operand that isn't broadcast is read only as far as it is needed.
    std::array<Bytes, 2> inputs;
    std::array<int64_t, 2> starts{};
    for (const size_t k : {0, 1}) {
      const bool is_full = operands[k].count() == total;
      inputs[k] = is_full ? operands[k].part(first, count) : operands[k].bytes();
      starts[k] = is_full ? first : 0;
    }
    const Axis& last = axes.back();
    int64_t column = first % last.size;
    for (Odometer row({axes.data(), axes.size() - 1}, first / last.size); count > 0; row.next(), column = 0) {
      const Axis run{.size = std::min(count, last.size - column), .strides = last.strides};
      const auto input = [&](size_t k) {
        return inputs[k].data() + ((row.offset(k) + (column * last.strides[k]) - starts[k]) * 4);
      };
      vectorized([=, left = input(0), right = input(1)] { combine_row<Operation>(out, left, right, run); });
      out += run.size * 4;
      count -= run.size;
    }
  };
  return Tensor::computed_in_parts(DType::Float32, shape, sources, fill);
}

}  // namespace

Tensor converted(const Tensor& source, DType dtype) {
  if (source.dtype() == dtype) return source;
  if (dtype == DType::Float32 && is_float(source.dtype()) && bit_width(source.dtype()) == 16) return doubled(source);
  // Above 2^63 a uint64 reads as negative, which is harmless only on the way to another integer.
  if (is_float(source.dtype()) || (source.dtype() == DType::UInt64 && is_float(dtype))) {
    return mapped<double>({source}, dtype, source.shape(), nullptr);
  }
  return mapped<int64_t>({source}, dtype, source.shape(), nullptr);
}

Tensors compute_elementwise(const Node& node) {
  const auto shape = node.output()->type.fixed_shape();
  const DType result = node.output()->dtype();
  if (!is_elementwise(node) || !shape || !is_arithmetic(result)) return {};
  Tensors operands;
  for (const Value* input : node.inputs()) {
    if (input == nullptr || !is_arithmetic(input->dtype())) return {};
    operands.push_back(*input->constant);
  }
  if (node.op == "Cast") return {converted(operands[0], result)};
  const size_t arity = node.op == "Where" ? 3 : is_broadcasting(node) ? 2 : 1;
  if (operands.size() != arity) return {};
  const DType dtype = operands[arity == 3 ? 1 : 0].dtype();
  if (dtype == DType::UInt64 || (operands.back().dtype() != dtype && node.op != "Pow")) return {};
  if (dtype == DType::Float32) {
    if (node.op == "Add") return {combined_floats<std::plus<>>(operands, *shape)};
    if (node.op == "Sub") return {combined_floats<std::minus<>>(operands, *shape)};
    if (node.op == "Mul") return {combined_floats<std::multiplies<>>(operands, *shape)};
    if (node.op == "Div") return {combined_floats<std::divides<>>(operands, *shape)};
  }
  if (is_float(dtype)) {
    const auto formula = formula_for(node.op, real_formulas());
    return formula != nullptr ? Tensors{mapped(operands, result, *shape, formula)} : Tensors();
  }
  const auto formula = formula_for(node.op, integer_formulas());
  return formula != nullptr ? Tensors{mapped(operands, result, *shape, formula)} : Tensors();
}

}  // namespace netgraft
