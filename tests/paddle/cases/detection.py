"""Anchors, decoding, suppression, and sampling at regions."""

import numpy as np
import paddle.nn.functional as F
from paddle import _C_ops
from paddle.vision import ops

from harness.cases import Fixed, Input, fed, floats, weights
from harness.paddle_cases import api, old


def boxes(*shape, extent=60.0):
    """Well-formed boxes that often overlap."""
    corner, size = weights(*shape, 2, low=0, high=extent / 2), weights(*shape, 2, low=extent / 8, high=extent / 2)
    return Input(np.concatenate([corner, corner + size], -1), (len(shape),))


def scores(*shape):
    return floats(*shape, low=0, high=1)


def counts(*numbers):
    return Input(np.int32(numbers))


def second_image_empty(x):
    x.value[1] = 0
    return x


def clipped(rows, info):
    height, width = np.floor(info[0, :2] / info[0, 2] + 0.5)
    return np.clip(rows, 0, np.float32([width, height, width, height]) - 1)


FEATURES, IMAGE = floats(2, 3, 4, 5), floats(2, 3, 32, 45)
VARIANCES = [0.1, 0.1, 0.2, 0.2]
ANCHORS = {"anchor_sizes": [32.0, 50.0], "aspect_ratios": [0.5, 1.0, 2.0], "variances": VARIANCES}
DENSITIES = {"densities": [3, 1], "fixed_sizes": [8.0, 20.0], "fixed_ratios": [1.0, 2.0], "variances": VARIANCES}
YOLO = {"anchors": [10, 13, 16, 30], "class_num": 3, "conf_thresh": 0.3, "downsample_ratio": 8}
SIZES = Input(np.int32([[40, 50], [64, 32]]), (1,))
DECODE = "decode_center_size"

LAYOUTS = [
    api("anchor_generator/", lambda x: _C_ops.anchor_generator(x, *ANCHORS.values(), [16.0, 8.0], 0.5), FEATURES),
    old("anchor_generator", "Anchors Variances", Input=FEATURES, **ANCHORS, stride=[16.0, 8.0], offset=0.25),
    api("prior_box", ops.prior_box, FEATURES, IMAGE, [8.0, 12.0], [16.0, 20.0], [2.0, 3.0], flip=True, clip=True),
    api("prior_box", ops.prior_box, FEATURES, IMAGE, [8.0], [16.0], [1.0, 2.0], min_max_aspect_ratios_order=True),
    api("prior_box", ops.prior_box, FEATURES, IMAGE, [8.0], steps=[7.0, 9.0], offset=0.3),
    old("density_prior_box", "Boxes Variances", Input=FEATURES, Image=IMAGE, **DENSITIES),
    old(
        "density_prior_box",
        "Boxes Variances",
        Input=FEATURES,
        Image=IMAGE,
        **DENSITIES,
        clip=False,
        flatten_to_2d=True,
        step_w=8.0,
        step_h=6.0,
    ),
    api("box_coder", ops.box_coder, boxes(5), VARIANCES, boxes(3)),
    api("box_coder", ops.box_coder, boxes(5), floats(5, Fixed(4), low=0.1, high=1), boxes(3), box_normalized=False),
    api("box_coder", ops.box_coder, boxes(5), VARIANCES, floats(2, 5, Fixed(4)), DECODE),
    api("box_coder", ops.box_coder, boxes(5), scores(5, Fixed(4)), floats(5, 2, Fixed(4)), DECODE, False, axis=1),
    api("yolo_box", ops.yolo_box, floats(2, Fixed(16), 4, 4), SIZES, **YOLO),
    api("yolo_box", ops.yolo_box, floats(2, Fixed(16), 3, 5), SIZES, **YOLO, clip_bbox=False, scale_x_y=1.05),
    api("yolo_box", ops.yolo_box, floats(2, Fixed(18), 4, 4), SIZES, **YOLO, iou_aware=True, iou_aware_factor=0.3),
    old("yolo_box", "Boxes Scores", X=floats(2, Fixed(16), 4, 4), ImgSize=SIZES, **YOLO),
    # Paddle's kernel needs a LoD.
    api("box_clip/", lambda *x: _C_ops.box_clip(*x), boxes(6), fed([[60.0, 81.0, 2.0]])).defined_as(clipped),
    old("box_clip", "Output", Input=boxes(6), ImInfo=fed([[60.0, 83.0, 2.0]])).defined_as(clipped),
]

