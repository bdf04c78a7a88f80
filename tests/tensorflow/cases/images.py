import numpy as np
import tensorflow as tf

from harness.cases import Fixed, fed, floats, ints
from harness.tensorflow_cases import raw, traced

SAMPLINGS = [{}, {"half_pixel_centers": True}, {"align_corners": True}]
FILTERS = ["bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"]


def row(count):
    return fed(np.arange(count, dtype=np.float32).reshape(1, 1, count, 1))


def scaled(op, factors, **sampling):
    def function(x):
        return getattr(tf.raw_ops, op)(images=x, size=tf.shape(x)[1:3] * factors, **sampling)

    return traced(op, function, floats(2, 3, 5, 2))


def colours():
    """With greys, black and tied channels among them."""
    return ints(2, 5, 6, Fixed(3), low=0, high=3, dtype=np.float32)


CASES = [
    *(
        case
        for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic")
        for sampling in SAMPLINGS
        for case in [
            raw(op, images=floats(2, 6, 9, 2), size=[11, 4], **sampling),
            raw(op, images=ints(1, 4, 5, 2, low=0, high=255, dtype=np.uint8), size=fed([1, 7], "int32"), **sampling),
            scaled(op, [2, 4], **sampling),
        ]
    ),
    *(raw("ResizeBilinear", images=row(4), size=[1, 8], **sampling) for sampling in SAMPLINGS),
    raw("ResizeBilinear", images=floats(1, 4, 6, 2, dtype=np.float64), size=[6, 3], half_pixel_centers=True),
    raw("ResizeBilinear", images=row(4), size=[1, 8], **SAMPLINGS[1], **SAMPLINGS[2]).refused("exclude each other"),
    raw("ResizeNearestNeighbor", images=row(3), size=[1, 5], align_corners=True),
    raw("ResizeNearestNeighbor", images=row(4), size=[1, 2], half_pixel_centers=True),
    raw("ResizeNearestNeighbor", images=ints(1, 2, 3, 2, dtype=np.int64), size=[4, 6]),
    scaled("ResizeNearestNeighbor", [3, 41]),
    raw("ResizeArea", images=floats(2, 7, 4, 2), size=[3, 9]),
    raw("ResizeArea", images=ints(1, 7, 4, 2), size=[3, 9], align_corners=True),
    raw("ResizeArea", images=floats(1, 5, 6, 2), size=fed([1, 4], "int32"), align_corners=True),
    *(
        traced(
            "ScaleAndTranslate", lambda x, m=method: tf.image.resize(x, [4, 9], m, antialias=True), floats(2, 11, 5, 2)
        )
        for method in FILTERS
    ),
    *(
        raw(
            "ScaleAndTranslate",
            images=floats(1, 6, 7, 2),
            size=[8, 5],
            scale=fed([1.5, 0.5]),
            translation=[2.0, -0.75],
            kernel_type=kernel,
            antialias=False,
        ).sized_by_values()
        for kernel in ("box", "lanczos1")
    ),
    raw("RGBToHSV", images=colours()),
    raw("HSVToRGB", images=floats(4, 5, Fixed(3), low=0.0, high=1.0)),
    *(raw("AdjustHue", images=colours(), delta=fed(delta)) for delta in (0.3, -0.6)),
    *(raw("AdjustSaturation", images=colours(), scale=scale) for scale in (0.4, 1.7)),
    raw("AdjustContrastv2", images=floats(2, 4, 5, 3), contrast_factor=1.5),
]
