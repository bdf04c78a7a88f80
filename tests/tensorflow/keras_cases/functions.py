"""TensorFlow's functions in Keras 2."""

import numpy as np
import tensorflow as tf

from harness.cases import Fixed, floats, ints
from harness.keras_cases import built, operators

X = floats(2, Fixed(3), Fixed(4))
Y = floats(2, Fixed(3), Fixed(4), low=0.5)
N = ints(2, Fixed(3), low=0, high=2)


def named(names, use):
    functions = {
        name: next(getattr(m, name) for m in (tf, tf.math, tf.nn) if hasattr(m, name)) for name in names.split()
    }
    return {name: lambda *x, function=function: use(function, *x) for name, function in functions.items()}


def raw_nodes(k, x, y):
    """As TensorFlow 2.0 to 2.3 wrapped the operators in a model."""

    def node(op, tensors, constants, **attributes):
        count = len(tensors) + len(constants)
        definition = {"name": op, "op": op, "input": [f"in{i}" for i in range(count)], "attr": attributes}
        wrapper = k.src.engine.base_layer.TensorFlowOpLayer(definition, name=op, constants=constants)
        return wrapper(tensors)

    real = {"T": {"type": "DT_FLOAT"}}
    image = k.layers.Reshape((3, 4, 1))(x)
    window = {"list": {"i": ["1", "2", "2", "1"]}}
    return [
        node("Sub", [x], {0: np.float32(1.5)}, **real),
        node("Mean", [x], {1: np.int32([1])}, keep_dims={"b": True}, **real),
        node("LeakyRelu", [x], {}, alpha={"f": 0.3}, **real),
        node("ConcatV2", [x, y], {2: np.int32(1)}, N={"i": "2"}, **real),
        node("MaxPool", [image], {}, ksize=window, strides=window, padding={"s": "U0FNRQ=="}, **real),
    ]


UNARY = (
    "abs atan ceil cos erf exp floor identity is_nan log log1p negative ones_like reciprocal round rsqrt sigmoid sign "
    "sin sqrt square stop_gradient tanh zeros_like convert_to_tensor shape transpose"
)
ACTIVATIONS = "elu gelu leaky_relu log_sigmoid log_softmax relu relu6 selu silu softmax softplus softsign"
BINARY = (
    "add atan2 divide_no_nan equal floormod greater greater_equal less less_equal maximum minimum "
    "multiply not_equal squared_difference subtract truediv"
)
REDUCTIONS = "reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod reduce_std reduce_sum reduce_variance norm"

CASES = [
    operators(2, named(UNARY, lambda f, x: f(x)), Y),
    operators(
        2,
        named(ACTIVATIONS, lambda f, x: f(x))
        | {"gelu": lambda x: [tf.nn.gelu(x), tf.nn.gelu(x, True)], "softmax": lambda x: tf.nn.softmax(x, 1)},
        X,
    ),
    operators(2, named(BINARY, lambda f, x, y: [f(x, y), f(x, 2.0)]), X, Y),
    operators(
        2,
        {
            "add": lambda x, n: [1 + x, 1 - x, x * np.arange(4.0), n / 2],
            "add_n": lambda x, n: tf.add_n([x, x, x]),
            "bias_add": lambda x, n: tf.nn.bias_add(x, [1.0, 2, 3, 4]),
            "cast": lambda x, n: tf.cast(x, tf.int32),
            "clip_by_value": lambda x, n: tf.clip_by_value(x, 0, 1),
            "floor_div": lambda x, n: (n - 1) // 2,
            "logical_and": lambda x, n: (x > 0) & (x < 1),
            "logical_or": lambda x, n: (x < 0) | (x > 1),
            "logical_not": lambda x, n: ~(x > 0),
            "pow": lambda x, n: x**2,
            "where": lambda x, n: tf.where(x > 0, x, -1.0),
            **named(
                " ".join(f"tensor_scatter_nd_{kind}" for kind in ("add", "max", "min", "sub", "update")),
                lambda f, x, _: [f(x, [[1, 2], [0, 0]], x[0, 1:]), f(x, [[1, 0, 3]], [0.5])],
            ),
            "gather": lambda x, n: [tf.gather(x, [2, 0], axis=1), tf.gather(x, n, batch_dims=1)],
            "one_hot": lambda x, n: [tf.one_hot(n, 2), tf.one_hot(n, 3, 5, -1, axis=1)],
            "slice": lambda x, n: tf.slice(x, [0, 1, 0], [-1, 1, 2]),
        },
        X,
        N,
    ),
    operators(
        2,
        named(REDUCTIONS, lambda f, x: [f(x), f(x, axis=1, keepdims=True)])
        | named("argmax argmin argsort sort cumsum l2_normalize", lambda f, x: [f(x), f(x, axis=1)])
        | named("reduce_all reduce_any", lambda f, x: f(x > 0, -1))
        | {
            "cumsum": lambda x: tf.cumsum(x, 1, exclusive=True, reverse=True),
            "sort": lambda x: tf.sort(x, direction="DESCENDING"),
            "matmul": lambda x: [tf.matmul(x, x, transpose_b=True), x @ np.ones((4, 2), "float32")],
            "top_k": lambda x: list(tf.math.top_k(x, 2)),
        },
        X,
    ),
    operators(
        2,
        {
            "broadcast_to": lambda x, y: tf.broadcast_to(x[:, :1], tf.shape(y)),
            "concat": lambda x, y: [tf.concat([x, y], -1), tf.concat([tf.ones((1, 3, 4)), x], 0)],
            "expand_dims": lambda x, y: tf.expand_dims(x, -1),
            "fill": lambda x, y: tf.fill([tf.shape(x)[0], 2], 1.5),
            "ones": lambda x, y: tf.ones(tf.shape(x), tf.int32),
            "zeros": lambda x, y: tf.zeros(tf.shape(x)),
            "pad": lambda x, y: [tf.pad(x, [[0, 0], [1, 2], [0, 1]], mode) for mode in ("CONSTANT", "REFLECT")],
            "range": lambda x, y: [tf.range(tf.shape(x)[0]), tf.range(1, tf.shape(x)[0] + 4, 2)],
            "repeat": lambda x, y: tf.repeat(x, [1, 0, 2], 1),
            "reshape": lambda x, y: tf.reshape(x, [tf.shape(x)[0], 12]),
            "reverse": lambda x, y: tf.reverse(x, [1]),
            "roll": lambda x, y: tf.roll(x, 1, 2),
            "split": lambda x, y: [tf.split(x, 2, -1), tf.split(x, [1, -1], 1)[0]],
            "squeeze": lambda x, y: tf.squeeze(x[:, :1], 1),
            "stack": lambda x, y: tf.stack([x, y], 1),
            "tile": lambda x, y: tf.tile(x, [1, 2, 1]),
            "unstack": lambda x, y: tf.unstack(x, axis=1)[:2],
        },
        X,
        Y,
    ),
    operators(
        2, {"getitem": lambda x: [x[0], x[1, -1], x[..., tf.newaxis, ::-2], x[:, : tf.shape(x)[0], 1:-1]]}, X
    ).only_as("h5"),
    operators(
        2,
        {
            "depth_to_space": lambda x: tf.nn.depth_to_space(x, 2),
            "space_to_depth": lambda x: tf.nn.space_to_depth(x, 2),
            "image.resize": lambda x: [tf.image.resize(x, (3, 5)), tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest")],
        },
        floats(2, 4, 2, Fixed(4)),
    ),
    built("TensorFlowOpLayer", raw_nodes, X, Y).only_in(2),
]