LIMITS = {"score_threshold": 0.3, "nms_top_k": 8, "keep_top_k": 10}
ALL = "Out Index NmsRoisNum"


def multiclass_nms(*tensors, top=8, keep=10, normalized=True, eta=1.0, background=0):
    return _C_ops.multiclass_nms3(*(*tensors, None)[:3], 0.3, top, keep, 0.6, normalized, eta, background)


def matrix_nms(*tensors, **options):
    return ops.matrix_nms(*tensors, 0.2, 0.25, 8, 10, return_index=True, **options)


def proposals(*tensors, **options):
    return ops.generate_proposals(*tensors, 30, 8, 0.6, return_rois_num=True, **options)


RPN = {
    "Scores": scores(2, Fixed(3), 4, 4),
    "BboxDeltas": floats(2, Fixed(12), 4, 4),
    "ImShape": Input(np.float32([[50, 60], [40, 45]]), (1,)),
    "Anchors": boxes(4, 4, 3),
    "Variances": scores(4, 4, 3, Fixed(4)),
}
RPN_LIMITS = {"pre_nms_topN": 30, "post_nms_topN": 8, "nms_thresh": 0.6, "min_size": 8.0, "eta": 1.0}
FIRST_RPN = {"ImInfo": Input(np.float32([[50, 60, 2], [40, 45, 0.5]]), (1,))} | RPN
del FIRST_RPN["ImShape"]


def slivers():
    """In pixels, and each a quarter of a pixel from the next."""
    left = np.arange(12, dtype=np.float32) * 0.25
    return Input(
        np.stack([left, left * 0, left + (left > 1.5) * np.float32(0.25), left * 0 + 30], -1)[None].repeat(2, 0), (2,)
    )


SUPPRESSION = [
    api("multiclass_nms3/", multiclass_nms, slivers(), scores(2, 3, 12), normalized=False, keep=-1),
    api("multiclass_nms3/", multiclass_nms, boxes(2, 12, extent=2), scores(2, 3, 12), normalized=False),
    old("multiclass_nms3", ALL, BBoxes=slivers(), Scores=scores(2, 3, 12), **LIMITS, normalized=False),
    api("multiclass_nms3/", multiclass_nms, boxes(2, 12), scores(2, 4, 12)),
    api("multiclass_nms3/", multiclass_nms, boxes(2, 12), second_image_empty(scores(2, 3, 12)), normalized=False),
    api("multiclass_nms3/", multiclass_nms, boxes(2, 12, extent=1), scores(2, 3, 12), top=-1, keep=-1, background=-1),
    api("multiclass_nms3/", multiclass_nms, boxes(9, 3), scores(9, 3), counts(4, 5), keep=4),
    api("multiclass_nms3/", multiclass_nms, boxes(2, 12), scores(2, 3, 12), eta=0.9).refused("eta below 1"),
    old("multiclass_nms3", ALL, BBoxes=boxes(2, 12), Scores=second_image_empty(scores(2, 4, 12)), **LIMITS),
    old("multiclass_nms3", ALL, BBoxes=boxes(9, 3), Scores=scores(9, 3), RoisNum=counts(4, 5), **LIMITS),
    old("multiclass_nms2", "Out Index", BBoxes=boxes(2, 12), Scores=scores(2, 4, 12), **LIMITS, background_label=2),
    old("multiclass_nms", BBoxes=boxes(2, 12), Scores=scores(2, 4, 12), **LIMITS, nms_threshold=0.45),
    old("multiclass_nms", BBoxes=boxes(2, 12), Scores=floats(2, 4, 12, high=0.2), **LIMITS),
    api("matrix_nms", matrix_nms, boxes(2, 12), scores(2, 3, 12)),
    api("matrix_nms", matrix_nms, boxes(2, 12), second_image_empty(scores(2, 3, 12)), normalized=False),
    api("matrix_nms", matrix_nms, boxes(2, 6), scores(2, 3, 6), use_gaussian=True, background_label=-1),
    api("nms", ops.nms, boxes(15), 0.3),
    api("generate_proposals/generate_proposals_v2", proposals, *RPN.values()),
    api("generate_proposals/generate_proposals_v2", proposals, *RPN.values(), min_size=12.0, pixel_offset=True),
    api("generate_proposals/generate_proposals_v2", proposals, *RPN.values(), min_size=500.0),
    old("generate_proposals", "RpnRois RpnRoiProbs RpnRoisNum", **FIRST_RPN, **RPN_LIMITS),
]

