import numpy as np

from harness.caffe_cases import layer, layer_text, net
from harness.cases import floats, ints, weights

X = floats(2, 6, 4, 5)
TIED = ints(2, 6, 4, 5, low=0, high=2, dtype="float32")
SUMS = [999 * weights(6), 999 * weights(6, low=0.5)]
SCALED = layer_text("BatchNorm") + layer_text("Scale", "bias_term: true", "y", name="scale")
# The forks' BN holds each of these as [1, C, 1, 1].
GAIN, SHIFT, MEAN, VARIANCE = (weights(1, 6, 1, 1, low=0.1) for _ in range(4))


def in_two_layers(parameters):
    text = layer_text("BatchNorm", parameters, "x0") + layer_text("Scale", "bias_term: true", "y", name="scale")
    return net(text, weights={"y": [MEAN.ravel(), VARIANCE.ravel(), [1]], "scale": [GAIN.ravel(), SHIFT.ravel()]})


CASES = [
    layer("BN", "frozen: true momentum: 0.95", X, blobs=[GAIN, SHIFT, MEAN, VARIANCE]).same_as(in_two_layers("")),
    layer("BN", "eps: 0.5", X, blobs=[GAIN, SHIFT, MEAN, VARIANCE]).same_as(in_two_layers("eps: 0.5")),
    layer("BN", "", X, blobs=[GAIN, SHIFT]).same_as(in_two_layers("use_global_stats: false eps: 1e-9")),
    layer("BN", "bn_mode: INFERENCE", X, blobs=[GAIN, SHIFT]).same_as(
        layer("Scale", "bias_term: true", X, blobs=[GAIN.ravel(), SHIFT.ravel()])
    ),
    layer("BN", "scale_filler {}", X, blobs=[GAIN, SHIFT, MEAN, VARIANCE]).refused("4 blobs"),
    layer("BatchNorm", "", X, blobs=[*SUMS, [999]]),
    layer("BatchNorm", "eps: 0.25", X, blobs=[*SUMS, [0]]),
    net(SCALED, x=X, weights={"y": [*SUMS, [999]], "scale": [weights(6), weights(6)]}),
    layer("BatchNorm", "use_global_stats: true moving_average_fraction: 0.9", floats(3, 5)),
    layer("BatchNorm", "use_global_stats: false", X),
    layer("BatchNorm", "", X, more="phase: TRAIN"),
    layer("BatchNorm", "", X, blobs=[*SUMS, [1], weights(6), weights(6)]).refused("5 blobs"),
    layer("LRN", "", X),
    layer("LRN", "local_size: 3 alpha: 0.4 beta: 0.6 k: 2", X),
    layer("LRN", "norm_region: WITHIN_CHANNEL local_size: 3 alpha: 0.4 beta: 0.6 k: 2", X),
    layer("LRN", "norm_region: WITHIN_CHANNEL", X),
    layer("MVN", "", X),
    layer("MVN", "across_channels: true eps: 0.5", X),
    layer("MVN", "normalize_variance: false", floats(2, 3, 4)),
    layer("Normalize", "across_spatial: false channel_shared: false", X, blobs=[weights(6)]).in_opencv(),
    layer("Normalize", "across_spatial: true eps: 0.5", X, blobs=[[20]]).in_opencv(),
    layer("Normalize", "", X, blobs=[np.float32(3)]).defined_by(
        lambda x: 3 * x / np.sqrt((x**2).sum((1, 2, 3), keepdims=True))
    ),
    layer("Softmax", "", X),
    layer("Softmax", "", floats(3, 5)),
    layer("Softmax", "axis: -2", X),
    layer("Reduction", "", X),
    layer("Reduction", "operation: ASUM axis: 1 coeff: 0.5", X),
    layer("Reduction", "operation: SUMSQ axis: -1", X),
    layer("Reduction", "operation: MEAN axis: 2", X),
    layer("ArgMax", "", TIED),
    layer("ArgMax", "axis: 1", TIED),
    layer("ArgMax", "axis: -1 top_k: 3", TIED),
    layer("ArgMax", "axis: 2 top_k: 2 out_max_val: true", X),
    layer("ArgMax", "axis: 1 out_max_val: true", X),
    layer("ArgMax", "top_k: 3 out_max_val: true", floats(2, 7)),
    layer("ArgMax", "top_k: 8", floats(2, 7)).refused("top_k"),
]
