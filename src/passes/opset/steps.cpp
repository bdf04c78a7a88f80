// The table of steps. Those that take work are listed in the file of their family.
#include <array>
#include <map>

#include "onnx/schema.hpp"
#include "passes/opset/step.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::opset {
namespace {

/// These changed only the types that they take, or the wording of their definition.
constexpr auto kUnchanged = std::to_array<Step>({
    {7, "AveragePool", nullptr},
    {9, "Cast Flatten Gemm Greater Less MatMul PRelu", same},
    {11, "AveragePool Conv ConvTranspose Loop LpPool MaxPool MaxUnpool NonMaxSuppression", same},
    {12, "MaxPool ReduceMax ReduceMin", same},
    {13,
     "Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div Dropout Equal Erf Exp Expand Flatten Floor "
     "Gather GatherElements GatherND Gemm Greater Identity If IsNaN LRN Less Log Loop MatMul Max Mean "
     "MeanVarianceNormalization Min Mod Mul Neg NegativeLogLikelihoodLoss NonZero Pad Pow Reciprocal ReduceL1 ReduceL2 "
     "ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare Relu Reshape "
     "ScatterElements ScatterND Shape Sigmoid Sign Size Slice SoftmaxCrossEntropyLoss SpaceToDepth Sqrt Sub Sum Tanh "
     "Tile Transpose",
     same},
    {14, "Add CumSum Div Mul Sub", same},
    {15, "Pow", same},
    {16, "GreaterOrEqual If LeakyRelu LessOrEqual Loop PRelu Scan Where", same},
    {19, "Constant DequantizeLinear Equal Identity If Loop Reshape Scan Shape Size", same},
    {20, "ConstantOfShape IsInf IsNaN", same},
    {21,
     "Cast CastLike Constant ConstantOfShape Flatten Identity If Loop Pad QLinearMatMul Reshape Scan Shape Size "
     "Squeeze Transpose Unsqueeze",
     same},
    {22,
     "Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det Dropout Elu EyeLike GRU "
     "GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish InstanceNormalization LSTM "
     "LpNormalization MaxRoiPool MaxUnpool Mish Multinomial NegativeLogLikelihoodLoss RNN RandomNormal "
     "RandomNormalLike RandomUniform RandomUniformLike RoiAlign Round Selu Sin Sinh Softplus Softsign Tan "
     "ThresholdedRelu",
     same},
    {23,
     "Cast CastLike Constant ConstantOfShape Flatten Identity If Loop Pad Reshape Scan Shape Size Squeeze Transpose "
     "Unsqueeze",
     same},
    {24,
     "Constant ConstantOfShape DequantizeLinear Flatten Identity If Loop Pad QuantizeLinear Reshape Scan Shape Size "
     "SplitToSequence Squeeze TopK Transpose Unsqueeze",
     same},
    {25,
     "Cast CastLike Constant ConstantOfShape DequantizeLinear Flatten Identity If Loop Pad QuantizeLinear Reshape Scan "
     "Shape Size Squeeze Transpose Unsqueeze",
     same},
    {27, "Range", same},
});

/// Nothing older says what these do.
constexpr auto kIndispensable = std::to_array<Step>({
    introduced(7, "Acos Asin Atan Cos Multinomial Sin Tan"),
    introduced(8, "Expand Scan"),
    introduced(9,
               "Acosh Asinh Atanh Compress Cosh Erf EyeLike IsNaN MaxUnpool NonZero OneHot Scatter Sinh "
               "TfIdfVectorizer Where"),
    introduced(10,
               "ConvInteger DequantizeLinear MatMulInteger NonMaxSuppression QLinearConv QLinearMatMul QuantizeLinear "
               "RoiAlign StringNormalizer"),
    introduced(11,
               "BitShift ConcatFromSequence Det SequenceAt SequenceConstruct SequenceEmpty SequenceErase "
               "SequenceInsert SequenceLength SplitToSequence Unique"),
    introduced(15, "Optional OptionalGetElement OptionalHasElement"),
    introduced(17, "DFT MelWeightMatrix STFT"),
    introduced(18, "BitwiseAnd BitwiseOr BitwiseXor Col2Im"),
    introduced(19, "DeformConv"),
    introduced(20, "ImageDecoder RegexFullMatch StringConcat StringSplit"),
    introduced(26, "BitCast CumProd"),
});

using Table = std::map<std::pair<std::string_view, int>, const Step*>;

Table make_table() {
  Table table;
  for (const std::span<const Step> family :
       {std::span<const Step>(kUnchanged), std::span<const Step>(kIndispensable), composite_steps(), control_steps(),
        einsum_steps(), elementwise_steps(), indexing_steps(), layer_steps(), pooling_steps(), quantization_steps(),
        reduction_steps(), sampling_steps(), shaping_steps()}) {
    for (const Step& step : family) {
      for (const std::string_view op : split(step.ops, ' ')) {
        ensure(table.emplace(std::pair(op, step.version), &step).second, "an opset step is listed twice");
      }
    }
  }
  return table;
}

}  // namespace

const Step* find_step(std::string_view op, int version) {
  static const Table table = make_table();
  const auto found = table.find({op, version});
  return found == table.end() ? nullptr : found->second;
}

bool changes_at(std::string_view op, int version) {
  return since_version(op, version) != since_version(op, version - 1);
}

}  // namespace netgraft::opset
