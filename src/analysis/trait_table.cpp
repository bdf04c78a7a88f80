#include <absl/container/flat_hash_map.h>

#include "analysis/traits.hpp"

namespace netgraft {
namespace {

struct TraitRow {
  std::string_view domain;
  std::string_view op;
  Traits traits;
};

/// The standard domain is asked all the time, and has a table of its own.
struct TraitIndex {
  absl::flat_hash_map<std::string_view, Traits> standard;
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, Traits> others;
};

TraitIndex trait_index() {
  using enum Trait;
  static constexpr std::string_view kOnnx;
  static constexpr std::string_view kMl = "ai.onnx.ml";
  static constexpr std::string_view kMicrosoft = "com.microsoft";
  static constexpr TraitRow kRows[] = {
      {kOnnx, "Abs", {Unary}},
      {kOnnx, "Acos", {Unary, Steep, Logarithmic}},
      {kOnnx, "Acosh", {Unary, Steep, Logarithmic}},
      {kOnnx, "Add", {Broadcasts, Commutes, Arithmetic, Linear}},
      {kOnnx, "AffineGrid", {NeedsPrecision}},
      {kOnnx, "And", {Broadcasts, Commutes}},
      {kOnnx, "ArgMax", {Counts}},
      {kOnnx, "ArgMin", {Counts}},
      {kOnnx, "Asin", {Unary, Steep, Logarithmic}},
      {kOnnx, "Asinh", {Unary, Logarithmic}},
      {kOnnx, "Atan", {Unary, Bounded}},
      {kOnnx, "Atanh", {Unary, Steep, Logarithmic}},
      {kOnnx, "AveragePool", {Averages, ChannelsFirst, Widens}},
      {kOnnx, "BatchNormalization", {Normalizes, ChannelsFirst, Widens}},
      {kOnnx, "Bernoulli", {Random}},
      {kOnnx, "BitShift", {Broadcasts}},
      {kOnnx, "BitwiseAnd", {Broadcasts, Commutes}},
      {kOnnx, "BitwiseNot", {Unary}},
      {kOnnx, "BitwiseOr", {Broadcasts, Commutes}},
      {kOnnx, "BitwiseXor", {Broadcasts, Commutes}},
      {kOnnx, "Cast", {Unary, KeepsSpread}},
      {kOnnx, "Ceil", {Unary, Jumps, NeedsPrecision}},
      {kOnnx, "Celu", {Unary, Rectifier}},
      {kOnnx, "Clip", {Unary, Selects, KeepsSpread}},
      {kOnnx, "Compress", {Copies}},
      {kOnnx, "Concat", {Merges, Linear, KeepsAxes}},
      {kOnnx, "Conv", {Product, ChannelsFirst, Widens}},
      {kOnnx, "ConvTranspose", {Product, ChannelsFirst, Widens}},
      {kOnnx, "Cos", {Unary, Steep, Bounded, NeedsPrecision}},
      {kOnnx, "Cosh", {Unary, Explodes}},
      {kOnnx, "CumSum", {Linear, NeedsPrecision, Widens}},
      {kOnnx, "DFT", {ExplodesInside}},
      {kOnnx, "DepthToSpace", {Copies, ChannelsFirst}},
      {kOnnx, "DequantizeLinear", {Quantization, KeepsAxes}},
      {kOnnx, "Det", {Explodes, Widens}},
      {kOnnx, "Div", {Broadcasts, Arithmetic, KeepsSpread}},
      {kOnnx, "Dropout", {Random, KeepsSpread}},
      {kOnnx, "DynamicQuantizeLinear", {Quantization}},
      {kOnnx, "Elu", {Unary, Rectifier}},
      {kOnnx, "Equal", {Broadcasts, Commutes, Compares}},
      {kOnnx, "Erf", {Unary, Bounded, Saturates}},
      {kOnnx, "Exp", {Unary, Exponential, Explodes}},
      {kOnnx, "Expand", {Copies, Linear}},
      {kOnnx, "Flatten", {Reshapes}},
      {kOnnx, "Floor", {Unary, Jumps, NeedsPrecision}},
      {kOnnx, "GRU", {Recurrent, Saturates, Widens}},
      {kOnnx, "Gather", {Copies, Indexes, Linear}},
      {kOnnx, "GatherElements", {Copies, Indexes}},
      {kOnnx, "GatherND", {Copies, Indexes, Linear}},
      {kOnnx, "Gelu", {Unary, Rectifier}},
      {kOnnx, "Gemm", {Product, Widens}},
      {kOnnx, "GlobalAveragePool", {Averages, ChannelsFirst, Widens}},
      {kOnnx, "GlobalLpPool", {ExplodesInside, Widens}},
      {kOnnx, "GlobalMaxPool", {Selects, Widens}},
      {kOnnx, "Greater", {Broadcasts, Compares}},
      {kOnnx, "GreaterOrEqual", {Broadcasts, Compares}},
      {kOnnx, "GridSample", {Samples, Widens}},
      {kOnnx, "GroupNormalization", {Normalizes}},
      {kOnnx, "HardSigmoid", {Unary, Bounded}},
      {kOnnx, "HardSwish", {Unary, Rectifier}},
      {kOnnx, "Hardmax", {Jumps, Widens}},
      {kOnnx, "Identity", {Unary, Copies, Linear}},
      {kOnnx, "InstanceNormalization", {Normalizes, ChannelsFirst, Widens}},
      {kOnnx, "IsInf", {Unary, IgnoresRounding}},
      {kOnnx, "IsNaN", {Unary, IgnoresRounding}},
      {kOnnx, "LRN", {ChannelsFirst, ExplodesInside, Widens}},
      {kOnnx, "LSTM", {Recurrent, Saturates, Widens}},
      {kOnnx, "LayerNormalization", {Normalizes, KeepsAxes}},
      {kOnnx, "LeakyRelu", {Unary, KeepsSpread}},
      {kOnnx, "Less", {Broadcasts, Compares}},
      {kOnnx, "LessOrEqual", {Broadcasts, Compares}},
      {kOnnx, "Log", {Unary, Steep, Logarithmic, NeedsPrecision}},
      {kOnnx, "LogSoftmax", {KeepsAxes, Exponential, Widens}},
      {kOnnx, "LpNormalization", {ExplodesInside, Widens}},
      {kOnnx, "LpPool", {ExplodesInside, Widens}},
      {kOnnx, "MatMul", {Product, KeepsAxes, Widens}},
      {kOnnx, "Max", {Broadcasts, Commutes, Selects}},
      {kOnnx, "MaxPool", {Selects, ChannelsFirst, KeepsSpread}},
      {kOnnx, "MaxRoiPool", {Samples}},
      {kOnnx, "MaxUnpool", {Widens}},
      {kOnnx, "Mean", {Broadcasts, Commutes}},
      {kOnnx, "MeanVarianceNormalization", {ExplodesInside, Widens}},
      {kOnnx, "Min", {Broadcasts, Commutes, Selects}},
      {kOnnx, "Mish", {Unary, Rectifier}},
      {kOnnx, "Mod", {Broadcasts, Jumps, NeedsPrecision}},
      {kOnnx, "Mul", {Broadcasts, Commutes, Arithmetic}},
      {kOnnx, "Multinomial", {Random}},
      {kOnnx, "Neg", {Unary, Arithmetic, Linear, KeepsSpread}},
      {kOnnx, "NegativeLogLikelihoodLoss", {ExplodesInside}},
      {kOnnx, "NonMaxSuppression", {NeedsPrecision}},
      {kOnnx, "NonZero", {Counts}},
      {kOnnx, "Not", {Unary}},
      {kOnnx, "OneHot", {Jumps}},
      {kOnnx, "OptionalHasElement", {IgnoresRounding}},
      {kOnnx, "Or", {Broadcasts, Commutes}},
      {kOnnx, "PRelu", {Broadcasts}},
      {kOnnx, "Pad", {Merges, Linear, KeepsAxes, KeepsSpread}},
      {kOnnx, "Pow", {Broadcasts, Arithmetic, Explodes}},
      {kOnnx, "QuantizeLinear", {Quantization, KeepsAxes}},
      {kOnnx, "RMSNormalization", {Normalizes}},
      {kOnnx, "RNN", {Recurrent, Saturates, Widens}},
      {kOnnx, "RandomNormal", {Random}},
      {kOnnx, "RandomNormalLike", {Random}},
      {kOnnx, "RandomUniform", {Random}},
      {kOnnx, "RandomUniformLike", {Random}},
      {kOnnx, "Range", {Jumps, NeedsPrecision}},
      {kOnnx, "Reciprocal", {Unary, Steep, NeedsPrecision}},
      {kOnnx, "ReduceL1", {Reduces}},
      {kOnnx, "ReduceL2", {Reduces, ExplodesInside}},
      {kOnnx, "ReduceLogSum", {Reduces, NeedsPrecision}},
      {kOnnx, "ReduceLogSumExp", {Reduces, ExplodesInside}},
      {kOnnx, "ReduceMax", {Reduces, Selects}},
      {kOnnx, "ReduceMean", {Reduces, KeepsSpread}},
      {kOnnx, "ReduceMin", {Reduces, Selects}},
      {kOnnx, "ReduceProd", {Reduces, Explodes}},
      {kOnnx, "ReduceSum", {Reduces, Linear, KeepsSpread}},
      {kOnnx, "ReduceSumSquare", {Reduces, Explodes}},
      {kOnnx, "Relu", {Unary, Selects, KeepsSpread}},
      {kOnnx, "Reshape", {Reshapes, Linear}},
      {kOnnx, "Resize", {Samples, KeepsAxes, KeepsSpread, Widens}},
      {kOnnx, "ReverseSequence", {Copies}},
      {kOnnx, "RoiAlign", {Samples, Widens}},
      {kOnnx, "Round", {Unary, Jumps, NeedsPrecision}},
      {kOnnx, "STFT", {ExplodesInside}},
      {kOnnx, "Scatter", {Indexes}},
      {kOnnx, "ScatterElements", {Indexes, Widens}},
      {kOnnx, "ScatterND", {Indexes, Widens}},
      {kOnnx, "Selu", {Unary, Rectifier}},
      {kOnnx, "SequenceLength", {IgnoresRounding}},
      {kOnnx, "Shape", {Counts, IgnoresRounding}},
      {kOnnx, "Shrink", {Unary, Jumps}},
      {kOnnx, "Sigmoid", {Unary, Exponential, Bounded, Saturates}},
      {kOnnx, "Sign", {Unary, Jumps, Bounded}},
      {kOnnx, "Sin", {Unary, Steep, Bounded, NeedsPrecision}},
      {kOnnx, "Sinh", {Unary, Explodes}},
      {kOnnx, "Size", {Counts, IgnoresRounding}},
      {kOnnx, "Slice", {Copies, Linear, KeepsAxes}},
      {kOnnx, "Softmax", {KeepsAxes, Exponential, Bounded, Saturates, Widens}},
      {kOnnx, "SoftmaxCrossEntropyLoss", {ExplodesInside}},
      {kOnnx, "Softplus", {Unary, Exponential, Saturates}},
      {kOnnx, "Softsign", {Unary, Bounded}},
      {kOnnx, "SpaceToDepth", {Copies, ChannelsFirst}},
      {kOnnx, "Split", {Copies, Linear, KeepsAxes}},
      {kOnnx, "Sqrt", {Unary, Steep}},
      {kOnnx, "Squeeze", {Reshapes, Linear}},
      {kOnnx, "Sub", {Broadcasts, Arithmetic, Linear}},
      {kOnnx, "Sum", {Broadcasts, Commutes}},
      {kOnnx, "Swish", {Unary, Rectifier}},
      {kOnnx, "Tan", {Unary, Steep, Explodes, NeedsPrecision}},
      {kOnnx, "Tanh", {Unary, Bounded, Saturates, KeepsSpread}},
      {kOnnx, "ThresholdedRelu", {Unary, Jumps}},
      {kOnnx, "Tile", {Copies, Linear, KeepsAxes}},
      {kOnnx, "Transpose", {Copies, Linear}},
      {kOnnx, "Unsqueeze", {Reshapes, Linear}},
      {kOnnx, "Upsample", {Samples}},
      {kOnnx, "Where", {Broadcasts, Merges, Linear}},
      {kOnnx, "Xor", {Broadcasts, Commutes}},
      {kMl, "Binarizer", {RowWise}},
      {kMl, "Imputer", {RowWise}},
      {kMl, "LinearClassifier", {RowWise}},
      {kMl, "LinearRegressor", {RowWise}},
      {kMl, "Normalizer", {RowWise}},
      {kMl, "SVMClassifier", {RowWise}},
      {kMl, "SVMRegressor", {RowWise}},
      {kMl, "Scaler", {RowWise}},
      {kMl, "TreeEnsemble", {RowWise}},
      {kMl, "TreeEnsembleClassifier", {RowWise}},
      {kMl, "TreeEnsembleRegressor", {RowWise}},
      {kMicrosoft, "DequantizeLinear", {Quantization}},
      {kMicrosoft, "QuantizeLinear", {Quantization}},
      {kMicrosoft, "SkipLayerNormalization", {Normalizes}},
      {kMicrosoft, "SkipSimplifiedLayerNormalization", {Normalizes}},
  };
  TraitIndex index;
  for (const TraitRow& row : kRows)
    (row.domain.empty() ? index.standard[row.op] : index.others[{row.domain, row.op}]) = row.traits;
  return index;
}

}  // namespace

Traits traits_of(std::string_view domain, std::string_view op) {
  static const TraitIndex index = trait_index();
  const auto find = [](const auto& table, const auto& key) {
    const auto found = table.find(key);
    return found != table.end() ? found->second : Traits();
  };
  return domain.empty() ? find(index.standard, op) : find(index.others, std::pair(domain, op));
}

}  // namespace netgraft
