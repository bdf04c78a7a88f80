"""Places where the obvious translation converts without complaint and gives other numbers than Paddle."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.static.nn import cond, while_loop
from paddle.tensor import array_write, create_array
from paddle.tensor.manipulation import tensor_array_to_tensor

from harness.cases import Fixed, check_conversion, floats, weights
from harness.paddle_cases import api, old
from harness.paddle_files import ProgramDesc
from harness.program import assert_same, convert, operators_of, run


def converted(case, folder, *flags, dynamic=False):
    """Returns the model and Paddle's results, once they agree."""
    source, expected = case.save(folder, dynamic, True)
    model = convert(source, folder / "out.onnx", *flags)
    assert_same(run(model, [x.value for x in case.inputs]), expected)
    return model, expected


@pytest.mark.parametrize("stored_shape", [[1], []], ids=["before 2.5", "from 2.5"])
def test_one_element_of_a_shape_has_the_rank_that_its_file_says(tmp_path, stored_shape):
    program, x = ProgramDesc(), weights(2, 3, 4)
    program.feed("x", "float32", [None, None, 4])
    program.add("shape", {"Input": ["x"]}, {"Out": [program.declare("sizes", "int32", [3])]})
    second = {"axes": [0], "starts": [1], "ends": [2], "decrease_axis": [0]}
    program.add("slice", {"Input": ["sizes"]}, {"Out": [program.declare("size", "int32", stored_shape)]}, second)
    operands = {"X": [program.parameter("table", weights(5, 2))], "Index": ["size"]}
    program.add("gather", operands, {"Out": [program.declare("row", shape=[*stored_shape, 2])]})
    program.fetch("row")
    expected = [program.parameters["table"][3].reshape(*stored_shape, 2)]
    if stored_shape:
        program.add("concat", {"X": ["size", "sizes"]}, {"Out": [program.declare("joined", "int32", [4])]}, {"axis": 0})
        program.fetch("joined")
        expected.append(np.int32([3, 2, 3, 4]))
    check_conversion(program.save(tmp_path), tmp_path, [x], expected)


@pytest.mark.parametrize("dynamic", [False, True])
def test_adaptive_bins_are_uneven_and_overlap(tmp_path, dynamic):
    converted(api("", F.adaptive_avg_pool2d, floats(1, Fixed(2), 16, 16), 6), tmp_path, dynamic=dynamic)


def test_softmax_over_channels_at_opset_11(tmp_path):
    _, (y,) = converted(api("", F.softmax, floats(1, 3, 4, 4), 1), tmp_path, "--opset", 11)
    np.testing.assert_allclose(y.sum(1), 1, rtol=1e-5)


@pytest.mark.parametrize("align_mode", [0, 1])
def test_bilinear_alignment_is_right_or_refused_at_opset_10(tmp_path, align_mode):
    case = api("", F.interpolate, floats(1, 2, 4, 5), [8, 10], mode="bilinear", align_mode=align_mode)
    converted(case, tmp_path, "--opset", 11)
    converted(case, tmp_path, "--opset", 10)


def test_a_window_beyond_the_input_is_kept(tmp_path):
    case = api("", F.max_pool2d, floats(1, 2, 15, 15), 3, 5, ceil_mode=True)
    _, (y,) = converted(case, tmp_path)
    assert y.shape == (1, 2, 4, 4)


def test_dropout_scales_down_in_inference(tmp_path):
    case = old("dropout", X=floats(2, 3), dropout_prob=0.25, is_test=True)
    case.defined_as(lambda x: x * 0.75).check(tmp_path, dynamic=False)


def test_an_old_operand_is_aligned_to_its_axis(tmp_path):
    y = weights(3)
    case = old("elementwise_add", X=floats(2, 3, 3, 3), Y=y, axis=1)
    case.defined_as(lambda x: x + y[:, None, None]).check(tmp_path, dynamic=False)


def test_a_detectors_loop_over_images(tmp_path):
    def best_of_each_image(scores):
        def step(i, found):
            row = paddle.gather(scores, i).flatten()
            strong = cond(row.max() > 1.5, lambda: row.topk(2)[0], lambda: paddle.zeros([2]))
            return i + 1, array_write(strong, i, found)

        count = paddle.shape(scores)[0].astype("int64")
        start = [paddle.zeros([1], "int64"), create_array("float32")]
        return tensor_array_to_tensor(while_loop(lambda i, found: i < count, step, start)[1], 0)[0]

    scores = floats(3, 6, high=1)
    scores.value[1, 2] = 2
    model, _ = converted(api("", best_of_each_image, scores), tmp_path, dynamic=True)
    (loop,) = (node for node in model.graph.node if node.op_type == "Loop")
    assert "If" in [node.op_type for node in loop.attribute[0].g.node]
    assert "ConcatFromSequence" in operators_of(model)