LEVELS = {"MultiLevelRois": [boxes(4), boxes(3)], "MultiLevelScores": [scores(4, Fixed(1)), scores(3, Fixed(1))]}
LEVEL_COUNTS = [counts(1, 3), counts(2, 1)]
MAP = floats(2, Fixed(3), 16, 18)
GRID = floats(2, 3, 4, Fixed(2), low=-1.3, high=1.3)
SAMPLINGS = [
    {"mode": mode, "padding_mode": padding, "align_corners": aligned}
    for mode in ("bilinear", "nearest")
    for padding in ("zeros", "border", "reflection")
    for aligned in (False, True)
]
DEFORMED = floats(2, Fixed(4), 6, 7)

REGIONS = [
    api("roi_align", ops.roi_align, MAP, boxes(5), counts(2, 3), (2, 3), 0.25).since(16),
    api("roi_align", ops.roi_align, MAP, boxes(5), counts(0, 5), 3, 0.25, 2, aligned=False),
    old("roi_align", X=MAP, ROIs=boxes(5), pooled_height=2).refused("--batch-size 1"),
    api("roi_pool", ops.roi_pool, MAP, boxes(5), counts(2, 3), (2, 3), 0.25),
    api(
        "distribute_fpn_proposals",
        lambda x, n: ops.distribute_fpn_proposals(x, 2, 5, 4, 32, False, n),
        boxes(12, extent=120),
        counts(7, 5),
    ),
    api(
        "distribute_fpn_proposals",
        lambda x, n: ops.distribute_fpn_proposals(x, 2, 4, 4, 16, True, n),
        boxes(6),
        counts(6),
    ),
    api("collect_fpn_proposals/", lambda *x: _C_ops.collect_fpn_proposals(*x, 5), *LEVELS.values(), LEVEL_COUNTS),
    old("collect_fpn_proposals", "FpnRois RoisNum", **LEVELS, MultiLevelRoIsNum=LEVEL_COUNTS, post_nms_topN=5),
    api("grid_sample/grid_sampler", lambda *x: [F.grid_sample(*x, **way) for way in SAMPLINGS], MAP, GRID).since(16),
    api("affine_grid", F.affine_grid, floats(Fixed(2), Fixed(2), Fixed(3)), [2, 3, 4, 5]).since(20),
    api("affine_grid", F.affine_grid, floats(2, Fixed(2), Fixed(3)), fed([2, 3, 4, 5], np.int32), False).since(20),
    api(
        "deformable_conv",
        lambda x, shift, mask, w: ops.deform_conv2d(x, shift, w, padding=1, mask=mask),
        DEFORMED,
        floats(2, Fixed(18), 6, 7),
        scores(2, Fixed(9), 6, 7),
        weights(3, 4, 3, 3),
    ).since(19),
    api(
        "deformable_conv/deformable_conv_v1",
        ops.deform_conv2d,
        DEFORMED,
        floats(2, Fixed(16), 2, 3),
        weights(6, 2, 2, 2),
        None,
        2,
        0,
        2,
        2,
        2,
    ).since(19),
]

CASES = LAYOUTS + SUPPRESSION + REGIONS
