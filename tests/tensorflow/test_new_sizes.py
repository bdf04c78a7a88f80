"""Graphs that were built at one size, converted for another."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from harness.program import assert_same, convert, refusal, run
from harness.resizing import CHANNELS, Tally, old_sizes
from harness.saved_models import sample
from harness.seeds import seeds

KERNEL = sample(3, 3, CHANNELS, CHANNELS) / 3


def pixels(x):
    return tf.reshape(tf.nn.softmax(tf.reshape(x, [-1, x.shape[1] * x.shape[2], CHANNELS]), 1), [-1, *x.shape[1:]])


def summed_in_a_loop(x):
    _, total = tf.while_loop(
        lambda i, _: i < x.shape[1], lambda i, y: (i + 1, y + x[:, i]), [0, tf.zeros_like(x[:, 0])]
    )
    return x + total[:, None]


# Each keeps the channels of [N, H, W, C].
FOLLOWING = {
    "convolution": lambda x: tf.nn.conv2d(x, KERNEL, 1, "SAME"),
    "strided convolution": lambda x: tf.nn.conv2d(x, KERNEL, 2, "SAME"),
    "padded convolution": lambda x: tf.nn.conv2d(tf.pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]]), KERNEL, 2, "VALID"),
    "pooling": lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"),
    "hard swish": lambda x: x * tf.nn.relu6(x + 3) / 6,
    "gate": lambda x: x * tf.sigmoid(tf.reshape(tf.reduce_mean(x, [1, 2]), [-1, 1, 1, CHANNELS])),
    "pixels": pixels,
    "pyramid": lambda x: x + tf.image.resize(tf.nn.max_pool2d(x, 2, 2, "SAME"), x.shape[1:3]),
    "broadcast": lambda x: tf.concat([x[..., :2], tf.broadcast_to(x[:, :1, :1, 2:], [*x.shape[:3], 2])], 3),
    "differences": lambda x: x[:, 1:] - x[:, :-1],
    "ones": lambda x: tf.concat([x[..., 1:], tf.ones_like(x[..., :1])], 3),
}
AMBIGUOUS = {
    "mean by hand": lambda x: x - tf.reduce_sum(x, [1, 2], keepdims=True) / (x.shape[1] * x.shape[2]),
    "batch as a number": lambda x: x / x.shape[0],
    "size when running": lambda x: x / tf.cast(tf.raw_ops.Shape(input=x)[0], tf.float32),
    "global window": lambda x: x + tf.nn.max_pool2d(x, list(x.shape[1:3]), 1, "VALID"),
    "double size": lambda x: tf.image.resize(x, [2 * x.shape[1], 2 * x.shape[2]], "nearest"),
    "transposed": lambda x: tf.nn.conv2d_transpose(
        x, KERNEL, [x.shape[0], 2 * x.shape[1], 2 * x.shape[2], CHANNELS], 2
    ),
    "half": lambda x: x[:, : x.shape[1] // 2],
    "sized slice": lambda x: tf.slice(x, [0, 1, 0, 0], [x.shape[0], x.shape[1] - 1, x.shape[2], CHANNELS]),
    "each sample": lambda x: tf.stack([tf.nn.softmax(x[i]) for i in range(x.shape[0])]),
    "unstack": lambda x: tf.stack(tf.unstack(x, axis=1)[::-1], 1),
    "across samples": lambda x: x - tf.reduce_mean(x, 0),
    "ramp": lambda x: x + tf.range(x.shape[2], dtype=tf.float32)[:, None],
    "loop": summed_in_a_loop,
}
STEPS = FOLLOWING | AMBIGUOUS


def nhwc(batch, height, width):
    return batch, height, width, CHANNELS


def frozen(program, shape, folder):
    with tf.Graph().as_default() as graph:
        tf.identity(program(tf.compat.v1.placeholder(tf.float32, shape, "x")), "y")
    path = folder / "graph.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def result_of(program, x):
    """Of the graph that is built for the size of `x`. None if a window is then larger than its map."""
    try:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            given = tf.compat.v1.placeholder(tf.float32, x.shape)
            y = session.run(program(given), {given: x})
    except ValueError:
        return None
    return y if y.size > 0 else None


def test_a_resized_graph_is_right_or_refused(tmp_path):
    tally = Tally()
    for seed in seeds(15):
        rng = np.random.default_rng(seed)
        names = [rng.choice(list(FOLLOWING)) for _ in range(rng.integers(1, 4))]
        if rng.integers(2):
            names.insert(rng.integers(2), rng.choice(list(AMBIGUOUS)))

        def program(x, names=names):
            for name in names:
                x = STEPS[name](x)
            return x

        old = old_sizes(rng)
        try:
            source = frozen(program, nhwc(*old), tmp_path)
        except ValueError:  # A window is larger than its map.
            continue
        label = f"{seed}: {' > '.join(names)}"
        tally.check(source, nhwc, rng, old, functools.partial(result_of, program), label, "--outputs", "y")
    tally.assert_sound()


def test_a_larger_image_does_not_spill_into_the_batch(tmp_path):
    model = convert(frozen(pixels, nhwc(None, 6, 6), tmp_path), tmp_path / "out.onnx", "--input-size", 12)
    x = sample(*nhwc(1, 12, 12))
    assert_same(run(model, [x]), [result_of(pixels, x)])


@pytest.mark.parametrize("batch", [1, 2])
def test_no_sample_is_dropped(batch, tmp_path):
    source = frozen(AMBIGUOUS["each sample"], nhwc(batch, 4, 4), tmp_path)
    assert "(tf.StridedSlice)" in refusal(source, tmp_path / "out.onnx", "--batch-size", 3)


def test_an_unknown_rank_that_a_node_needs_is_blamed_on_the_input(tmp_path):
    message = refusal(frozen(lambda x: tf.raw_ops.Softmax(logits=x), None, tmp_path), tmp_path / "out.onnx")
    assert "the rank of the input 'x:0' is unknown" in message
    assert "--input-shapes" in message


def test_a_crop_keeps_every_sample_of_a_dynamic_batch(tmp_path):
    def program(x):
        return tf.image.crop_to_bounding_box(x, 0, 2, 6, 3)

    model = convert(frozen(program, nhwc(2, 6, 6), tmp_path), tmp_path / "out.onnx", "--batch-size", "N")
    x = sample(*nhwc(5, 6, 6))
    assert_same(run(model, [x]), [result_of(program, x)])


def test_a_transposed_convolution_does_not_keep_its_old_size(tmp_path):
    source = frozen(
        lambda x: tf.nn.conv2d_transpose(x, sample(3, 3, 4, 4), nhwc(1, 12, 12), 2), nhwc(1, 6, 6), tmp_path
    )
    assert "(tf.Conv2DBackpropInput)" in refusal(source, tmp_path / "out.onnx", "--input-shapes", "[1,H,W,4]")


@pytest.mark.parametrize(
    ("program", "node"),
    [
        (lambda x: tf.reverse_sequence(x, [x.shape[1]], 1, 0), "ReverseSequence"),
        (lambda x: tf.nn.space_to_depth(x, x.shape[1] // 2), "SpaceToDepth"),
        (lambda x: tf.foldl(tf.add, tf.transpose(x, [1, 0, 2, 3])), "While"),
    ],
)
def test_lengths_and_blocks_of_the_old_size_are_doubted(program, node, tmp_path):
    source = frozen(program, nhwc(1, 12, 12), tmp_path)
    assert node in refusal(source, tmp_path / "out.onnx", "--outputs", "y", "--input-size", 24)
