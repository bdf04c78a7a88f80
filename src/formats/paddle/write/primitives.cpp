#include "formats/paddle/write/primitives.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

using Form = Primitive::Operand::Form;

/// All are lists with spaces between their items.
struct Row {
  /// "name", "name/old_name" or "key=name/old_name", for operators that differ in nothing else.
  std::string_view names;
  /// {op} is its name. Empty for those that are always a layer.
  std::string_view python;
  /// "name:type", with "/old_name", "/old_type" and "=default" where needed. A leading - keeps one out of PIR, and a
  /// leading + out of a ProgramDesc. PIR's types are those of its version 1, which later releases upgrade.
  std::string_view parameters = {};
  /// In PIR's order, by their slots in a ProgramDesc: "X", a list "X*" or "X*2", sizes "Slot=attribute", "$attribute",
  /// "_Slot" for none, and "!" for scratch.
  std::string_view operands = "X";
  /// "Out", a list "Out*", scratch "+Mean", or scratch of a ProgramDesc alone "-XShape".
  std::string_view results = "Out";
};

#define CONVOLUTION "strides:I paddings:I padding_algorithm:s=EXPLICIT dilations:I groups:i data_format:s"
#define CONVOLUTION_CALL "({0}, {1}, stride={strides}, padding={python_padding}, dilation={dilations}, groups={groups})"
#define POOLING                                                                                                    \
  "strides:I paddings:I ceil_mode:b=0 exclusive:b=1 data_format:s pooling_type:s global_pooling:b=0 adaptive:b=0 " \
  "padding_algorithm:s=EXPLICIT"
#define REDUCTION "-axis/dim:I keepdim/keep_dim:b -reduce_all:b=0 -in_dtype:i=-1 -out_dtype:i=-1"
#define RECURRENCE \
  "dropout_prob:f=0 is_bidirec:b=0 input_size:i hidden_size:i num_layers:i=1 mode:s seed:i=0 is_test:b=1"

