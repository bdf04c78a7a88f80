import itertools

import numpy as np

from harness.caffe_cases import layer, layer_text, net
from harness.cases import fed, floats, weights

FEATURES = floats(1, 2, 3, 5)
IMAGE = floats(1, 3, 48, 70)
VARIANCES = "variance: [0.1, 0.1, 0.2, 0.2]"
PRIORS = 3 * 5 * 4


def detector(parameters, images=2, background=0, shared=True):
    """Priors, and made-up offsets and scores of 3 classes."""
    priors = layer_text(
        "PriorBox", f"min_size: 20 max_size: 35 aspect_ratio: 2 clip: false {VARIANCES}", "features image", "priors"
    )
    parameters += f" num_classes: 3 background_label_id: {background} share_location: {shared}"
    output = layer_text("DetectionOutput", parameters, "offsets scores priors")
    offsets = floats(images, PRIORS * (4 if shared else 12), low=-1, high=1)
    return net(
        priors,
        output,
        features=FEATURES,
        image=IMAGE,
        offsets=offsets,
        scores=floats(images, PRIORS * 3, low=0, high=1),
    )


def on_priors(parameters, boxes, scores):
    """With no offsets, so that the detections are the boxes themselves."""
    table = fed([[np.ravel(boxes), np.ones(np.size(boxes))]])
    return layer("DetectionOutput", parameters, fed(np.zeros((len(scores), np.size(boxes)))), fed(scores), table)


def overlap(a, b):
    def area(box):
        return np.maximum(box[2:] - box[:2] + 1, 0).prod()

    shared = area(np.r_[np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])])
    return shared / (area(a) + area(b) - shared)


def proposals(scores, deltas, info, scales, stride):
    """py-faster-rcnn's layer, with its test configuration."""
    shapes = [(width * scale, height * scale) for width, height in ((23, 12), (16, 16), (11, 22)) for scale in scales]
    height, width, zoom = info[0]
    candidates = []
    for row, column, (k, size) in itertools.product(*map(range, scores.shape[2:]), enumerate(np.array(shapes))):
        change = deltas[0, 4 * k : 4 * k + 4, row, column]
        centre, reach = np.array([column, row]) * stride + 8 + change[:2] * size, np.exp(change[2:]) * size / 2
        box = np.clip(np.r_[centre - reach, centre + reach], 0, [width - 1, height - 1] * 2)
        if min(box[2:] - box[:2] + 1) >= 16 * zoom:
            candidates.append((scores[0, len(shapes) + k, row, column], box))
    kept = []
    for score, box in sorted(candidates, key=lambda candidate: -candidate[0]):
        if all(overlap(box, other) <= 0.7 for _, other in kept):
            kept.append((score, box))
    return [[0, *box] for _, box in kept], [[score] for score, _ in kept]


def region_inputs(anchors):
    return floats(1, 2 * anchors, 4, 5, low=0.01, high=1), floats(1, 4 * anchors, 4, 5, low=-0.4, high=0.4)


def python_layer(settings):
    return f'python_param {{ module: "rpn.proposal_layer" layer: "ProposalLayer" param_str: "{settings}" }}'


TWO_BOXES = [[0.1, 0.1, 0.5, 0.5], [0.4, 0.4, 0.9, 0.9]]
LIMITS = "nms_param { nms_threshold: 0.45 top_k: 30 } confidence_threshold: 0.3"
UNSCALED = "num_classes: 2 share_location: 1 background_label_id: 0 code_type: CORNER keep_top_k: 2"
UNSCALED += " variance_encoded_in_target: 1"
HEAD = (
    layer_text("Normalize", "across_spatial: false channel_shared: false", "features", "unit")
    + layer_text("Convolution", "num_output: 8 kernel_size: 1", "unit", "head")
    + layer_text("Permute", "order: [0, 2, 3, 1]", "head", "cells")
    + layer_text("Flatten", "", "cells", "offsets")
    + layer_text("Sigmoid", "", "offsets", "scores")
    + layer_text("PriorBox", "min_size: 20 max_size: 40 variance: 0.1 clip: true", "unit image", "priors")
    + layer_text(
        "DetectionOutput",
        f"num_classes: 4 code_type: CENTER_SIZE share_location: 1 background_label_id: 0 keep_top_k: 20 {LIMITS}",
        "offsets scores priors",
    )
)
HEAD_INPUTS = {
    "features": FEATURES,
    "image": IMAGE,
    "weights": {"unit": [[2, 3]], "head": [weights(8, 2, 1, 1), weights(8)]},
}

