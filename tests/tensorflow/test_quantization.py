"""What the values of a case can't show: that simulated quantisation becomes pairs which a runtime can fuse."""

import numpy as np
import tensorflow as tf
from onnx.numpy_helper import to_array

from harness.cases import floats, weights
from harness.program import convert, operators_of, run
from harness.tensorflow_cases import traced

fake = tf.quantization.fake_quant_with_min_max_args


def converted(folder, function, *inputs):
    graph = traced("", function, *inputs).trace(dynamic=False).graph.as_graph_def()
    (folder / "graph.pb").write_bytes(graph.SerializeToString())
    return convert(folder / "graph.pb", folder / "model.onnx", "--outputs", "y0")


def operands_of(model, op):
    constants = {tensor.name: to_array(tensor) for tensor in model.graph.initializer}
    return [[constants.get(name) for name in node.input] for node in model.graph.node if node.op_type == op]


def test_a_range_moves_to_hold_zero(tmp_path):
    model = converted(tmp_path, lambda x: fake(x, 2, 10), floats(1))
    assert operators_of(model)[-2:] == ["QuantizeLinear", "DequantizeLinear"]
    assert run(model, [np.float32([10])])[0] == 8


def test_symmetric_narrow_weights_have_255_levels_around_zero(tmp_path):
    ramp = np.linspace(-2, 2, 1000, dtype=np.float32)[:, None]
    model = converted(tmp_path, lambda x: x @ fake(ramp, -1.5, 1.5, narrow_range=True), floats(1, 1000))
    [(integers, _, zero)] = operands_of(model, "DequantizeLinear")
    assert (zero.dtype, zero) == (np.int8, 0)
    assert np.unique(integers).tolist() == list(range(-127, 128))


def test_nothing_stands_between_convolutions_and_their_pairs(tmp_path):
    def network(x):
        by_channel = tf.quantization.fake_quant_with_min_max_vars_per_channel
        x = tf.nn.conv2d(x, by_channel(weights(3, 3, 2, 2), [-2, -1], [2, 1], narrow_range=True), 1, "SAME")
        return tf.nn.conv2d(fake(x, -5, 6), fake(weights(3, 3, 2, 2), -2, 2, narrow_range=True), 1, "SAME")

    x = floats(1, 5, 5, 2)
    model = converted(tmp_path, network, x)
    assert (
        sorted(operators_of(model)) == ["Conv"] * 2 + ["DequantizeLinear"] * 3 + ["QuantizeLinear"] + ["Transpose"] * 2
    )


def test_after_a_sum_a_half_is_rounded_up(tmp_path):
    def function(x, y):
        return fake(x + y, 0, 255 * 3)

    x, y = floats(8), floats(8)
    halves = np.arange(8, dtype=np.float32) * 3 + 1.5
    [result] = run(converted(tmp_path, function, x, y), [halves, 0 * halves])
    assert result.tolist() == function(halves, 0 * halves).numpy().tolist()
