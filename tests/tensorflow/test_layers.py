"""What an operator case can't show: one converted model at several sizes, and how few nodes a layer takes."""

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from tensorflow.python.framework.function import Defun

from harness.cases import weights
from harness.program import assert_same, convert, operators_of, run

W = weights(3, 3, 2, 2)
BIAS = weights(2)
FREE = [None, None, None, 2]


def converted(folder, function, *specs):
    """Returns the model, and a function that compares it with TensorFlow on some inputs."""
    specs = [spec if isinstance(spec, tf.TensorSpec) else tf.TensorSpec(spec) for spec in specs]
    named = [tf.TensorSpec.from_spec(spec, f"x{i}") for i, spec in enumerate(specs)]
    traced = tf.function(lambda *xs: tf.identity(function(*xs), "y"), autograph=False).get_concrete_function(*named)
    source = folder / "graph.pb"
    source.write_bytes(traced.graph.as_graph_def().SerializeToString())
    model = convert(source, folder / "model.onnx", "--outputs", "y", "--inputs", *(spec.name for spec in named))

    def check(*inputs):
        assert_same(run(model, inputs), [traced(*map(tf.constant, inputs)).numpy()])

    return model, check


def work_of(model):
    return [op for op in operators_of(model) if op not in ("Transpose", "Squeeze", "Unsqueeze", "Reshape")]


SAME_PADDED = {
    "strided": lambda x: tf.nn.conv2d(x, W, 2, "SAME"),
    "dilated": lambda x: tf.nn.conv2d(x, W, 1, "SAME", dilations=2),
    "strided and dilated": lambda x: tf.nn.conv2d(x, W, 2, "SAME", dilations=2),
    "with gaps": lambda x: tf.nn.conv2d(x, W, 5, "SAME"),
    "maximum": lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"),
    "maximum with gaps": lambda x: tf.nn.max_pool2d(x, 3, 5, "SAME"),
    "average": lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"),
    "average with gaps": lambda x: tf.nn.avg_pool2d(x, 3, 5, "SAME"),
}


@pytest.mark.parametrize("name", SAME_PADDED)
def test_same_padding_follows_the_size_that_is_fed(name, tmp_path):
    _, check = converted(tmp_path, SAME_PADDED[name], FREE)
    for size in (1, 2, 8, 9, 10, 11, 12):
        check(weights(1, size, size, 2, high=0.0))


def test_transposed_convolution_obeys_the_size_that_is_fed(tmp_path):
    def function(x, shape):
        return tf.nn.conv2d_transpose(x, W, shape, 2, "SAME")

    _, check = converted(tmp_path, function, [1, 4, 4, 2], tf.TensorSpec([4], tf.int32))
    for height, width in ((7, 7), (8, 8), (7, 8)):
        check(weights(1, 4, 4, 2), np.int32([1, height, width, 2]))


def biased_inside(x):
    def layer(blocks, *_):
        return tf.nn.relu6(tf.nn.bias_add(tf.nn.conv2d(blocks, W, 1, "VALID"), BIAS))

    return tf.nn.with_space_to_batch(x, [2, 3], "SAME", layer, filter_shape=[3, 3])


DILATED = {
    "beside a skip": (lambda x: x + tf.nn.atrous_conv2d(x, W, 2, "SAME"), ["Conv", "Add"]),
    "even kernel": (lambda x: tf.nn.atrous_conv2d(x, W[:2], 3, "SAME"), ["Conv"]),
    "depthwise": (lambda x: tf.nn.depthwise_conv2d(x, W, [1, 1, 1, 1], "SAME", dilations=[4, 2]), ["Conv"]),
    "one axis": (lambda x: tf.nn.atrous_conv2d(x, W, [1, 2], "VALID"), ["Conv"]),
    "bias inside": (biased_inside, ["Conv", "Clip"]),
}


