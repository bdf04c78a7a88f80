// keras.ops of Keras 3.
#include "formats/keras/read/lambda/library.hpp"

namespace netgraft::keras::python {
namespace {

using namespace std::string_view_literals;

Object ops_to_tensor(Call& call) { return call.tracer.tensor(call["x"], dtype_in(call["dtype"])); }

}  // namespace

Signatures keras_ops_signatures() {
  return {
      {{"ops.abs",   "ops.absolute",    "ops.arccos",   "ops.arcsin", "ops.arcsinh",       "ops.arctan", "ops.arctanh",
        "ops.ceil",  "ops.copy",        "ops.cos",      "ops.cosh",   "ops.erf",           "ops.exp",    "ops.expm1",
        "ops.floor", "ops.isfinite",    "ops.isinf",    "ops.isnan",  "ops.log",           "ops.log10",  "ops.log1p",
        "ops.log2",  "ops.logical_not", "ops.negative", "ops.ravel",  "ops.reciprocal",    "ops.rsqrt",  "ops.sign",
        "ops.sin",   "ops.sinh",        "ops.sqrt",     "ops.square", "ops.stop_gradient", "ops.tan",    "ops.tanh"},
       {"x"}},
      {{"ops.add",          "ops.arctan2",    "ops.divide",        "ops.divide_no_nan", "ops.equal",
        "ops.floor_divide", "ops.greater",    "ops.greater_equal", "ops.less",          "ops.less_equal",
        "ops.logical_and",  "ops.logical_or", "ops.logical_xor",   "ops.matmul",        "ops.maximum",
        "ops.minimum",      "ops.mod",        "ops.multiply",      "ops.not_equal",     "ops.power",
        "ops.subtract",     "ops.true_divide"},
       {"x1", Parameter("x2").passed_as("1")}},
      {{"ops.round"}, {"x", "decimals"}},
      {{"ops.clip"}, {"x", "x_min", "x_max"}},
      {{"ops.where"}, {"condition", "x1", "x2"}},

      {{"ops.hard_sigmoid", "ops.hard_tanh", "ops.log_sigmoid", "ops.relu", "ops.relu6", "ops.selu", "ops.sigmoid",
        "ops.softplus", "ops.softsign", "ops.sparse_plus", "ops.sparse_sigmoid", "ops.tanh_shrink"},
       {"x"}},
      {{"ops.silu", "ops.swish"}, {"x"}, nullptr, "ops.Silu"},
      {{"ops.hard_silu", "ops.hard_swish"}, {"x"}, nullptr, "ops.HardSilu"},
      {{"ops.celu", "ops.elu"}, {"x", "alpha"}},
      {{"ops.gelu"}, {"x", {"approximate", Object(true)}}},
      {{"ops.leaky_relu"}, {"x", "negative_slope"}},
      {{"ops.hard_shrink", "ops.soft_shrink"}, {"x", "threshold"}},
      {{"ops.squareplus"}, {"x", "b"}},
      {{"ops.threshold"}, {"x", "threshold", "default_value"}},
      {{"ops.glu", "ops.log_softmax", "ops.softmax", "ops.argsort", "ops.sort"}, {"x", {"axis", -1}}},

      {{"ops.all", "ops.amax", "ops.amin", "ops.any", "ops.argmax", "ops.argmin", "ops.logsumexp", "ops.mean",
        "ops.std", "ops.sum", "ops.var"},
       {"x", "axis", "keepdims"}},
      {{"ops.max", "ops.min"}, {"x", "axis", "keepdims", "initial"}},
      {{"ops.prod"}, {"x", "axis", "keepdims", "dtype"}},
      {{"ops.cumprod", "ops.cumsum"}, {"x", "axis", "dtype"}},
      {{"ops.norm"}, {"x", "ord", "axis", "keepdims"}},
      {{"ops.normalize"}, {"x", {"axis", -1}, "order", "epsilon"}},
      {{"ops.top_k"}, {"x", "k", "sorted"}, top_k_call},
      {{"ops.einsum"}, {"equation", "*operands"}, einsum_call},

      {{"ops.cast", "ops.ones_like", "ops.zeros_like"}, {"x", "dtype"}},
      {{"ops.array", "ops.convert_to_tensor"}, {"x", "dtype"}, ops_to_tensor},
      {{"ops.ones"}, {"shape", "dtype"}, nullptr, "tf.ones"},
      {{"ops.zeros"}, {"shape", "dtype"}, nullptr, "tf.zeros"},
      {{"ops.arange"},
       {"start", Parameter("stop").passed_as("limit"), Parameter("step").passed_as("delta"), "dtype"},
       nullptr,
       "tf.range"},
      {{"ops.one_hot"}, {"x", "num_classes", "axis", "dtype", "sparse"}},
      {{"keras.random.normal"}, {"shape", {"mean", 0}, {"stddev", 1}, "dtype", "seed"}, random_call},
      {{"keras.random.uniform"}, {"shape", {"minval", 0}, {"maxval", 1}, "dtype", "seed"}, random_call},

      {{"ops.shape"}, {"x"}, static_shape_call},
      {{"ops.ndim"}, {"x"}, rank_call},
      {{"ops.reshape"}, {"x", "newshape"}},
      {{"ops.broadcast_to"}, {"x", "shape"}, nullptr, "tf.broadcast_to"},
      {{"ops.expand_dims", "ops.flip", "ops.squeeze", "ops.stack"}, {"x", "axis"}},
      {{"ops.transpose"}, {"x", "axes"}},
      {{"ops.moveaxis"}, {"x", "source", "destination"}},
      {{"ops.swapaxes"}, {"x", "axis1", "axis2"}},
      {{"ops.concatenate"}, {"xs", "axis"}},
      {{"ops.split"}, {"x", "indices_or_sections", "axis"}, split_call},
      {{"ops.unstack"}, {"x", "num", {"axis", 0}}, unstack_call},
      {{"ops.tile"}, {"x", "repeats"}},
      {{"ops.repeat"}, {"x", "repeats", "axis"}},
      {{"ops.pad"}, {"x", "pad_width", "mode", "constant_values"}},
      {{"ops.roll"}, {"x", "shift", "axis"}},
      {{"ops.tril", "ops.triu"}, {"x", "k"}},
      {{"ops.slice"}, {"inputs", Parameter("start_indices").passed_as("1"), "shape"}},
      {{"ops.take", "ops.take_along_axis"}, {"x", "indices", "axis"}},

      {{"ops.average_pool", "ops.max_pool"}, {"inputs", "pool_size", "strides", "padding", "data_format"}},
      {{"ops.image.resize"},
       {"images",
        "size",
        {"interpolation", "bilinear"sv},
        "antialias",
        "crop_to_aspect_ratio",
        "pad_to_aspect_ratio",
        "fill_mode",
        "fill_value",
        "data_format"},
       nullptr,
       "ops.Resize"},
  };
}

}  // namespace netgraft::keras::python
