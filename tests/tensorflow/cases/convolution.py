import numpy as np
import tensorflow as tf

from harness.cases import Fixed, fed, floats, weights
from harness.tensorflow_cases import raw, traced

C = Fixed(4)
W = weights(3, 3, 4, 6)
W3 = weights(2, 3, 2, 4, 5)
DEPTHWISE = weights(3, 2, 4, 2)
BIAS = weights(6)
PADS = [0, 0, 2, 0, 1, 3, 0, 0]


def conv(op, x, kernel, strides, padding, **options):
    return raw(op, input=x, filter=kernel, strides=strides, padding=padding, **options)


def transposed(op, sizes, kernel, x, strides, padding, **options):
    return raw(op, input_sizes=sizes, filter=kernel, out_backprop=x, strides=strides, padding=padding, **options)


def doubled(x):
    shape = tf.shape(x)
    return tf.nn.conv2d_transpose(x, W, [shape[0], shape[1] * 2, shape[2] * 2, 4], 2, "SAME")


def down_and_up(x):
    return tf.nn.conv2d_transpose(tf.nn.conv2d(x, W, 2, "SAME"), W, tf.shape(x), 2, "SAME")


def fused(op, x, kernel, steps, *operands, **attributes):
    """These are private to Grappler, so Python has no function for them."""

    def build(image):
        extra = [tf.constant(operand) for operand in operands]
        listed = {"T": tf.float32, "fused_ops": steps, "num_args": len(extra), **attributes}
        if op == "_FusedConv2D":
            listed |= {"TArgs": [tf.float32] * len(extra), "num_host_args": 0}
        values = {name: attribute(value) for name, value in listed.items()}
        graph = tf.compat.v1.get_default_graph()
        return graph.create_op(op, [image, tf.constant(kernel), *extra], name="fused", attrs=values).outputs[0]

    return traced(op, build, x)


def attribute(value):
    first = value[0] if isinstance(value, list) else value
    field = {bool: "b", int: "i", float: "f", str: "s", type(tf.float32): "type"}[type(first)]
    encode = {"s": str.encode, "type": lambda dtype: dtype.as_datatype_enum}.get(field, lambda item: item)
    if isinstance(value, list):
        return tf.compat.v1.AttrValue(list={field: [encode(item) for item in value]})
    return tf.compat.v1.AttrValue(**{field: encode(value)})


SAME = {"strides": [1, 2, 1, 1], "padding": "SAME"}
STATISTICS = (weights(6), weights(6), weights(6), weights(6, low=0.1))
MIRRORED = {"paddings": [[0, 0], [2, 1], [0, 3], [0, 0]], "filter": W, **SAME}

