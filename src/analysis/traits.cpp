#include "analysis/traits.hpp"

#include <algorithm>
#include <unordered_set>

#include "onnx/schema.hpp"

namespace netgraft {
namespace {

using OpSet = std::unordered_set<std::string_view>;

bool is_among(const Node& node, const OpSet& ops) { return ops.contains(node.op) && node.is_standard(); }

}  // namespace

bool is_unary_elementwise(const Node& node) {
  static const OpSet ops = {
      "Abs",  "Acos",        "Acosh",      "Asin",     "Asinh", "Atan",  "Atanh",     "BitwiseNot", "Cast",
      "Ceil", "Celu",        "Clip",       "Cos",      "Cosh",  "Elu",   "Erf",       "Exp",        "Floor",
      "Gelu", "HardSigmoid", "HardSwish",  "Identity", "IsInf", "IsNaN", "LeakyRelu", "Log",        "Mish",
      "Neg",  "Not",         "Reciprocal", "Relu",     "Round", "Selu",  "Shrink",    "Sigmoid",    "Sign",
      "Sin",  "Sinh",        "Softplus",   "Softsign", "Sqrt",  "Swish", "Tan",       "Tanh",       "ThresholdedRelu"};
  return is_among(node, ops);
}

bool is_broadcasting(const Node& node) {
  static const OpSet ops = {"Add",        "And",         "BitShift", "BitwiseAnd", "BitwiseOr",
                            "BitwiseXor", "Div",         "Equal",    "Greater",    "GreaterOrEqual",
                            "Less",       "LessOrEqual", "Max",      "Mean",       "Min",
                            "Mod",        "Mul",         "Or",       "Pow",        "PRelu",
                            "Sub",        "Sum",         "Where",    "Xor"};
  // Before opset 7, an `axis` aligned the operands in another way.
  return is_among(node, ops) && !node.attributes.has("axis");
}

bool is_reduction(const Node& node) {
  static const OpSet ops = {"ReduceL1",   "ReduceL2",  "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
                            "ReduceMean", "ReduceMin", "ReduceProd",   "ReduceSum",       "ReduceSumSquare"};
  return is_among(node, ops);
}

bool is_reshaping(const Node& node) {
  static const OpSet ops = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"};
  return is_among(node, ops);
}

bool is_deterministic(const Node& node) {
  static const OpSet random = {"Bernoulli",        "Dropout",       "Multinomial",      "RandomNormal",
                               "RandomNormalLike", "RandomUniform", "RandomUniformLike"};
  if (is_elementwise(node) || is_reshaping(node) || node.is("Transpose")) return true;
  if (!node.is_standard() || random.contains(node.op) || !is_standard_operator(node.op)) return false;
  return std::ranges::all_of(node.regions(), [](const Region& region) {
    return std::ranges::all_of(region.graph->nodes(), [](const Node* inner) { return is_deterministic(*inner); });
  });
}

}  // namespace netgraft