@pytest.mark.parametrize("shape", [[1, 45, 80, 2], FREE], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("name", DILATED)
def test_space_to_batch_becomes_a_dilation(name, shape, tmp_path):
    function, expected = DILATED[name]
    model, check = converted(tmp_path, function, shape)
    assert [op for op in operators_of(model) if op != "Transpose"] == expected
    check(weights(1, 45, 80, 2))
    if shape is FREE:
        check(weights(2, 8, 7, 2))


@pytest.mark.parametrize("length", [11, None])
def test_space_to_batch_becomes_a_dilation_in_one_dimension(length, tmp_path):
    model, check = converted(tmp_path, lambda x: tf.nn.convolution(x, W[0], 1, "SAME", dilations=4), [None, length, 2])
    assert work_of(model) == ["Conv"]
    check(weights(2, 11, 2))


MULTIPLYING = {
    "bilinear": (lambda x, sizes: tf.image.resize(x, sizes * 2), "Resize"),
    "nearest": (lambda x, sizes: tf.image.resize(x, sizes * [3, 2], "nearest"), "Resize"),
    "bicubic": (lambda x, sizes: tf.image.resize(x, sizes * 4, "bicubic"), "Resize"),
    "transposed": (lambda x, sizes: tf.nn.conv2d_transpose(x, W, sizes * 2, 2, "SAME"), "ConvTranspose"),
}


@pytest.mark.parametrize("name", MULTIPLYING)
def test_a_multiple_of_a_free_size_needs_no_shape_arithmetic(name, tmp_path):
    function, expected = MULTIPLYING[name]
    model, check = converted(tmp_path, lambda x: function(x, tf.shape(x)[1:3]), FREE)
    assert work_of(model) == [expected]
    check(weights(2, 3, 4, 2))


SAMPLINGS = [{}, {"half_pixel_centers": True}, {"align_corners": True}]


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=str)
@pytest.mark.parametrize("width", [14, 26, None])
def test_nearest_neighbour_breaks_ties_as_tensorflow_rounds_them(width, sampling, tmp_path):
    def function(x):
        resized = [tf.raw_ops.ResizeNearestNeighbor(images=x, size=[1, size], **sampling) for size in range(1, 60)]
        return tf.concat(resized, 2)

    _, check = converted(tmp_path, function, [1, 1, width, 1])
    for size in [width] if width else range(1, 40):
        check(np.arange(size, dtype=np.float32).reshape(1, 1, size, 1))


def test_a_convolution_tells_the_rank_of_its_input(tmp_path):
    _, check = converted(tmp_path, lambda x: tf.nn.conv2d(x, W, 2, "SAME"), None)
    check(weights(1, 6, 7, 2))


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64])
def test_clip_bounds_have_the_type_of_its_input(dtype, tmp_path):
    def function(x):
        return tf.nn.relu6(x) + tf.raw_ops.ClipByValue(t=x, clip_value_min=-1, clip_value_max=1)

    model, check = converted(tmp_path, function, tf.TensorSpec([20], dtype))
    types = {constant.name: constant.data_type for constant in model.graph.initializer}
    bounds = [types[name] for node in model.graph.node if node.op_type == "Clip" for name in node.input[1:]]
    assert bounds == [model.graph.input[0].type.tensor_type.elem_type] * 4
    check(weights(20, low=-8.0, high=8.0, dtype=dtype.as_numpy_dtype))


@pytest.mark.parametrize("slope", [0.25, 2.0, -0.5])
def test_a_maximum_with_a_multiple_is_not_always_a_leaky_relu(slope, tmp_path):
    def function(x, other):
        return tf.stack([tf.maximum(x, slope * x), tf.maximum(other, slope * x)])

    _, check = converted(tmp_path, function, [20], [20])
    check(weights(20), weights(20))


def slices_with_shared_bounds(x):
    begin, size = tf.constant([0, 1, 2, 1]), tf.constant([1, 3, 2, 1])
    return tf.nn.conv2d(tf.slice(tf.nn.conv2d(x, W, 1, "SAME"), begin, size), W[:, :, :1], 1, "SAME") + tf.slice(
        x, begin, size
    )


def convolution_with_two_readers(x):
    y = tf.nn.conv2d(x, W, 1, "SAME")
    return tf.stack([y * BIAS, tf.nn.relu(y), tf.nn.conv2d(x * x, W, 1, "SAME") * 3.0])


@pytest.mark.parametrize("function", [slices_with_shared_bounds, convolution_with_two_readers])
def test_layout_and_fusion_respect_what_is_shared(function, tmp_path):
    _, check = converted(tmp_path, function, [1, 5, 6, 2])
    check(weights(1, 5, 6, 2))


def test_a_node_whose_operator_is_a_library_function(tmp_path):
    """TensorFlow 1 wrote tf.nn.swish this way, which the first EfficientNets have."""
    swish = Defun(tf.float32, func_name="swish_f32", noinline=True)(lambda features: features * tf.sigmoid(features))
    x = weights(2, 3)
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        y = tf.identity(swish(swish(tf.compat.v1.placeholder(tf.float32, [None, 3], "x"))), "y")
        expected = session.run(y, {"x:0": x})
    assert [node.op for node in graph.as_graph_def().node].count("swish_f32") == 2
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert_same(run(convert(tmp_path / "graph.pb", tmp_path / "model.onnx"), [x]), [expected])


def test_updates_of_one_row_add_up_on_several_threads(tmp_path):
    specs = tf.TensorSpec([None, 1], tf.int32), [None, 64]
    model, _ = converted(tmp_path, lambda rows, updates: tf.scatter_nd(rows, updates, [2, 64]), *specs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    inputs = [np.zeros((100_000, 1), np.int32), np.ones((100_000, 64), np.float32)]
    assert_same(run(session, inputs), [tf.scatter_nd(*inputs, [2, 64]).numpy()])
