"""Values and sizes at which the obvious translation parts from Paddle."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops

from harness.cases import Fixed, fed, floats
from harness.paddle_cases import IS_PIR, api, old
from harness.paddle_files import ProgramDesc
from harness.program import assert_same, convert, operators_of, refusal, run

MAGNITUDE = np.float32([1.7])


def quantize(x, scale, axis, rounding):
    zero = np.zeros_like(scale)
    if not IS_PIR:
        options = {"quant_axis": axis, "round_type": rounding, "is_test": True}
        return old("quantize_linear", "Y", X=x, Scale=scale, ZeroPoint=zero, **options)

    def call(x, scale, zero, state):
        return _C_ops.quantize_linear(x, scale, zero, state, state, axis, 8, -128, 127, rounding, True, False)[0]

    return api("quantize_linear", call, x, scale, zero, MAGNITUDE)


@pytest.mark.parametrize("rounding", [0, 1])
@pytest.mark.parametrize("scale", [[1.7], [127 / 64], [1.7, -1.7], [0, 1.7]], ids=str)
def test_quantization_of_halves_and_by_odd_scales(scale, rounding, tmp_path):
    x = fed(((np.arange(-128, 128) + 0.5) * max(scale) / 127).reshape(2, 128))
    quantize(x, np.float32(scale), len(scale) - 2, rounding).check(tmp_path, dynamic=False)


@pytest.mark.skipif(IS_PIR, reason="Paddle 3's executor quantises instead")
def test_dequantization_by_a_negative_scale(tmp_path):
    scale = np.float32([2, -3])
    levels = fed([[1.0, -7], [5, 127]])
    case = old("dequantize_linear", "Y", X=levels, Scale=scale, ZeroPoint=scale * 0, quant_axis=0, is_test=True)
    case.check(tmp_path, dynamic=False)


def round_trip(x):
    if IS_PIR:
        return _C_ops.fake_quantize_dequantize_abs_max(x, 8, 1)[0]
    helper = paddle.base.layer_helper.LayerHelper("quantization")
    y, scale = (helper.create_variable_for_type_inference(x.dtype) for _ in range(2))
    helper.append_op(type="fake_quantize_dequantize_abs_max", inputs={"X": x}, outputs={"Out": y, "OutScale": scale})
    return y


@pytest.mark.parametrize("kernel", [[1, 2], [2, 2]], ids=str)
def test_quantization_after_pooling(kernel, tmp_path):
    x = floats(1, 2, 16, 16, low=-1.6, high=1.6)
    x.value[0, 0, :2, :2] = 1.7
    api("", lambda x: round_trip(F.avg_pool2d(round_trip(x), kernel)), x).check(tmp_path, dynamic=False)


@pytest.mark.parametrize("aligns", [False, True])
def test_points_between_two_pixels(aligns, tmp_path):
    points = np.stack(np.meshgrid(*[np.arange(-24, 25, dtype="f") / 8] * 2), -1)[None]

    def sample(x, grid):
        return [F.grid_sample(x, grid, "nearest", way, aligns) for way in ("zeros", "border", "reflection")]

    api("", sample, floats(1, 1, 5, 4), points).check(tmp_path, dynamic=False)


def test_windows_outside_a_fixed_image(tmp_path):
    def pool(x):
        options = {"kernel_size": [2, 4], "stride": [5, 4], "padding": [0, 0, 1, 3], "ceil_mode": True}
        return F.max_pool2d(x, **options), F.avg_pool2d(x, **options), F.avg_pool2d(x, exclusive=False, **options)

    api("", pool, floats(1, 2, 5, 6)).check(tmp_path, dynamic=False)


def test_operators_on_one_number(tmp_path):
    api("", lambda x: [paddle.cumsum(x, axis=0), paddle.argsort(x)], fed(3.0)).check(tmp_path, dynamic=False)


def test_boxes_in_float64(tmp_path):
    def boxes(x, size):
        priors = paddle.vision.ops.prior_box(x, x, [2.0])
        return paddle.vision.ops.yolo_box(x, size, [4, 3], 2, 0.1, 8), priors

    api("", boxes, floats(1, 7, 3, 3, dtype=np.float64), fed([[24, 24]], np.int32)).check(tmp_path, dynamic=False)


def test_a_squeeze_keeps_a_rank_that_paddle_insists_on(tmp_path):
    x = floats(Fixed(2), Fixed(3), 1, 5)
    source, expected = api("", lambda x: F.relu(x.squeeze(2)).transpose([0, 2, 1]), x).save(tmp_path, True, True)
    model = convert(source, tmp_path / "out.onnx")
    assert sorted(operators_of(model)) == ["Relu", "Squeeze", "Transpose"]
    assert_same(run(model, [x.value]), expected)


def test_a_squeeze_that_leaves_a_needed_rank_open_is_refused(tmp_path):
    source, _ = api("", lambda x: x.squeeze(0).flatten(1), floats(1, 3, 4)).save(tmp_path, True, False)
    assert "--input-shapes" in refusal(source, tmp_path / "out.onnx")


def counting_program(folder, fetched):
    program = ProgramDesc()
    program.feed("x", "float32", [1])
    program.parameter("count", np.float32([5]))
    program.add("elementwise_add", {"X": ["x"], "Y": ["count"]}, {"Out": [program.declare("sum", shape=[1])]})
    program.add("relu", {"X": ["x"]}, {"Out": [program.declare("plain", shape=[1])]})
    program.add("increment", {"X": ["count"]}, {"Out": ["count"]})
    program.fetch(fetched)
    return program.save(folder)


def test_a_parameter_that_each_run_changes_must_be_frozen(tmp_path):
    source = counting_program(tmp_path, "sum")
    message = refusal(source, tmp_path / "out.onnx")
    assert "'count'" in message and "--freeze-state" in message
    model = convert(source, tmp_path / "out.onnx", "--freeze-state")
    assert_same(run(model, [np.float32([2])]), [np.float32([7])])


def test_a_changing_parameter_that_no_output_reads_is_no_obstacle(tmp_path):
    assert operators_of(convert(counting_program(tmp_path, "plain"), tmp_path / "out.onnx")) == ["Relu"]