CASES = [
    conv("Conv2D", floats(2, 7, 8, C), W, [1, 1, 1, 1], "VALID"),
    conv("Conv2D", floats(2, 7, 8, C), weights(2, 4, 4, 3), [1, 1, 1, 1], "SAME"),
    conv("Conv2D", floats(1, 8, 9, C), W, [1, 2, 2, 1], "SAME"),
    conv("Conv2D", floats(1, 8, 9, C), weights(1, 1, 4, 3), [1, 2, 2, 1], "SAME"),
    conv("Conv2D", floats(1, 10, 11, C), weights(2, 3, 4, 3), [1, 5, 5, 1], "SAME"),
    conv("Conv2D", floats(1, 9, 9, C), W, [1, 1, 1, 1], "SAME", dilations=[1, 2, 2, 1]),
    conv("Conv2D", floats(1, 8, 9, C), W, [1, 2, 2, 1], "SAME", dilations=[1, 2, 3, 1]),
    conv("Conv2D", floats(1, 6, 5, C), W, [1, 2, 1, 1], "EXPLICIT", explicit_paddings=PADS),
    conv("Conv2D", floats(2, 6, 5, C), weights(3, 3, 2, 6), [1, 1, 1, 1], "SAME"),
    conv("Conv2D", floats(2, 6, 5, 4), fed(W), [1, 1, 1, 1], "SAME"),
    conv("Conv2D", floats(2, C, 8, 7), W, [1, 1, 2, 3], "SAME", data_format="NCHW"),
    conv("Conv2D", floats(2, C, 8, 7), W, [1] * 4, "EXPLICIT", explicit_paddings=[0, 0, *PADS[:6]], data_format="NCHW"),
    conv("Conv2D", floats(1, 5, 5, C, dtype=np.float16), W.astype(np.float16) / 8, [1, 1, 1, 1], "SAME"),
    conv("Conv2D", floats(2, 5, 5, C), W, [2, 1, 1, 1], "SAME").refused("should be 1 for the batch"),
    traced("Conv2D", lambda x: tf.nn.conv1d(x, W[0], 2, "SAME"), floats(2, 8, C)),
    conv("Conv3D", floats(2, 4, 6, 5, C), W3, [1, 1, 2, 2, 1], "SAME"),
    conv("Conv3D", floats(1, C, 4, 6, 5), W3, [1, 1, 2, 1, 1], "VALID", data_format="NCDHW"),
    conv("Conv", floats(2, 8, 7, C), W, [1, 2, 1, 1], "SAME"),
    conv("Conv", floats(2, 3, 5, 5, C), weights(3, 3, 2, 6), [1, 1, 1, 1], "VALID", batch_dims=2, groups=2).compiled(),
    conv("Conv", floats(2, 4, 6, 5, C), W3, [1, 1, 2, 2, 1], "SAME"),
    conv("DepthwiseConv2dNative", floats(2, 8, 7, C), DEPTHWISE, [1, 2, 2, 1], "SAME"),
    conv("DepthwiseConv2dNative", floats(2, 8, 7, 4), weights(3, 3, 4, 1), [1, 1, 1, 1], "VALID"),
    conv("DepthwiseConv2dNative", floats(1, 6, 5, C), DEPTHWISE, [1, 1, 1, 1], "EXPLICIT", explicit_paddings=PADS),
    conv("DepthwiseConv2dNative", floats(1, 8, 7, C), DEPTHWISE, [1, 1, 1, 1], "SAME", dilations=[1, 2, 2, 1]),
    conv("DepthwiseConv2dNative", floats(1, C, 8, 7), DEPTHWISE, [1, 1, 2, 2], "SAME", data_format="NCHW"),
    *(
        transposed("Conv2DBackpropInput", sizes, kernel, floats(1, 4, 4, Fixed(6)), [1, *strides, 1], padding)
        for shape, kernel, strides, padding in [
            ([1, 7, 8, 4], W, (2, 2), "SAME"),
            ([1, 9, 10, 4], W, (2, 2), "VALID"),
            ([1, 13, 16, 4], W[:2, :2], (4, 4), "SAME"),
            ([4, 10], weights(4, 5, 4, 6), (1, 3), "SAME"),
        ]
        for sizes in (shape, fed(shape, "int32"))
    ),
    transposed(
        "Conv2DBackpropInput", [1, 8, 5, 4], W, floats(1, 4, 4, 6), [1, 2, 2, 1], "EXPLICIT", explicit_paddings=PADS
    ),
    transposed("Conv2DBackpropInput", [1, 5, 5, 4], W, floats(1, 5, 5, 6), [1] * 4, "SAME", dilations=[1, 2, 1, 1]),
    transposed("Conv2DBackpropInput", [1, 4, 8, 7], W, floats(1, 6, 4, 4), [1, 1, 2, 2], "SAME", data_format="NCHW"),
    traced("Conv2DBackpropInput", doubled, floats(2, 3, 4, Fixed(6))),
    traced("Conv2DBackpropInput", down_and_up, floats(2, 7, 8, C)),
    transposed("Conv3DBackpropInputV2", [1, 4, 5, 3, 4], W3, floats(1, 2, 3, 3, 5), [1, 2, 2, 1, 1], "SAME"),
    transposed("DepthwiseConv2dNativeBackpropInput", [1, 7, 8, 4], DEPTHWISE, floats(1, 4, 4, 8), [1, 2, 2, 1], "SAME"),
    *(raw("FusedPadConv2D", input=floats(1, 5, 6, C), mode=mode, **MIRRORED) for mode in ("REFLECT", "SYMMETRIC")),
    *(
        raw(
            "FusedResizeAndPadConv2D",
            input=floats(1, 4, 5, C),
            size=[7, 8],
            mode="REFLECT",
            resize_align_corners=corners,
            **MIRRORED,
        )
        for corners in (False, True)
    ),
    fused("_FusedConv2D", floats(1, 6, 5, C), W, ["BiasAdd", "Relu6"], BIAS, **SAME),
    fused("_FusedConv2D", floats(1, 6, 5, C), W, ["BiasAdd", "LeakyRelu"], BIAS, leakyrelu_alpha=0.3, **SAME),
    fused("_FusedConv2D", floats(1, 6, 5, C), W, ["FusedBatchNorm", "Elu"], *STATISTICS, epsilon=0.01, **SAME),
    fused("_FusedConv2D", floats(1, 6, 5, C), W, ["BiasAdd", "Add", "Relu"], BIAS, weights(1, 3, 5, 6), **SAME),
    fused("_FusedConv2D", floats(1, 6, 5, C), W, ["BiasAdd", "_FusedHardSwish"], BIAS, **SAME),
    fused("_FusedConv2D", floats(1, 6, 5, C), W, ["BiasAdd", "Other"], BIAS, **SAME).refused("'Other' is not"),
    fused("_FusedDepthwiseConv2dNative", floats(1, 6, 5, C), DEPTHWISE, ["BiasAdd", "Relu"], weights(8), **SAME),
    fused("_FusedMatMul", floats(4, 3), weights(6, 4), ["BiasAdd"], BIAS, transpose_a=True, transpose_b=True),
    *(
        fused("_FusedMatMul", floats(3, C), W[0, 0], ["BiasAdd", activation], BIAS)
        for activation in ("Sigmoid", "Tanh", "GeluExact", "GeluApproximate")
    ),
]
