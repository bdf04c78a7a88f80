"""Values and sizes at which a plain translation goes wrong."""

import numpy as np
import tensorflow as tf

from harness.cases import Input, fed, floats, ints, weights
from harness.program import assert_same
from harness.tensorflow_cases import raw, traced

fake = tf.quantization.fake_quant_with_min_max_args


def each_element(actual, expected):
    """However small it is beside the others."""
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-5)


def nan_in_a_corner():
    image = floats(1, 12, 12, 1)
    image.value[0, 0, 0, 0] = np.nan
    return image


def between_grids(layer, *inputs):
    return traced("FakeQuantWithMinMaxArgs", lambda *xs: fake(layer(*(fake(x, 0, 6) for x in xs)), 0, 6), *inputs)


def levels(*shape):
    return floats(*shape, low=0, high=6)


def low_scores(**options):
    boxes = fed(np.random.default_rng(0).uniform(0, 1, (2, 6, 1, 4)), "float32")
    limits = {"max_output_size_per_class": 4, "max_total_size": 10, "iou_threshold": 0.1, "score_threshold": -np.inf}
    scores = floats(2, 6, 2, low=-4, high=1)
    return raw("CombinedNonMaxSuppression", boxes=boxes, scores=scores, **limits | options).sized_by_values()


def as_text(actual, expected):
    decoded = [np.vectorize(bytes.decode, [object])(y) if y.dtype == object else y for y in expected]
    assert_same(actual, decoded)


def on_text(op, function, text):
    return traced(op, function, Input(np.array(text, object))).compared_by(as_text).since(20)


SIZES = Input(np.int32([1, -1, 3]))
EXTREMES = fed([3e-30, 4e25, 0, -2e38, 1, np.inf])
WITH_NUL = ["a\0B c", "\0", "a\0D", "a"]
TABLE = [["a", "b", "c"], ["d", "e", "f"]]

CASES = [
    *(traced("SplitV", lambda x, sizes, i=i: tf.split(x, sizes, 1, 3)[i], floats(2, 6), SIZES) for i in range(2)),
    raw("ResizeBilinear", images=floats(1, 3, 4, 2), size=Input(np.int32([5, 7]))),
    raw("ResizeArea", images=floats(1, 1, 3, 2), size=[3, 2], align_corners=True),
    raw("ResizeArea", images=nan_in_a_corner(), size=[5, 7]),
    traced("ScaleAndTranslate", lambda x: tf.image.resize(x, [5, 7], antialias=True), nan_in_a_corner()),
    traced(
        "ResizeBilinear",
        lambda x: tf.cast(tf.image.resize(x, [23, 17]), tf.uint8),
        ints(1, 9, 7, 3, low=200, high=201, dtype=np.uint8),
    ),
    between_grids(lambda x: tf.nn.avg_pool2d(x, 2, 2, "VALID"), levels(1, 16, 16, 3)),
    between_grids(lambda x: tf.nn.avg_pool2d(x, 6, 1, "SAME"), levels(1, 12, 12, 3)),
    between_grids(lambda x: tf.nn.avg_pool3d(x, 2, 1, "SAME"), levels(1, 4, 5, 6, 2)),
    between_grids(lambda x: tf.image.resize(x, [20, 20]), levels(1, 10, 10, 2)),
    between_grids(lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"), levels(1, 8, 8, 2)),
    between_grids(lambda x, y: (x + y) / 2, levels(300), levels(300)),
    between_grids(lambda x: x @ fake(np.float32([[0.5]]), 0, 255 / 128), levels(300, 1)),
    raw("Erfc", x=fed([-np.inf, -3, 0, 1.4, 1.6, 2.5, 4, 6, 9, np.inf, np.nan])).compared_by(each_element),
    traced("ComplexAbs", lambda x: tf.abs(tf.complex(x, x / 2)), EXTREMES).compared_by(each_element),
    traced(
        "RealDiv", lambda x: tf.math.real(tf.complex(x, x) / tf.complex(x, 2 * x)), fed([3e-15, 4e15, 1])
    ).compared_by(each_element),
    traced("Mean", lambda x: tf.reduce_mean(x[x > 5]), floats(4)),
    raw("Mean", input=floats(2, 0), axis=1),
    traced("Split", lambda x: tf.split(x, 2, 1), floats(3, 0)),
    low_scores(),
    low_scores(score_threshold=fed(-3.0), pad_per_class=True),
    traced("Conv2D", lambda x, w: tf.nn.conv2d(x, w, [2, 1], "VALID"), floats(1, 5, 5, 2), floats(2, 3, 2, 3)),
    *(
        case
        for k in (-1, 2)
        for case in (
            traced("MatrixDiagPartV3", lambda x, k: tf.linalg.diag_part(x, k=k), floats(2, 3, 4), fed(k, "int32")),
            traced("MatrixDiagV3", lambda x, k: tf.linalg.diag(x, k=k), floats(2, 3), fed(k, "int32")),
            traced(
                "MatrixSetDiagV3", lambda x, k: tf.linalg.set_diag(x, weights(2), k=k), floats(3, 4), fed(k, "int32")
            ),
        )
    ),
    on_text("StringJoin", lambda x: tf.strings.join([x, tf.strings.join(["p\0q", "\0r"]), x], "\0"), WITH_NUL),
    on_text("Add", lambda x: x + "\0z", WITH_NUL),
    on_text("Equal", lambda x: tf.equal(x, "a\0D"), WITH_NUL),
    on_text("StringLower", lambda x: tf.strings.lower(x), WITH_NUL),
    on_text("StringSplitV2", lambda x: list(tf.raw_ops.StringSplitV2(input=x, sep="\0")), WITH_NUL),
    on_text("StringSplitV2", lambda x: list(tf.raw_ops.StringSplitV2(input=x, sep="")), WITH_NUL),
    on_text("StaticRegexReplace", lambda x: tf.strings.regex_replace(x, "\0B", "\0\0"), WITH_NUL).sized_by_values(),
    on_text("StaticRegexFullMatch", lambda x: tf.strings.regex_full_match(x, "a\0."), WITH_NUL),
    on_text("Unique", lambda x: list(tf.unique(x)), WITH_NUL),
    on_text("Unpack", lambda x: tf.unstack(x, 2), TABLE),
    on_text("StridedSlice", lambda x: [x[1], x[:, 1]], TABLE),
    on_text("Roll", lambda x: tf.roll(x, 1, 0), TABLE),
    on_text("DynamicPartition", lambda x: tf.dynamic_partition(x, [1, 0], 2), TABLE),
]