constexpr auto kRows = std::to_array<Row>({
    {"abs acos acosh asin asinh assign atan atanh bitwise_not ceil cos cosh erf exp floor isnan/isnan_v2 log "
     "logical_not "
     "reciprocal rsqrt sign sin sinh sqrt tan tanh",
     "paddle.{op}({0})"},
    {"hardswish/hard_swish relu relu6 sigmoid softsign swish", "F.{op}({0})"},
    {"elu", "F.elu({0}, {alpha})", "alpha:f"},
    {"gelu", "F.gelu({0}, approximate={approximate})", "approximate:b"},
    {"hardsigmoid/hard_sigmoid", "F.hardsigmoid({0}, slope={slope}, offset={offset})", "slope:f offset:f"},
    {"leaky_relu", "F.leaky_relu({0}, {negative_slope})", "negative_slope/alpha:f"},
    {"mish", "F.mish({0})", "lambda/threshold:f=20"},
    {"prelu", "F.prelu({0}, {1})", "data_format:s=NCHW mode:s", "X Alpha"},
    {"softmax", "F.softmax({0}, axis={axis})", "axis:i"},
    {"softplus", "F.softplus({0})", "beta:f=1 threshold:f=20"},
    {"clip", "paddle.clip({0}, {min}, {max})", "-min:f -max:f", "X $min $max"},
    {"scale", "paddle.scale({0}, scale={scale}, bias={bias})", "-scale:f bias:f bias_after_scale:b=1", "X $scale"},
    {"cast", "paddle.cast({0}, {dtype})", "dtype/out_dtype:t -in_dtype:t -use_mkldnn:b=0"},

    {"add/elementwise_add divide/elementwise_div floor_divide/elementwise_floordiv maximum/elementwise_max "
     "minimum/elementwise_min "
     "multiply/elementwise_mul remainder/elementwise_mod subtract/elementwise_sub equal greater_equal greater_than "
     "less_equal less_than not_equal",
     "paddle.{op}({0}, {1})", "-axis:i=-1", "X Y"},
    {"elementwise_pow", "paddle.pow({0}, {1})", "-axis:i=-1", "X Y"},
    {"bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor", "paddle.{op}({0}, {1})", "", "X Y"},
    {"where", "paddle.where({0}, {1}, {2})", "", "Condition X Y"},

    {"shape", "paddle.shape({0})", "", "Input"},
    {"reshape/reshape2", "paddle.reshape({0}, {1})", "", "X Shape=shape", "Out -XShape"},
    {"flatten/flatten_contiguous_range", "paddle.flatten({0}, {start_axis}, {stop_axis})", "start_axis:i stop_axis:i",
     "X", "Out -XShape"},
    {"squeeze/squeeze2 unsqueeze/unsqueeze2", "paddle.{op}({0}, {axes})", "-axes:I", "X $axes", "Out -XShape"},
    {"transpose/transpose2", "paddle.transpose({0}, {perm})", "perm/axis:I", "X", "Out -XShape"},
    {"concat", "paddle.concat({0}, axis={axis})", "-axis:i", "X* $axis"},
    {"split", "paddle.split({0}, {sections}, axis={axis})", "-sections:I -axis:i -num:i=0", "X $sections $axis",
     "Out*"},
    {"slice", "paddle.slice({0}, {axes}, {1}, {2})", "axes:L/I infer_flags:L/I decrease_axis:L/I",
     "Input StartsTensor=starts EndsTensor=ends"},
    {"expand/expand_v2", "paddle.expand({0}, {1})", "", "X Shape=shape"},
    {"tile", "paddle.tile({0}, {1})", "", "X RepeatTimes=repeat_times"},
    {"flip", "paddle.flip({0}, {axis})", "axis:I"},
    {"pixel_shuffle", "F.pixel_shuffle({0}, {upscale_factor})", "upscale_factor:i data_format:s=NCHW"},
    {"gather", "paddle.gather({0}, {1}, axis={axis})", "-axis:i", "X Index $axis"},
    {"index_select", "paddle.index_select({0}, {1}, axis={axis})", "axis/dim:i", "X Index"},
    {"embedding/lookup_table_v2", "F.embedding({0}, {1})", "padding_idx:l=-1 sparse/is_sparse:b=0", "Ids W"},
    {"put_along_axis", "paddle.put_along_axis({0}, {1}, {2}, 0, {reduce}, broadcast=False)",
     "axis/Axis:i=0 reduce/Reduce:s include_self/Include_self:b=1", "Input Index Value", "Result"},
    {"nonzero/where_index", "paddle.nonzero({0})", "", "Condition"},
    {"arange/range", "paddle.arange({0}, {1}, {2}, dtype={dtype})", "+dtype:t +place:p=0", "Start End Step"},
    {"uniform/uniform_random", "paddle.uniform({0}, min={min}, max={max})",
     "dtype:t=1 -min:f -max:f seed:i=0 +place:p=0", "ShapeTensor=shape $min $max"},
    {"gaussian/gaussian_random", "paddle.randn({0})", "mean:f=0 std:f=1 seed:i=0 dtype:t=1 +place:p=0",
     "ShapeTensor=shape"},

    {"sum/reduce_sum", "paddle.sum({0}, axis={axis}, keepdim={keepdim})", REDUCTION " +dtype:t", "X $axis"},
    {"max/reduce_max mean/reduce_mean min/reduce_min", "paddle.{op}({0}, axis={axis}, keepdim={keepdim})", REDUCTION,
     "X $axis"},
    {"prod/reduce_prod", "paddle.prod({0}, axis={axis}, keepdim={keepdim})",
     "-axis/dim:I keepdim/keep_dim:b reduce_all:b=0", "X $axis"},
    {"argmax/arg_max argmin/arg_min", "paddle.{op}({0}, axis={axis}, keepdim={keepdims})",
     "-axis:l keepdims:b flatten:b=0 dtype:t=7", "X $axis"},
    {"cumsum", "paddle.cumsum({0}, axis={axis})", "-axis:i flatten:b=0 exclusive:b=0 reverse:b=0", "X $axis"},
    {"topk/top_k_v2", "paddle.topk({0}, {1}, axis={axis}, largest={largest})", "axis:i largest:b sorted:b=1", "X K=k",
     "Out Indices"},

    {"matmul/matmul_v2", "paddle.matmul({0}, {1}, transpose_x={transpose_x}, transpose_y={transpose_y})",
     "transpose_x/trans_x:b=0 transpose_y/trans_y:b=0", "X Y"},
    {"det/determinant", "paddle.linalg.det({0})", "", "Input"},
    {"conv2d conv3d", "F.{op}" CONVOLUTION_CALL, CONVOLUTION, "Input Filter", "Output"},
    {"depthwise_conv2d", "F.conv2d" CONVOLUTION_CALL, CONVOLUTION, "Input Filter", "Output"},
    {"conv2d_transpose", "F.{op}" CONVOLUTION_CALL,
     CONVOLUTION " output_padding:I= -output_size:I=", "Input Filter $output_size", "Output"},
    {"conv3d_transpose", "F.{op}" CONVOLUTION_CALL, CONVOLUTION " output_padding:I= output_size:I=", "Input Filter",
     "Output"},
    {"pool2d", "F.{pooling_type}_pool2d({0}, {ksize}, stride={strides}, padding={python_padding})", "-ksize:I " POOLING,
     "X $ksize"},
    {"pool3d", "F.{pooling_type}_pool3d({0}, {ksize}, stride={strides}, padding={python_padding})",
     "kernel_size/ksize:I " POOLING},
    {"global_pool=pool2d", "F.adaptive_avg_pool2d({0}, 1)", "-ksize:I " POOLING, "X $ksize"},
    {"batch_norm", "F.batch_norm({0}, {1}, {2}, {3}, {4}, epsilon={epsilon})",
     "is_test:b=1 momentum:f=0.9 epsilon:f data_format/data_layout:s=NCHW use_global_stats:b=1 "
     "trainable_statistics:b=0",
     "X Mean Variance Scale Bias", "Y +MeanOut +VarianceOut +SavedMean +SavedVariance +ReserveSpace"},
    {"instance_norm", "F.instance_norm({0}, weight={1}, bias={2}, eps={epsilon})", "epsilon:f", "X Scale Bias",
     "Y +SavedMean +SavedVariance"},
    {"layer_norm", "F.layer_norm({0}, {normalized_shape}, {1}, {2}, epsilon={epsilon})", "epsilon:f begin_norm_axis:i",
     "X Scale Bias", "Y +Mean +Variance"},
    {"bilinear_interp/bilinear_interp_v2 nearest_interp/nearest_interp_v2",
     "F.interpolate({0}, size={1}, mode={interp_method}, align_corners={align_corners}, align_mode={align_mode})",
     "data_format/data_layout:s=NCHW out_d:i=-1 out_h:i out_w:i scale:F= interp_method:s align_corners:b align_mode:i",
     "X OutSize= _SizeTensor _Scale"},
    {"lstm=rnn", "", RECURRENCE, "Input PreState*2 WeightList*4 _SequenceLength !",
     "Out +DropoutState State* +Reserve"},
    {"rnn", "", RECURRENCE, "Input PreState*1 WeightList*4 _SequenceLength !", "Out +DropoutState State* +Reserve"},
    {"nms", "paddle.vision.ops.nms({0}, {threshold})", "threshold/iou_threshold:f", "Boxes", "KeepBoxesIdxs"},
    {"roi_align",
     "paddle.vision.ops.roi_align({0}, {1}, {2}, ({pooled_height}, {pooled_width}), {spatial_scale}, {sampling_ratio}, "
     "{aligned})",
     "pooled_height:i pooled_width:i spatial_scale:f sampling_ratio:i aligned:b", "X ROIs RoisNum"},
    {"roi_pool", "paddle.vision.ops.roi_pool({0}, {1}, {2}, ({pooled_height}, {pooled_width}), {spatial_scale})",
     "pooled_height:i pooled_width:i spatial_scale:f", "X ROIs RoisNum", "Out +Argmax"},
});

