"""Convolution, pooling, normalisation and matrix products."""

import numpy as np
import paddle
import paddle.nn.functional as F

from harness.cases import Fixed, fed, floats, weights
from harness.paddle_cases import api, old, renamed


def image(*sizes, channels=4):
    return floats(2, Fixed(channels), *sizes)


def variants(function, *options):
    """One call for each dict of keywords."""
    return lambda *tensors: [function(*tensors, **chosen) for chosen in options]


def statistics(channels):
    return weights(channels), weights(channels, low=0.5), weights(channels), weights(channels)


def adaptive(function, *sizes, **keywords):
    return lambda x: [function(x, size, **keywords) for size in sizes]


PADDINGS = [
    {},
    {"stride": 2, "padding": 1},
    {"padding": [1, 0, 2, 1], "stride": [1, 2]},
    {"padding": "SAME"},
    {"padding": "SAME", "stride": 2},
    {"padding": "VALID", "stride": 3},
]
DILATED = [{"dilation": 2, "padding": [2, 1]}, {"dilation": 2, "padding": "SAME"}]
ROUNDED_UP = [{"stride": 2, "ceil_mode": True}, {"stride": 2, "padding": 1, "ceil_mode": True}]
COUNTING_PADDING = [{**chosen, "exclusive": False} for chosen in [*PADDINGS[:3], *ROUNDED_UP]]
STATISTICS = dict(zip(("Mean", "Variance", "Scale", "Bias"), statistics(4), strict=True))

CONVOLUTIONS = [
    api("conv2d", variants(F.conv2d, *PADDINGS, *DILATED), image(7, 8), weights(3, 4, 3, 2), weights(3)),
    api("conv2d", F.conv2d, floats(2, 5, 6, Fixed(4)), weights(6, 2, 3, 3), groups=2, data_format="NHWC"),
    api("conv2d", F.conv1d, image(9), weights(3, 4, 3), weights(3), 2, 1),
    api("conv2d", F.conv2d, image(5, 5), floats(*map(Fixed, (2, 4, 3, 3)))),
    api("conv3d", variants(F.conv3d, *PADDINGS[:2], PADDINGS[4]), image(4, 5, 6), weights(2, 4, 2, 3, 2)),
    api("depthwise_conv2d", F.conv2d, image(5, 6), weights(8, 1, 3, 3), padding=1, groups=4),
    old("conv2d", "Output", Input=image(5, 5), Filter=weights(2, 4, 3, 3)),
    api(
        "conv2d_transpose",
        variants(
            F.conv2d_transpose,
            *PADDINGS,
            DILATED[0],
            {"stride": 2, "padding": 1, "output_padding": 1},
            {"stride": 2, "output_size": [10, 11]},
        ),
        image(4, 5),
        weights(4, 3, 3, 3),
        weights(3),
    ),
    api(
        "conv2d_transpose",
        F.conv2d_transpose,
        floats(2, 3, 4, Fixed(4)),
        weights(4, 3, 2, 2),
        stride=2,
        groups=2,
        data_format="NHWC",
    ),
    api("conv2d_transpose", F.conv1d_transpose, image(5), weights(4, 2, 3), stride=2),
    api("conv3d_transpose", F.conv3d_transpose, image(2, 3, 4), weights(4, 2, 2, 3, 2), stride=2, padding=[0, 1, 0]),
    api(
        "depthwise_conv2d_transpose",
        F.conv2d_transpose,
        image(3, 4),
        weights(4, 1, 4, 4),
        stride=2,
        padding=1,
        groups=4,
    ),
]

