"""Converts once with a dynamic size, and compares with the framework at sizes from 1 to 400.

Resizing runs at all of them. The rest does with SWEEP=all, as TensorFlow is slow to take a new size.
"""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness.cases import weights
from harness.keras_cases import randomised, saved
from harness.program import assert_same, convert, run, session_for

SIZES = range(1, 401)
FEWER_SIZES = SIZES if os.environ.get("SWEEP") == "all" else [*SIZES[:20], *SIZES[20::47], 256]
raw = tf.raw_ops
SAMPLINGS = {"plain": {}, "half": {"half_pixel_centers": True}, "corners": {"align_corners": True}}
FILTERS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]
KERNEL, WIDE, DEPTHWISE = weights(2, 3, 2, 2), weights(1, 4, 2, 2), weights(2, 2, 2, 1)


def width(x):
    return tf.shape(x)[2]


def sizes_from(x):
    """From the dynamic size to a fixed one, and to fractions of it."""
    scaled = [tf.cast(tf.cast(width(x), tf.float32) * factor, tf.int32) + 1 for factor in (0.3, 1.7)]
    return [[3, 37], [2, width(x) * 3], *([1, size] for size in scaled)]


def resized(op, **options):
    def function(x):
        to_dynamic = op(
            images=tf.tile(x[:, :, :1], [1, 1, 7, 1]) * KERNEL.ravel()[:7, None], size=[2, width(x)], **options
        )
        return [to_dynamic, *(op(images=x, size=size, **options) for size in sizes_from(x))]

    return function


def filtered(kernel):
    def function(x):
        results = []
        for size in sizes_from(x)[::2]:
            scale = tf.cast(size, tf.float32) / tf.cast(tf.shape(x)[1:3], tf.float32)
            results.append(
                raw.ScaleAndTranslate(images=x, size=size, scale=scale, translation=[0.0, 0.0], kernel_type=kernel)
            )
        return results

    return function


def pooled(pool, padding):
    return lambda x: [pool(x, [2, size], [1, step], padding) for size, step in ((1, 2), (2, 2), (3, 2), (2, 3), (5, 1))]


def beyond_the_image(x):
    # oneDNN's maximum fails on an empty result, and it leaves float64 to TensorFlow's own kernel.
    maximum = tf.nn.max_pool2d(tf.cast(x, tf.float64), [1, 4], [1, 3], "VALID")
    return [maximum, tf.nn.avg_pool2d(x, [1, 4], [1, 3], "VALID")]


def transposed(padding):
    def function(x):
        options = [(KERNEL, 1), (KERNEL, 2), (WIDE, 3), (KERNEL, 4)]
        coarse = [tf.nn.conv2d(x, kernel, [1, step], padding) for kernel, step in options]
        return [
            tf.nn.conv2d_transpose(y, kernel, tf.shape(x), [1, step], padding)
            for y, (kernel, step) in zip(coarse, options, strict=True)
        ]

    return function


def parts(z):
    return [tf.math.real(z), tf.math.imag(z)]


def rows(x):
    return x[0, :, :, 0]


def through_blocks(x):
    paddings, crops = tf.required_space_to_batch_paddings(tf.shape(x)[1:3], [2, 3])
    blocks = tf.space_to_batch_nd(x, [2, 3], paddings)
    return [blocks, tf.batch_to_space(tf.cumsum(blocks, 2), [2, 3], crops)]


def quantised(x):
    return tf.quantization.fake_quant_with_min_max_args(x, -3, 3)


def pixels(x):
    return tf.floor(tf.abs(x)) * 100 + 55