std::vector<std::string_view> words(std::string_view text) {
  return text.empty() ? std::vector<std::string_view>() : split(text, ' ');
}

/// Removes what follows `sign`, and returns it.
std::optional<std::string_view> take_suffix(std::string_view& text, char sign) {
  const size_t place = text.find(sign);
  if (place == std::string_view::npos) return std::nullopt;
  return std::exchange(text, text.substr(0, place)).substr(place + 1);
}

bool take_prefix(std::string_view& text, char sign) {
  const bool is_there = text.starts_with(sign);
  if (is_there) text.remove_prefix(1);
  return is_there;
}

Primitive::Operand parse_operand(std::string_view text) {
  if (text == "!") return {Form::Scratch};
  if (take_prefix(text, '_')) return {Form::Omitted, text};
  if (take_prefix(text, '$')) return {Form::Attribute, "", text};
  if (const auto attribute = take_suffix(text, '=')) return {Form::Sizes, text, *attribute};
  const auto count = take_suffix(text, '*');
  return {count ? Form::List : Form::Tensor, text, "",
          count ? static_cast<size_t>(parse_integer(*count).value_or(0)) : 1};
}

Primitive::Result parse_result(std::string_view text) {
  Primitive::Result result{.is_in_pir = !take_prefix(text, '-')};
  result.is_scratch = take_prefix(text, '+') || !result.is_in_pir;
  result.is_list = take_suffix(text, '*').has_value();
  result.slot = text;
  return result;
}