POOLINGS = [
    api("pool2d", variants(F.max_pool2d, *PADDINGS, *ROUNDED_UP), image(8, 9), 3),
    api("pool2d", variants(F.avg_pool2d, *PADDINGS, *ROUNDED_UP), image(8, 9), 3),
    api("pool2d", variants(F.avg_pool2d, *COUNTING_PADDING), image(8, 9), 3),
    api("pool2d", F.avg_pool2d, image(8, 9), 3, padding="SAME", exclusive=False).refused_if_dynamic("--input-shapes"),
    api("pool2d", F.max_pool2d, floats(2, 6, 7, 3), [2, 3], data_format="NHWC"),
    api("pool2d", lambda x: [F.max_pool1d(x, 3, 2, 1), F.avg_pool1d(x, 2), F.adaptive_avg_pool1d(x, 4)], image(9)),
    api("pool3d", lambda x: [F.max_pool3d(x, 2, ceil_mode=True), F.avg_pool3d(x, 3, 2, 1)], image(4, 5, 6)),
    api("pool2d", adaptive(F.adaptive_avg_pool2d, 1, [4, 3], [3, 5], [11, 1]), image(8, 9)),
    api("pool2d", adaptive(F.adaptive_avg_pool2d, 1, 2, data_format="NHWC"), floats(2, 4, 5, 3)),
    api("pool3d", adaptive(F.adaptive_avg_pool3d, 1, [2, 3, 4]), image(4, 5, 6)),
    old("pool2d", X=image(4, 5), pooling_type="max", ksize=[2, 2], paddings=[1, 1], global_pooling=True),
    old("pool2d", X=image(4, 5), pooling_type="avg", ksize=[2, 2]),
    old("pool2d", X=image(5, 7), pooling_type="max", ksize=[2, 3], adaptive=True).refused("adaptive_max_pool2d"),
    api("max_pool2d_with_index", F.max_pool2d, image(6, 7), 3, 2, 1, return_mask=True),
    api("max_pool2d_with_index", adaptive(F.adaptive_max_pool2d, 1, [2, 3], [3, 4]), image(4, 9)),
    api("max_pool2d_with_index", adaptive(F.adaptive_max_pool2d, 1, [2, 3], [3, 4], return_mask=True), image(4, 9)),
    api("max_pool3d_with_index", F.max_pool3d, image(4, 4, 5), 2, return_mask=True),
    api("lp_pool2d/", lambda x: F.lp_pool2d(x, 3, 2, 1), floats(2, 3, 5, 6, low=0.1)),
    api("unpool", lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2), floats(2, 3, Fixed(4), Fixed(6))),
]

NORMALIZATIONS = [
    api("batch_norm_/batch_norm", F.batch_norm, image(3, 3), *statistics(4)),
    api(
        "batch_norm_/batch_norm",
        F.batch_norm,
        floats(2, 3, 3, Fixed(4)),
        *statistics(4),
        epsilon=1e-3,
        data_format="NHWC",
    ),
    api("batch_norm_/batch_norm", F.batch_norm, image(), *statistics(4), data_format="NC"),
    *(
        api(f"{name}/", F.batch_norm, image(3, 3), *statistics(4)).edited(renamed("batch_norm_", name))
        for name in ("batch_norm", "sync_batch_norm_")
    ),
    api("/sync_batch_norm", F.batch_norm, image(3), *statistics(4), data_format="NCL").edited(
        renamed("batch_norm", "sync_batch_norm")
    ),
    old("batch_norm", "Y", X=image(3, 3), **STATISTICS, is_test=True),
    api(
        "instance_norm",
        lambda x, w, b: [F.instance_norm(x, weight=w, bias=b), F.instance_norm(x, eps=0.1)],
        image(3, 5),
        weights(4),
        weights(4),
    ),
    api("group_norm", lambda x: paddle.nn.GroupNorm(2, 4, weight_attr=False, bias_attr=False)(x), image(3, 5)),
    old("group_norm", "Y", X=image(3, 5), Scale=weights(4), Bias=weights(4), groups=2),
    api(
        "group_norm/",
        lambda x, w, b: F.group_norm(x, 2, 0.1, w, b, "NHWC"),
        floats(2, 3, 5, Fixed(4)),
        weights(4),
        weights(4),
    ),
    api("layer_norm", F.layer_norm, floats(2, 3, Fixed(4)), [4], weights(4), weights(4)),
    api("layer_norm", F.layer_norm, floats(2, Fixed(3), Fixed(4)), [3, 4], weights(12), weights(12), 1e-3),
    old("layer_norm", "Y", X=floats(2, 3, 4)),
    api("affine_channel/", lambda *xs: paddle._C_ops.affine_channel(*xs, "NCHW"), image(3, 3), weights(4), weights(4)),
    old("affine_channel", X=image(3, 3), Scale=weights(4), Bias=weights(4), data_layout="NCHW"),
    old("affine_channel", X=floats(2, 3, 3, Fixed(4)), Scale=weights(4), Bias=weights(4)),
    old("lrn", X=image(3, 3, channels=6), n=3, alpha=0.3),
    api("pool3d", F.local_response_norm, floats(2, *map(Fixed, (6, 3, 3))), 3, 0.3),
    api("spectral_norm", lambda w: paddle.nn.SpectralNorm([3, 4, 2], 1, 2)(w), floats(*map(Fixed, (3, 4, 2)))),
    # At inference this mode multiplies by 1 - p.
    api("dropout", F.dropout, floats(2, 3), 0.25, training=False, mode="downscale_in_infer"),
    api("dropout", F.dropout, floats(2, 3), 0.25, training=False),
    old("dropout", X=floats(2, 3), dropout_prob=0.25, is_test=True),
    api(
        "cross_entropy_with_softmax/softmax_with_cross_entropy",
        F.softmax_with_cross_entropy,
        floats(4, 3),
        fed([[0], [2], [1], [2]], np.int64),
        ignore_index=1,
        return_softmax=True,
    ),
    api(
        "cross_entropy_with_softmax/softmax_with_cross_entropy",
        F.softmax_with_cross_entropy,
        floats(2, 3, 4),
        floats(2, 3, 4, low=0),
        True,
        axis=1,
    ),
]

