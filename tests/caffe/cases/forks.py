"""Layers of waifu2x, ENet and MobileNet-YOLO."""

import itertools

import numpy as np

from harness.caffe_cases import layer
from harness.cases import Fixed, floats

ANCHORS = np.array([[10, 14], [23, 27], [37, 58], [81, 82]])
YOLO = "num_classes: 3 num_box: 2 nms_threshold: 0.2 mask: [2, 3, 0, 1] anchors_scale: [32, 16] mask_group_num: 2"
YOLO += f" biases: {ANCHORS.flatten().tolist()}"
MAPS = floats(Fixed(1), Fixed(16), 2, 2), floats(Fixed(1), Fixed(16), 4, 4)


def overlap(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def detections(*maps):
    found = []
    for cells, stride, anchors in zip(maps, (32, 16), (ANCHORS[2:], ANCHORS[:2]), strict=True):
        side = cells.shape[-1]
        for row, column, k in itertools.product(range(side), range(side), range(2)):
            raw = cells[0, 8 * k : 8 * k + 8, row, column]
            odds = 1 / (1 + np.exp(-raw))
            centre, reach = (
                (odds[:2] + np.array([column, row])) / side,
                np.exp(raw[2:4]) * anchors[k] / side / stride / 2,
            )
            found += [[0, c + 1, odds[4] * odds[5 + c], *(centre - reach), *(centre + reach)] for c in range(3)]
    kept = []
    for row in sorted(np.array(found), key=lambda row: -row[2]):
        if row[2] > 0.3 and all(overlap(row[3:], other[3:]) < 0.2 for other in kept):
            kept.append(row)
    return [[kept]]


def spatial_dropout(phase):
    settings = f"{{'phase': '{phase}', 'p': '0.2'}}"
    text = f'python_param {{ module: "spatial_dropout" layer: "SpatialDropoutLayer" param_str: "{settings}" }}'
    return layer("Python", "", floats(2, 3, 4, 4), more=text)


CASES = [
    layer("CropCenter", "crop_size: [0, 0, 2, 1]", floats(2, 3, 7, 6)).defined_by(lambda x: x[:, :, 2:-2, 1:-1]),
    layer("CropCenter", "crop_size: [0, 0, 4, 1]", floats(2, 3, 7, 6)).refused("crops all"),
    spatial_dropout("TEST").defined_by(lambda x: x / 0.8),
    spatial_dropout("TRAIN").refused("random"),
    layer("Yolov3DetectionOutput", YOLO + " confidence_threshold: 0.3", *MAPS).defined_by(detections),
    layer("Yolov3DetectionOutput", YOLO + " confidence_threshold: 0.99", *MAPS).defined_by(
        lambda *_: [[[[0] + [-1] * 6]]]
    ),
]
