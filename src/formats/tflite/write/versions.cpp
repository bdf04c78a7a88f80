// The numbers are those of op_version.cc and runtime_version.cc in LiteRT 2.4.
#include "formats/tflite/write/versions.hpp"

#include <map>

#include "formats/tflite/write/integer_rules.hpp"
#include "support/text.hpp"

namespace netgraft::tflite {
namespace {

enum class When : uint8_t {
  Always,
  Bool,
  Int8,
  Bytes,
  Int16,
  Int32,
  Int64,
  Rank5,
  Rank6,
  Rank7,
  Grouped,
  Dilated,
  Biased,
  KeepsAxes,
  Centred,
  /// Integer weights and float activations.
  Hybrid,
  ByChannel,
  Blockwise,
  /// A product of integers whose scales make it larger.
  Amplifies,
  /// These are of the operand or the result.
  Bits16,
  OddFloats,
  UInt16,
  AnyInt8,
  UInt32
};

bool holds(When condition, const Node& node) {
  const DType from = node.input(node.op == "FILL" ? 1 : data_place(node))->dtype();
  const DType to = node.output()->dtype();
  const auto either = [&](DType dtype) { return from == dtype || to == dtype; };
  const auto scales = [&](size_t place) { return noted_scales(node.attributes, input_place(place)); };
  const auto weights = scales(node.op == "DEQUANTIZE" ? 0 : 1);
  const auto step = [](const std::optional<Scales>& given) { return given->scales.reals()[0]; };
  switch (condition) {
    case When::Always:
      return true;
    case When::Bool:
      return from == DType::Bool;
    case When::Int8:
      return from == DType::Int8;
    case When::Bytes:
      return from == DType::Int8 || from == DType::UInt8;
    case When::Int16:
      return from == DType::Int16;
    case When::Int32:
      return from == DType::Int32;
    case When::Int64:
      return from == DType::Int64;
    case When::Rank5:
      return node.output()->rank() >= 5;
    case When::Rank6:
      return node.output()->rank() >= 6;
    case When::Rank7:
      return node.output()->rank() >= 7;
    case When::Grouped:
      return node.input(0)->dim(3) != node.input(1)->dim(3);
    case When::Dilated:
      return node.attributes.integer("dilation_h") > 1 || node.attributes.integer("dilation_w") > 1;
    case When::Biased:
      return node.input(bias_place(node)) != nullptr;
    case When::KeepsAxes:
      return node.attributes.flag("keep_num_dims");
    case When::Centred:
      return node.attributes.flag("half_pixel_centers");
    case When::Hybrid:
      return weights && is_float(from);
    case When::ByChannel:
      return weights && !weights->is_uniform();
    case When::Blockwise:
      return weights && weights->block > 0;
    case When::Amplifies:
      return weights && step(scales(0)) * step(weights) >= step(noted_scales(node.attributes, output_place(0)));
    case When::Bits16:
      return either(DType::Int16) || either(DType::Float16);
    case When::OddFloats:
      return either(DType::Float16) || either(DType::Float64);
    case When::UInt16:
      return either(DType::UInt16);
    case When::AnyInt8:
      return either(DType::Int8);
    case When::UInt32:
      return either(DType::UInt32);
  }
  return false;
}

}  // namespace

OperatorVersion version_of(const Node& node) {
  using enum When;
  // The first condition that holds decides.
  static const std::map<std::string_view, std::vector<std::pair<When, OperatorVersion>>> versions{
      {"ABS", {{Int16, {3, {2, 5}}}, {Bytes, {2, {2, 4}}}, {Always, {1, {1, 13}}}}},
      {"ADD", {{Int16, {3, {2, 4}}}, {Int64, {4, {2, 6}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 5}}}}},
      {"ARG_MAX", {{Int8, {2, {1, 14}}}, {Always, {1, {1, 9}}}}},
      {"ARG_MIN", {{Int8, {2, {1, 14}}}, {Always, {1, {1, 9}}}}},
      {"ATAN2", {{Always, {1, {2, 10}}}}},
      {"AVERAGE_POOL_2D", {{Int16, {3, {2, 3}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 5}}}}},
      {"BATCH_MATMUL", {{Int16, {3, {2, 4}}}, {Int8, {2, {2, 3}}}, {Always, {1, {2, 3}}}}},
      {"BITWISE_XOR", {{Always, {1, {2, 13}}}}},
      {"BROADCAST_TO", {{Int16, {3, {2, 5}}}, {Int8, {3, {2, 5}}}, {Always, {2, {2, 5}}}}},
      {"CAST",
       {{OddFloats, {5, {2, 12}}},
        {UInt16, {4, {2, 9}}},
        {AnyInt8, {3, {2, 8}}},
        {UInt32, {2, {2, 7}}},
        {Always, {1, {1, 5}}}}},
      {"CEIL", {{Always, {1, {1, 14}}}}},
      {"CONCATENATION", {{Int16, {3, {2, 3}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 5}}}}},
      {"CONV_2D",
       {{Grouped, {6, {2, 9}}},
        {Int16, {4, {2, 3}}},
        {Hybrid, {5, {2, 4}}},
        {Int8, {3, {1, 14}}},
        {Always, {1, {1, 5}}}}},
      {"CONV_3D", {{Always, {1, {2, 5}}}}},
      {"COS", {{Always, {1, {1, 14}}}}},
      {"CUMSUM", {{Always, {1, {2, 4}}}}},
      {"DEPTHWISE_CONV_2D",
       {{Int16, {5, {2, 3}}}, {Int8, {3, {1, 14}}}, {Dilated, {2, {1, 12}}}, {Always, {1, {1, 5}}}}},
      {"DEPTH_TO_SPACE", {{Int8, {2, {2, 5}}}, {Always, {1, {2, 1}}}}},
      {"DEQUANTIZE", {{ByChannel, {5, {2, 7}}}, {Bits16, {3, {1, 15}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 13}}}}},
      {"DIV", {{Rank5, {2, {2, 3}}}, {Always, {1, {1, 6}}}}},
      {"ELU", {{Always, {1, {1, 14}}}}},
      {"EQUAL", {{Always, {1, {1, 14}}}}},
      {"EXP", {{Int8, {2, {2, 12}}}, {Always, {1, {1, 7}}}}},
      {"FILL", {{Int16, {3, {2, 5}}}, {Bool, {2, {2, 3}}}, {Always, {1, {1, 13}}}}},
      {"FLOOR", {{Always, {1, {1, 9}}}}},
      {"FLOOR_DIV", {{Always, {1, {1, 14}}}}},
      {"FLOOR_MOD", {{Always, {1, {1, 13}}}}},
      {"FULLY_CONNECTED",
       {{Blockwise, {13, {2, 19}}},
        {ByChannel, {12, {2, 17}}},
        {Hybrid, {9, {2, 3}}},
        {Int16, {7, {2, 3}}},
        {KeepsAxes, {5, {2, 0}}},
        {Int8, {4, {1, 14}}},
        {Always, {1, {1, 5}}}}},
      {"GATHER", {{Int16, {4, {2, 4}}}, {Bool, {3, {1, 15}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 6}}}}},
      {"GELU", {{Bytes, {2, {2, 9}}}, {Always, {1, {2, 9}}}}},
      {"GREATER", {{Always, {1, {1, 14}}}}},
      {"GREATER_EQUAL", {{Always, {1, {1, 14}}}}},
      {"HARD_SWISH", {{Always, {1, {1, 15}}}}},
      {"IF", {{Always, {1, {1, 15}}}}},
      {"LEAKY_RELU", {{Int16, {2, {2, 3}}}, {Always, {1, {1, 13}}}}},
      {"LESS", {{Always, {1, {1, 14}}}}},
      {"LESS_EQUAL", {{Always, {1, {1, 14}}}}},
      {"LOG", {{Always, {1, {1, 14}}}}},
      {"LOGICAL_AND", {{Always, {1, {1, 11}}}}},
      {"LOGICAL_NOT", {{Always, {1, {1, 11}}}}},
      {"LOGICAL_OR", {{Always, {1, {1, 11}}}}},
      {"LOGISTIC", {{Int16, {3, {2, 3}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 14}}}}},
      {"MAXIMUM", {{Int16, {4, {2, 3}}}, {Rank5, {3, {2, 3}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 14}}}}},
      {"MAX_POOL_2D", {{Int16, {3, {2, 3}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 5}}}}},
      {"MEAN", {{Int16, {3, {2, 4}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 6}}}}},
      {"MINIMUM", {{Int16, {4, {2, 3}}}, {Rank5, {3, {2, 3}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 14}}}}},
      {"MIRROR_PAD", {{Int16, {3, {2, 12}}}, {Int8, {2, {2, 3}}}, {Always, {1, {1, 13}}}}},
      {"MUL",
       {{Int16, {4, {2, 3}}},
        {Int64, {5, {2, 6}}},
        {Amplifies, {3, {1, 15}}},
        {Int8, {2, {1, 14}}},
        {Always, {1, {1, 5}}}}},
      {"NEG", {{Always, {1, {1, 9}}}}},
      {"NON_MAX_SUPPRESSION_V4", {{Always, {1, {2, 1}}}}},
      {"NOT_EQUAL", {{Always, {1, {1, 14}}}}},
      {"PAD", {{Rank5, {4, {2, 6}}}, {Int16, {3, {2, 4}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 5}}}}},
      {"PADV2", {{Rank5, {4, {2, 6}}}, {Int16, {3, {2, 4}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 9}}}}},
      {"POW", {{Always, {1, {1, 10}}}}},
      {"PRELU", {{Always, {1, {1, 8}}}}},
      {"QUANTIZE", {{Bits16, {2, {1, 15}}}, {Always, {1, {1, 14}}}}},
      {"RANDOM_STANDARD_NORMAL", {{Always, {1, {2, 8}}}}},
      {"RANDOM_UNIFORM", {{Always, {1, {2, 8}}}}},
      {"RANGE", {{Always, {1, {1, 13}}}}},
      {"REDUCE_MAX", {{Int16, {3, {2, 5}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 11}}}}},
      {"REDUCE_MIN", {{Int16, {3, {2, 5}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 11}}}}},
      {"REDUCE_PROD", {{Always, {1, {1, 11}}}}},
      {"RELU", {{Int16, {3, {2, 5}}}, {Bytes, {2, {2, 1}}}, {Always, {1, {1, 5}}}}},
      {"RELU6", {{Int16, {3, {2, 5}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 5}}}}},
      {"RELU_N1_TO_1", {{Always, {1, {1, 5}}}}},
      {"RESHAPE", {{Always, {1, {1, 5}}}}},
      {"RESIZE_BILINEAR", {{Centred, {3, {2, 2}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 7}}}}},
      {"RESIZE_NEAREST_NEIGHBOR", {{Int16, {4, {2, 4}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 13}}}}},
      {"ROUND", {{Always, {1, {1, 14}}}}},
      {"RSQRT", {{Int8, {2, {2, 5}}}, {Always, {1, {1, 10}}}}},
      {"SELECT_V2", {{Always, {1, {2, 2}}}}},
      {"SHAPE", {{Always, {1, {1, 10}}}}},
      {"SIGN", {{Always, {1, {2, 11}}}}},
      {"SIN", {{Always, {1, {1, 9}}}}},
      {"SLICE", {{Rank5, {5, {2, 5}}}, {Int16, {4, {2, 4}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 14}}}}},
      {"SOFTMAX", {{Int16, {3, {2, 3}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 5}}}}},
      {"SPACE_TO_DEPTH", {{Int8, {2, {1, 14}}}, {Always, {1, {1, 5}}}}},
      {"SPLIT", {{Int16, {4, {2, 3}}}, {Int32, {3, {1, 14}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 5}}}}},
      {"SQRT", {{Always, {1, {1, 10}}}}},
      {"SQUARED_DIFFERENCE", {{Int8, {2, {2, 5}}}, {Always, {1, {1, 13}}}}},
      {"STRIDED_SLICE", {{Rank5, {4, {2, 2}}}, {Bool, {3, {2, 1}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 6}}}}},
      {"SUB",
       {{Int16, {5, {2, 4}}}, {Int64, {4, {2, 4}}}, {Rank5, {3, {2, 3}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 6}}}}},
      {"SUM", {{Int8, {2, {1, 15}}}, {Always, {1, {1, 10}}}}},
      {"TANH", {{Int16, {3, {2, 3}}}, {Int8, {2, {1, 14}}}, {Always, {1, {1, 14}}}}},
      {"TILE", {{Int8, {3, {2, 8}}}, {Always, {1, {1, 10}}}}},
      {"TOPK_V2", {{Always, {1, {1, 7}}}}},
      {"TRANSPOSE",
       {{Rank7, {8, {2, 22}}},
        {Rank6, {6, {2, 12}}},
        {Int16, {5, {2, 4}}},
        {Rank5, {4, {2, 3}}},
        {Bool, {3, {1, 15}}},
        {Int8, {2, {1, 14}}},
        {Always, {1, {1, 6}}}}},
      {"TRANSPOSE_CONV", {{Biased, {3, {2, 3}}}, {Int8, {2, {2, 2}}}, {Always, {1, {1, 9}}}}},
      {"UNSORTED_SEGMENT_MAX", {{Always, {1, {2, 10}}}}},
      {"UNSORTED_SEGMENT_MIN", {{Always, {1, {2, 11}}}}},
      {"UNSORTED_SEGMENT_PROD", {{Always, {1, {2, 10}}}}},
      {"UNSORTED_SEGMENT_SUM", {{Always, {1, {2, 10}}}}},
      {"WHERE", {{Always, {1, {1, 14}}}}},
      {"WHILE", {{Always, {1, {1, 15}}}}},
  };
  const auto& choices = versions.at(uppercase(node.op));
  return std::ranges::find_if(choices,
                              [&](const auto& choice) { return choice.first == Always || holds(choice.first, node); })
      ->second;
}

}  // namespace netgraft::tflite