PRODUCTS = [
    api(
        "matmul/matmul_v2",
        lambda x, y, v: [x @ y, paddle.matmul(y, x, True, True), x @ v, v @ y, paddle.matmul(v, v, True)],
        floats(2, 3, 4),
        floats(4, 5),
        floats(4),
    ),
    api("matmul/matmul_v2", F.linear, floats(2, 3, Fixed(4)), weights(4, 5), weights(5)),
    api(
        "linear_v2/",
        lambda x, w, b: paddle._C_ops.linear_v2(x, w, b, True),
        floats(2, Fixed(4)),
        weights(5, 4),
        weights(5),
    ),
    # With no head_number, as in old files.
    old("matmul", X=floats(2, 3, 4), Y=floats(2, 5, 4), transpose_Y=True, alpha=0.5),
    old("matmul", X=floats(4, 3), Y=floats(4), transpose_X=True),
    old("matmul", X=floats(2, 4, 4), Y=floats(2, 4, 4), head_number=2).refused("head_number 2"),
    old("mul", X=floats(2, 3, 4), Y=weights(12, 5)),
    old("mul", X=floats(2, 3, 4), Y=weights(2, 2, 5, 2), x_num_col_dims=2, y_num_col_dims=2),
    old("fc", Input=floats(2, 3, 4), W=weights(12, 5), Bias=weights(5), activation_type="relu"),
    api("bmm", paddle.bmm, floats(2, 3, 4), floats(2, 4, 5)),
    api("mv dot", lambda x, v: [paddle.mv(x, v), paddle.dot(v, v), paddle.dot(x, x)], floats(3, 4), floats(4)),
    api("addmm", paddle.addmm, floats(3, 5), floats(3, 4), floats(4, 5), 0.5, 2.0),
    api("baddbmm/", lambda *xs: paddle.baddbmm(*xs, 0.5, 2.0), floats(2, 3, 5), floats(2, 3, 4), floats(2, 4, 5)),
    api(
        "einsum",
        lambda x, y: [
            paddle.einsum("bij,bkj->bik", x, y),
            paddle.einsum("...j,...j", x, x),
            paddle.einsum("bij->jb", x),
        ],
        floats(2, 3, 4),
        floats(2, 5, 4),
    ),
    api(
        "bilinear/bilinear_tensor_product",
        F.bilinear,
        floats(2, Fixed(3)),
        floats(2, Fixed(4)),
        weights(5, 3, 4),
        weights(1, 5),
    ),
    api("kron", paddle.kron, floats(2, 3), floats(2, 2, 2)),
    api(
        "cross",
        lambda x, y: [paddle.cross(x, y), paddle.cross(x, y, -1)],
        *(floats(Fixed(2), Fixed(3), Fixed(3)) for _ in "xy"),
    ),
    api(
        "diagonal trace",
        lambda x: [
            paddle.diagonal(x),
            paddle.diagonal(x, 1, 2, 0),
            paddle.diagonal(x, -1, 1, 2),
            paddle.trace(x, 1, 1, 2),
        ],
        floats(3, 4, 5),
    ),
    api(
        "diag/diag_v2", lambda v, x: [paddle.diag(v), paddle.diag(v, -1, 7), paddle.diag(x, 1)], floats(3), floats(3, 4)
    ),
    api("diag_embed", lambda x: [F.diag_embed(x), F.diag_embed(x, 1, 2, 0)], floats(2, 3)),
]

CASES = CONVOLUTIONS + POOLINGS + NORMALIZATIONS + PRODUCTS