Primitive::Parameter parse_parameter(std::string_view text) {
  Primitive::Parameter parameter{.is_in_pir = !take_prefix(text, '-'), .is_in_program_desc = !take_prefix(text, '+')};
  const auto fallback = take_suffix(text, '=');
  const std::string_view types = *take_suffix(text, ':');
  parameter.type = types.front();
  parameter.old_type = types.back();
  const auto old_name = take_suffix(text, '/');
  parameter.name = text;
  parameter.old_name = old_name.value_or(text);
  if (!fallback) return parameter;
  switch (parameter.type) {
    case 's':
      parameter.fallback = std::string(*fallback);
      break;
    case 'f':
      parameter.fallback = *parse_real(*fallback);
      break;
    case 'F':
      parameter.fallback = Reals();
      break;
    case 'I':
      parameter.fallback = Ints();
      break;
    default:
      parameter.fallback = *parse_integer(*fallback);
  }
  return parameter;
}

std::map<std::string_view, Primitive> parse_rows() {
  std::map<std::string_view, Primitive> table;
  for (const Row& row : kRows) {
    Primitive primitive{.python = row.python};
    for (const std::string_view text : words(row.operands)) primitive.operands.push_back(parse_operand(text));
    for (const std::string_view text : words(row.results)) primitive.results.push_back(parse_result(text));
    for (const std::string_view text : words(row.parameters)) primitive.parameters.push_back(parse_parameter(text));
    for (std::string_view key : words(row.names)) {
      const auto old_name = take_suffix(key, '/');
      const auto name = take_suffix(key, '=');
      primitive.name = name.value_or(key);
      primitive.old_name = old_name.value_or(primitive.name);
      table.emplace(key, primitive);
    }
  }
  return table;
}

bool is_read_as_tensor(const Use& use) {
  if (use.user->is_return() || !use.user->regions().empty()) return true;
  const Primitive& primitive = primitive_of(*use.user);
  return use.index >= primitive.operands.size() || primitive.operands[use.index].form != Form::Sizes;
}

}  // namespace

const AttributeValue& Primitive::Parameter::value_in(const Node& node) const {
  const AttributeValue* given = node.attributes.find(name);
  if (given == nullptr) given = node.attributes.find(old_name);
  ensure(given != nullptr || fallback, "a Paddle operator lacks an attribute");
  return given != nullptr ? *given : *fallback;
}

const Primitive::Parameter& Primitive::parameter(std::string_view wanted) const {
  const auto found = std::ranges::find(parameters, wanted, &Parameter::name);
  ensure(found != parameters.end(), "a Paddle operator has no such attribute");
  return *found;
}

std::vector<Values> Primitive::operands_of(const Node& node) const {
  std::vector<Values> groups;
  size_t next = 0;
  for (const Operand& operand : operands) {
    Values& group = groups.emplace_back();
    const size_t count = operand.form > Form::Sizes ? 0
                         : operand.count > 0        ? operand.count
                                                    : node.inputs().size() - next;
    for (const size_t end = next + count; next < end; ++next) {
      if (node.input(next) != nullptr) group.push_back(node.input(next));
    }
  }
  return groups;
}

std::vector<Values> Primitive::results_of(const Node& node) const {
  std::vector<Values> groups;
  size_t next = 0;
  for (const Result& result : results) {
    Values& group = groups.emplace_back();
    for (const size_t end = result.is_scratch ? next
                            : result.is_list  ? node.output_count()
                                              : next + 1;
         next < end; ++next)
      group.push_back(node.output(next));
  }
  return groups;
}

const Primitive& primitive_of(const Node& node) {
  static const auto table = parse_rows();
  const auto found = table.find(node.op);
  ensure(found != table.end(), "a node is no Paddle operator");
  return found->second;
}

bool is_literal(const Value* value) {
  if (!value->constant || value->constant->count() > 1) return false;
  // Programs hold numbers as doubles.
  return value->constant->count() == 0 || is_float(value->dtype()) || std::abs(value->constant->reals()[0]) < 0x1p53;
}

Values parameters_of(Graph& graph) {
  Values parameters;
  for (const Graph* inner : graph.all_graphs()) {
    std::ranges::copy_if(inner->constants(), std::back_inserter(parameters), [](const Value* value) {
      return !is_literal(value) && std::ranges::any_of(value->uses(), is_read_as_tensor);
    });
  }
  std::ranges::sort(parameters, {}, &Value::name);
  return parameters;
}

Ints stated_sizes(const Value* value) {
  Ints sizes;
  for (const Dim size : value->shape()) sizes.push_back(size.constant().value_or(-1));
  return sizes;
}

}  // namespace netgraft::paddle