# Each takes [1, 2, width, 2]. The number is the least width at which TensorFlow gives a result.
FUNCTIONS = {
    **{
        f"{op}-{name}": (resized(getattr(raw, op), **options), 1)
        for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")
        for name, options in SAMPLINGS.items()
        if (op, name) != ("ResizeArea", "half")
    },
    **{kernel: (filtered(kernel), 1) for kernel in FILTERS},
    "resized to integers": (
        lambda x: [tf.cast(tf.image.resize(pixels(x), size), tf.uint8) for size in sizes_from(x)],
        1,
    ),
    "crops": (
        lambda x: [
            tf.image.crop_and_resize(x, [[0, 0, 1, 1], [0.2, 1.1, 0.9, -0.1]], [0, 0], size, method)
            for size in sizes_from(x)[::2]
            for method in ("bilinear", "nearest")
        ],
        1,
    ),
    "padded to a size": (lambda x: [tf.image.resize_with_crop_or_pad(x, 3, 50), tf.image.central_crop(x, 0.7)], 1),
    "maximum same": (pooled(tf.nn.max_pool2d, "SAME"), 1),
    "maximum valid": (pooled(tf.nn.max_pool2d, "VALID"), 5),
    "no window": (beyond_the_image, 2),
    "average same": (pooled(tf.nn.avg_pool2d, "SAME"), 1),
    "average valid": (pooled(tf.nn.avg_pool2d, "VALID"), 4),
    "quantised average": (
        lambda x: [quantised(tf.nn.avg_pool2d(quantised(x), [2, size], [1, 3], "SAME")) for size in (2, 9)],
        1,
    ),
    "places of maxima": (lambda x: list(tf.nn.max_pool_with_argmax(x, [2, 3], [1, 2], "SAME")), 1),
    "patches": (
        lambda x: [
            tf.image.extract_patches(x, [1, 2, 3, 1], [1, 1, step, 1], [1, 1, rate, 1], "SAME")
            for step, rate in ((3, 1), (2, 2), (5, 1))
        ],
        1,
    ),
    "convolutions": (
        lambda x: [
            *(tf.nn.conv2d(x, kernel, [1, step], "SAME") for kernel in (KERNEL, WIDE) for step in (1, 2, 5)),
            tf.nn.conv2d(x, KERNEL, 1, "SAME", dilations=[1, 3]),
            tf.nn.atrous_conv2d(x, KERNEL, 2, "SAME"),
            tf.nn.depthwise_conv2d(x, DEPTHWISE, [1, 2, 2, 1], "SAME"),
        ],
        1,
    ),
    "transposed same": (transposed("SAME"), 1),
    "transposed valid": (transposed("VALID"), 4),
    "blocks": (through_blocks, 1),
    "transforms": (
        lambda x: [
            *parts(tf.signal.rfft(rows(x))),
            *parts(tf.signal.ifft(tf.complex(rows(x), x[0, :, :, 1]))),
            *parts(tf.signal.rfft(rows(x), [16])),
            *parts(tf.signal.rfft2d(rows(x))),
            tf.signal.irfft(tf.signal.rfft(rows(x)), [width(x)]),
        ],
        1,
    ),
    "phases of real bins": (
        lambda x: [tf.math.angle(tf.gather(tf.signal.rfft(rows(x), [2 * width(x)]), [0, width(x)], axis=1))],
        1,
    ),
    "frames": (
        lambda x: [
            tf.abs(tf.signal.stft(rows(x), 16, 7, pad_end=True)),
            tf.signal.frame(rows(x), 5, 3),
            raw.AudioSpectrogram(input=x[0, 0], window_size=12, stride=5),
        ],
        1,
    ),
    "slices": (
        lambda x: [
            *(x[:, :, s] for s in np.s_[::-3, -7::-2, 5:-5:2, -100:, 300:2:-7, :-200:-1]),
            x[:, :, width(x) // 2 :: -1],
            x[:, :, -width(x)],
            tf.slice(x, [0, 0, width(x) // 3, 0], [-1, 1, -1, 2]),
        ],
        1,
    ),
    "splits": (
        lambda x: [
            *tf.split(x, [1, -1, 0], 2),
            tf.split(x, tf.stack([width(x) // 3, -1, width(x) // 2]), 2)[1],
            *tf.split(tf.tile(x, [1, 1, 3, 1]), 3, 2),
        ],
        1,
    ),
    "moves": (
        lambda x: [
            tf.roll(x, [-7, 150], [2, 2]),
            tf.pad(x, [[0, 0], [2, 0], [width(x), width(x) // 2], [0, 0]], "SYMMETRIC"),
            tf.pad(x, [[0, 0], [1, 0], [width(x) - 1, width(x) // 2], [0, 0]], "REFLECT"),
            tf.reverse_sequence(rows(x), [width(x), width(x) // 2], 1, 0),
            tf.repeat(rows(x), width(x) % 3, 1),
        ],
        1,
    ),
    "ranges": (
        lambda x: [
            tf.range(0, tf.cast(width(x), tf.float32) * 0.1, 0.1),
            tf.range(width(x), -5, -3),
            raw.LinSpace(start=-1.0, stop=2.0, num=width(x)),
            tf.linspace(0.0, 1.0, width(x)),
            (7 - width(x)) // 4,
            (7 - width(x)) % 4,
            tf.cast(tf.math.ceil(width(x) / 7), tf.int32),
            tf.cast(tf.cast(width(x), tf.float32) * 1.1, tf.int32),
        ],
        1,
    ),
    "scans": (
        lambda x: [
            tf.math.cumprod(1 + x / 50, 2, exclusive=True, reverse=True),
            *tf.math.top_k(tf.round(rows(x)), (width(x) + 1) // 2),
            tf.argmax(tf.round(x), 2),
            tf.math.reduce_std(x, 2),
        ],
        1,
    ),
    "diagonals": (
        lambda x: [
            tf.linalg.diag_part(rows(x), k=(-1, 0)),
            tf.linalg.diag_part(rows(x), k=width(x) // 2),
            tf.linalg.band_part(rows(x), 0, width(x) // 2),
        ],
        1,
    ),
}


def image(size):
    return np.random.default_rng(size).uniform(-2, 2, (1, 2, size, 2)).astype(np.float32)


def within_a_rounded_position(actual, expected):
    """Runtimes round a sample's position otherwise. Near pixel 400, two roundings are 6e-5 of a step of up to 4."""
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=2.5e-4, strict=True)


def sweep(session, reference, sizes, compare=assert_same):
    for size in sizes:
        x = image(size)
        expected = [np.asarray(y) for y in tf.nest.flatten(reference(tf.constant(x)))]
        try:
            compare(run(session, [x]), expected)
        except Exception as error:
            error.add_note(f"at size {size}")
            raise


@pytest.mark.parametrize("name", FUNCTIONS)
def test_tensorflow(name, tmp_path):
    function, least = FUNCTIONS[name]
    named = tf.function(lambda x: [tf.identity(y, f"y{i}") for i, y in enumerate(function(x))], autograph=False)
    traced = named.get_concrete_function(tf.TensorSpec([1, 2, None, 2], name="x"))
    (tmp_path / "graph.pb").write_bytes(traced.graph.as_graph_def().SerializeToString())
    outputs = [f"y{i}" for i in range(len(traced.outputs))]
    model = convert(tmp_path / "graph.pb", tmp_path / "model.onnx", "--outputs", *outputs)
    sizes = SIZES if name.startswith("Resize") else FEWER_SIZES
    compare = within_a_rounded_position if name.startswith("ResizeBilinear") else assert_same
    sweep(session_for(model), traced, [size for size in sizes if size >= least], compare)


@pytest.mark.parametrize("opset", [9, 18])
@pytest.mark.parametrize(
    ("function", "sizes"),
    [
        (lambda x: tf.nn.avg_pool2d(x, [1, 4], [1, 3], "VALID"), range(2, 9)),
        (lambda x: tf.reduce_mean(x, 2, keepdims=True), range(3)),
        (lambda x: tf.reduce_mean(x, [1, 2]), range(3)),
    ],
)
def test_too_few_elements(function, sizes, opset, tmp_path):
    named = tf.function(lambda x: [tf.identity(function(x), "y")], autograph=False)
    traced = named.get_concrete_function(tf.TensorSpec([1, 2, None, 2], name="x"))
    (tmp_path / "graph.pb").write_bytes(traced.graph.as_graph_def().SerializeToString())
    model = convert(tmp_path / "graph.pb", tmp_path / "model.onnx", "--outputs", "y", "--opset", opset)
    sweep(session_for(model), traced, sizes, assert_same)


@pytest.mark.parametrize("k", [tf_keras, keras], ids=["keras2", "keras3"])
def test_keras(k, tmp_path):
    layers = [
        k.layers.Resizing(3, 7, "nearest"),
        k.layers.UpSampling2D((1, 3)),
        k.layers.UpSampling2D((1, 7)),
        k.layers.AveragePooling2D((2, 3), (1, 2), "same"),
        k.layers.Conv2DTranspose(1, (1, 2), (1, 3)),
        k.layers.Conv2DTranspose(1, (1, 4), (1, 2), "same"),
        k.layers.Conv2DTranspose(1, (1, 3), padding="same", dilation_rate=2),
        k.layers.SeparableConv2D(1, 2, strides=3, padding="same"),
        k.layers.Resizing(2, 4, crop_to_aspect_ratio=True),
    ]
    if k is tf_keras:
        layers.append(k.layers.UpSampling2D((2, 4), interpolation="bilinear"))
    layers.append(k.layers.CenterCrop(2, 4) if k is tf_keras else k.layers.Resizing(2, 4, pad_to_aspect_ratio=True))
    x = k.Input((2, None, 2))
    model = randomised(k.Model(x, [layer(x) for layer in layers]))
    result = convert(saved(model, tmp_path / "model.keras"), tmp_path / "model.onnx")
    # Keras 2 can't crop one column.
    sweep(session_for(result), model, FEWER_SIZES[1:] if k is tf_keras else FEWER_SIZES)