CASES = [
    layer(
        "PriorBox", f"min_size: 12 max_size: 30 aspect_ratio: [2, 3] clip: true {VARIANCES}", FEATURES, IMAGE
    ).in_opencv(),
    layer(
        "PriorBox",
        "min_size: 12 aspect_ratio: [1, 2] flip: false step: 8 offset: 0.25 variance: 0.1 clip: false",
        FEATURES,
        IMAGE,
    ).in_opencv(),
    layer(
        "PriorBox",
        "min_size: [9, 20] max_size: [15, 33] aspect_ratio: 2 step_h: 9 step_w: 7 variance: 0.3 clip: false",
        FEATURES,
        IMAGE,
    ).in_opencv(),
    # SSD drops the fraction of a size, which OpenCV keeps.
    layer("PriorBox", "min_size: 20.9 img_h: 40 img_w: 80", floats(1, 1, 1, 1), IMAGE).defined_by(
        lambda *_: [[[0.375, 0.25, 0.625, 0.75], [0.1] * 4]]
    ),
    detector(f"code_type: CENTER_SIZE keep_top_k: 10 {LIMITS}").in_opencv(),
    detector(
        f"code_type: CENTER_SIZE keep_top_k: 200 {LIMITS} save_output_param {{ output_format: 'VOC' }}"
    ).in_opencv(),
    detector(f"code_type: CENTER_SIZE keep_top_k: 40 clip: true {LIMITS}", background=1).in_opencv(),
    detector(f"code_type: CORNER keep_top_k: 40 {LIMITS}", images=1, background=3).in_opencv(),
    layer(
        "DetectionOutput",
        f"{UNSCALED} {LIMITS}",
        floats(1, 8, low=-0.1, high=0.1),
        floats(1, 4, low=0.4, high=1),
        fed([[np.ravel(TWO_BOXES)]]),
    ).in_opencv(),
    detector(f"code_type: CENTER_SIZE keep_top_k: 40 {LIMITS}", shared=False).in_opencv(),
    on_priors("num_classes: 3", TWO_BOXES, [[0.1] * 4]).refused("2 priors of 3 each"),
    net(HEAD.replace('bottom: "priors"', 'bottom: "priors" bottom: "image"'), **HEAD_INPUTS).same_as(
        net(HEAD, **HEAD_INPUTS).in_opencv()
    ),
    detector("nms_param { nms_threshold: 0.7 eta: 0.9 }").refused("'eta'"),
    layer(
        "DetectionOutput",
        "num_classes: 2 code_type: CORNER_SIZE",
        fed([[1, -1, 0.5, 2]]),
        fed([[0, 0.5]]),
        fed([[[0.1, 0.2, 0.5, 0.4], [0.1, 0.1, 0.2, 0.2]]]),
    ).defined_by(lambda *_: [[[[0, 1, 0.5, 0.14, 0.18, 0.54, 0.48]]]]),
    on_priors("num_classes: 2 confidence_threshold: 0.5", TWO_BOXES, [[0, 0.5, 0, 0.6], [0, 0.7, 0, 0.8]]).defined_by(
        lambda *_: [[[[0, 1, 0.6, *TWO_BOXES[1]], [1, 1, 0.8, *TWO_BOXES[1]], [1, 1, 0.7, *TWO_BOXES[0]]]]]
    ),
    on_priors("num_classes: 2 confidence_threshold: 0.5", TWO_BOXES, [[0.1] * 4] * 2).defined_by(
        lambda *_: [[[[0] + [-1] * 6, [1] + [-1] * 6]]]
    ),
    on_priors("num_classes: 2 confidence_threshold: 0.5 keep_top_k: 3", TWO_BOXES, [[0.1] * 4]).defined_by(
        lambda *_: np.zeros((1, 1, 3, 7))
    ),
    net(HEAD, **HEAD_INPUTS).in_opencv(),
    # OpenCV has no least size.
    layer(
        "Proposal",
        "ratio: [0.5, 1, 2] scale: [1, 2] min_size: 0 pre_nms_topn: 90 post_nms_topn: 20",
        *region_inputs(6),
        fed([[64, 80, 1.0]]),
        tops=2,
    ).in_opencv(),
    layer(
        "Proposal",
        "ratio: 1 scale: [2, 3] min_size: 0 feat_stride: 8 base_size: 8 nms_thresh: 0.3",
        *region_inputs(2),
        fed([[32, 40, 1.0]]),
        tops=2,
    ).in_opencv(),
    layer(
        "Python", "", *region_inputs(9), fed([[400, 500, 1.5]]), tops=2, more=python_layer("'feat_stride': 100")
    ).defined_by(lambda *inputs: proposals(*inputs, (8, 16, 32), 100)),
    layer(
        "Python",
        "",
        *region_inputs(6),
        fed([[64, 80, 1.25]]),
        tops=2,
        more=python_layer(r"'feat_stride': 16 \n'scales': !!python/tuple [1, 2]"),
    ).defined_by(lambda *inputs: proposals(*inputs, (1, 2), 16)),
    layer("Python", "", *region_inputs(9), fed([[64, 80, 1.0]]), more=python_layer("'levels': 2")).refused("'levels'"),
]
