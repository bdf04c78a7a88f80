import numpy as np
import paddle
import paddle.nn.functional as F

from harness.cases import Fixed, floats, weights
from harness.paddle_cases import api, old


def wide():
    return floats(3, 8, low=-8, high=8)


CASES = [
    api("celu", F.celu, wide(), 0.7),
    api("elu", F.elu, wide(), 0.7),
    *(api("gelu", F.gelu, wide(), approximate) for approximate in (False, True)),
    api("hardshrink/hard_shrink", F.hardshrink, wide(), 2.5),
    api("hardsigmoid/hard_sigmoid", F.hardsigmoid, wide()),
    old("hard_sigmoid", X=wide()),
    api("hardswish/hard_swish", F.hardswish, wide()),
    # Paddle 2.6 no longer reads these attributes, nor those of relu6 and swish below.
    old("hard_swish", X=wide(), threshold=5.0, scale=4.0, offset=2.0).defined_as(lambda x: x * (x + 2).clip(0, 5) / 4),
    api("hardtanh/brelu", F.hardtanh, wide(), -1.5, 2.0),
    api("leaky_relu", F.leaky_relu, wide(), 0.3),
    old("leaky_relu", X=wide()),
    api("log_softmax", F.log_softmax, floats(2, 3, 4), 1),
    api("logsigmoid", F.log_sigmoid, floats(3, 8, low=-40, high=40)),
    api("maxout", F.maxout, floats(2, Fixed(6), 3, 2), 3),
    api("maxout", F.maxout, floats(2, 3, 2, Fixed(6)), 2, -1),
    api("mish", F.mish, wide()),
    old("mish", X=wide(), threshold=1.5),
    api("prelu", F.prelu, floats(2, 3, 4), weights(1)),
    api("prelu", F.prelu, floats(2, Fixed(3), 3, 3), weights(3)),
    api("prelu", F.prelu, floats(2, 3, 3, Fixed(3)), weights(3), "NHWC"),
    old("prelu", X=floats(2, 3), Alpha=weights(3), mode="channel"),
    old("prelu", X=floats(2, 3, 3, 3), Alpha=weights(1, 3, 1, 1), mode="channel"),
    old("prelu", X=floats(2, 3, 4, 2), Alpha=weights(1, 3, 4, 2), mode="element"),
    api("relu", F.relu, wide()),
    api("relu6", F.relu6, wide()),
    old("relu6", X=wide(), threshold=4.0).defined_as(lambda x: x.clip(0, 4)),
    api("selu", F.selu, wide(), 1.5, 2.0),
    old("selu", X=wide()),
    api("sigmoid", F.sigmoid, wide()),
    api("silu", F.silu, wide()),
    *(api("softmax", F.softmax, floats(1, 3, 4, 4), axis) for axis in (1, -1, 0)),
    api("softmax", F.softmax, floats()),
    api("softplus", F.softplus, floats(3, 8, low=-30, high=30)),
    api("softplus", F.softplus, wide(), 0.5, 1.0),
    api("softshrink", F.softshrink, wide(), 2.5),
    api("softsign", F.softsign, wide()),
    api("stanh", paddle.stanh, wide(), 0.5, 2.0),
    api(
        "swiglu/",
        lambda x, y: [paddle._C_ops.swiglu(x, y), paddle._C_ops.swiglu(x, None)],
        floats(3, Fixed(4)),
        floats(3, Fixed(4)),
    ),
    api("swish", F.swish, wide()),
    old("swish", X=wide(), beta=1.5).defined_as(lambda x: x / (1 + np.exp(-1.5 * x))),
    api("tanh", F.tanh, wide()),
    api("tanh_shrink", F.tanhshrink, wide()),
    api("thresholded_relu", F.thresholded_relu, wide(), 1.5),
    api("thresholded_relu/", F.thresholded_relu, wide(), 1.5, -3.0),
]
