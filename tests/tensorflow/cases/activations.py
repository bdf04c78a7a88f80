import numpy as np
import tensorflow as tf

from harness.cases import Fixed, fed, floats, ints, weights
from harness.tensorflow_cases import raw, traced

WIDE = fed([-100.0, -20.0, -1.5, -1e-3, 0.0, 1e-3, 0.5, 5.9, 6.1, 20.0, 100.0])
AFFINE = {"scale": weights(3), "offset": weights(3)}
STORED = {"mean": weights(3), "variance": weights(3, low=1e-4, high=1e-2)}
RETIRED = {"m": weights(3), "v": weights(3, low=0.1), "beta": weights(3), "gamma": weights(3), "variance_epsilon": 0.01}
EMPTY = {"mean": weights(0), "variance": weights(0)}


def batch_norm(op, x, outputs=1, **arguments):
    return traced(op, lambda image: getattr(tf.raw_ops, op)(x=image, **AFFINE, **arguments)[:outputs], x)


def layer_norm(x):
    """As Keras 2 writes it."""
    rows = tf.shape(x)[0] * tf.shape(x)[1]
    image = tf.reshape(x, [1, rows, 8, 1])
    y, _, _ = tf.compat.v1.nn.fused_batch_norm(image, tf.ones([rows]), tf.zeros([rows]), data_format="NCHW")
    return tf.reshape(y, tf.shape(x))


CASES = [
    *(raw(op, features=WIDE) for op in ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")),
    *(raw(op, x=WIDE) for op in ("Sigmoid", "Tanh")),
    *(raw(op, features=fed(WIDE.value, "float64")) for op in ("Elu", "LeakyRelu", "Selu", "Softplus", "Softsign")),
    raw("Relu", features=fed([-3, 2**31 + 5, 2, 0], "int64")),
    raw("LeakyRelu", features=floats(2, 3), alpha=1.5),
    raw("Relu", features=ints(2, 5)),
    raw("Relu", features=ints(2, 5, low=0, dtype=np.uint8)),
    *(raw("Relu6", features=ints(4, 5, dtype=dtype)) for dtype in (np.int16, np.float16, np.float64)),
    *(raw(op, logits=x) for op in ("Softmax", "LogSoftmax") for x in (WIDE, floats(2, 3, 4))),
    raw("BiasAdd", value=floats(2, 3, 3), bias=weights(3)),
    *(raw("BiasAdd", value=floats(*[3] * rank), bias=floats(3), data_format="NCHW") for rank in (3, 4, 5)),
    raw("BiasAddV1", value=floats(2, 3), bias=weights(3)),
    batch_norm("FusedBatchNorm", floats(2, 4, 5, 3), 3, is_training=False, **STORED),
    batch_norm("FusedBatchNormV2", floats(2, 4, 5, 3, dtype=np.float16), is_training=False, epsilon=0.1, **STORED),
    batch_norm("FusedBatchNormV3", floats(2, 3, 4, 5), is_training=False, data_format="NCHW", **STORED),
    batch_norm("FusedBatchNormV3", floats(2, 2, 4, 5, 3), is_training=False, data_format="NDHWC", **STORED),
    batch_norm("FusedBatchNormV3", floats(2, 4, 5, 3), 3, **EMPTY),
    batch_norm("FusedBatchNormV3", floats(2, 3, 4, 5), 3, data_format="NCHW", exponential_avg_factor=0.25, **STORED),
    batch_norm("FusedBatchNormV3", floats(Fixed(1), 3, Fixed(4), Fixed(5)), data_format="NCHW", **EMPTY),
    traced("FusedBatchNormV3", layer_norm, floats(2, 3, Fixed(8))),
    *(
        raw(
            "BatchNormWithGlobalNormalization", t=floats(2, 4, 5, 3), scale_after_normalization=scaled, **RETIRED
        ).in_graph_version(8)
        for scaled in (False, True)
    ),
    raw("LRN", input=floats(2, 3, 3, 14)),
    raw("LRN", input=floats(2, 3, 3, 7), depth_radius=2, bias=2.0, alpha=0.1, beta=0.75),
    raw("L2Loss", t=floats(2, 3, 4)),
    raw("SoftmaxCrossEntropyWithLogits", features=floats(3, 5), labels=floats(3, 5, low=0.0, high=1.0)),
    raw("SoftmaxCrossEntropyWithLogits", features=floats(3, 1), labels=floats(1, 5, low=0.0, high=1.0)),
    raw("SparseSoftmaxCrossEntropyWithLogits", features=floats(4, 5), labels=ints(4, low=0, high=4)),
]
