import numpy as np

from harness.caffe_cases import layer, layer_text, net
from harness.cases import fed, floats, weights

X = floats(2, 3, 4, 5)
OTHER = floats(2, 3, 4, 5)
WIDE = floats(2, 3, 4, 5, low=-9, high=9)
POSITIVE = floats(2, 3, 4, low=0.5)

CASES = [
    layer("AbsVal", "", X),
    layer("BNLL", "", fed([[-120, -20, -1, 0, 1, 20, 120.0]])),
    layer("Sigmoid", "engine: CAFFE", X),
    layer("TanH", "", X),
    layer("ReLU", "", X),
    layer("ReLU", "negative_slope: 0.1", X),
    layer("ELU", "alpha: 0.5", X),
    layer("Threshold", "threshold: 0.5", fed([[0, 0.5, 0.75]])),
    layer("Dropout", "dropout_ratio: 0.25", X),
    layer("Dropout", "", X, more="phase: TRAIN").refused("random"),
    layer("Dropout", "dropout_ratio: 0.25 scale_train: false", X).defined_by(lambda x: x * 0.75),
    layer("Dropout", "sample_weights_test: true", X).refused("random"),
    layer("Exp", "", X),
    layer("Exp", "base: 2 scale: 0.5 shift: -1", X),
    layer("Log", "", POSITIVE),
    layer("Log", "base: 10 scale: 3 shift: 1", POSITIVE),
    layer("Power", "scale: -1 shift: 2", X),
    layer("Power", "power: 2 shift: 0.5", X),
    layer("Power", "power: -0.5 scale: 2", POSITIVE),
    layer("Power", "power: 0", X),
    # With as many slopes as columns, a flat list would silently apply along the width.
    layer("PReLU", "", floats(1, 4, 4, 4)),
    layer("PReLU", "", floats(2, 5)),
    layer("PReLU", "channel_shared: true", X),
    layer("Eltwise", "", X, OTHER, WIDE),
    layer("Eltwise", "operation: PROD", X, OTHER, WIDE),
    layer("Eltwise", "operation: MAX", X, OTHER, WIDE),
    layer("Eltwise", "operation: 0", X, OTHER),
    layer("Eltwise", "coeff: 1 coeff: -1", X, OTHER),
    layer("Eltwise", "coeff: [-0.5, 2, -3]", X, OTHER, WIDE),
    layer("Eltwise", "coeff: 2", X, OTHER).refused("'coeff'"),
    layer("Eltwise", "", X, floats(4, 5)).refused("different shapes"),
    layer("Scale", "", floats(2, 4, 4, 4)),
    layer("Scale", "bias_term: true", X),
    layer("Scale", "axis: 0 num_axes: 2 bias_term: true", X),
    layer("Scale", "axis: -2 num_axes: -1", X),
    layer("Scale", "num_axes: 0 bias_term: true", X),
    layer("Scale", "axis: 0", X, floats(2, 3)),
    layer("Scale", "bias_term: true", X, floats(3, 4)),
    layer("Scale", "", X, floats(5)).refused("doesn't fit"),
    layer("Bias", "", X),
    layer("Bias", "axis: 2", X, floats(4)),
    net(layer_text("Reduction", "", "x", "sum"), layer_text("Scale", "axis: 3", "x sum"), x=floats(2, 3)),
    layer("ReLU6", "", WIDE).in_opencv(),
    layer("ReLU6", "negative_slope: 0.1", WIDE).defined_by(lambda x: np.clip(x, 0, 6) + 0.1 * np.minimum(x, 0)),
    layer("Swish", "", X).in_opencv(),
    layer("Swish", "beta: 1.5", X).defined_by(lambda x: x / (1 + np.exp(-1.5 * x))),
    layer("Swish", "", X, blobs=[weights(1)]).refused("its weights have 1 blobs"),
    layer("Mish", "", WIDE).in_opencv(),
    layer("Clip", "min: -1 max: 0.5", X).same_as(
        net(
            layer_text("Power", "shift: 1", "x0", "raised"),
            layer_text("Power", "scale: 4", "raised", "wide"),
            layer_text("ReLU6", "", "wide", "cut"),
            layer_text("Power", "scale: 0.25 shift: -1", "cut"),
        ).in_opencv()
    ),
    # OpenCV takes the last two bottoms the other way round.
    layer("Axpy", "", floats(1, 3, 1, 1), floats(1, 3, 4, 5), floats(1, 3, 4, 5)).same_as(
        net(layer_text("Axpy", "", "x0 x2 x1")).in_opencv()
    ),
    layer("Axpy", "", floats(2, 3), X, OTHER).defined_by(lambda a, x, y: a[..., None, None] * x + y),
]
