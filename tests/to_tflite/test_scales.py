"""Sources with Q/DQ, at the scales where a kernel of LiteRT, XNNPACK or Micro needs care."""

import numpy as np
import pytest
from onnx import numpy_helper

from harness.litert_runs import KERNELS, operators_in_file, run_in_micro, run_tflite
from harness.onnx_text import parse, saved
from harness.program import netgraft_json, run
from harness.tflite_files import float_tensors


def check(body, x, dtype, steps, folder, **constants):
    """`body` makes the floats b of a, between integers of those two `steps`. Returns whether Micro can run it."""
    kind = np.dtype(dtype).name
    model = parse(
        f"""g ({kind}{list(np.shape(x))} x) => ({kind}[{",".join("?" * np.ndim(x))}] y)
            <float first = {{{steps[0]}}}, float last = {{{steps[1]}}}, {kind} zero = {{0}}, float none = {{0}},
            float six = {{6}}> {{ a = DequantizeLinear(x, first)  {body}  y = QuantizeLinear(b, last, zero) }}""",
        21,
    )
    model.graph.initializer.extend(map(numpy_helper.from_array, constants.values(), constants))
    path, feed = folder / "model.tflite", {"x": np.asarray(x, dtype)}
    fits_micro = netgraft_json("convert", saved(model, folder), "-o", path)["nodes_without_micro"] == 0
    results = [run_tflite(path, feed, kernels=kernels)[0][0] for kernels in KERNELS]
    for y in results + (run_in_micro(path, [feed["x"]]) if fits_micro else []):
        np.testing.assert_allclose(y.astype(int), run(model, feed)[0], atol=1)
    return fits_micro


@pytest.mark.parametrize(
    ("body", "dtype", "steps"),
    [
        ("b = Clip(a, none, six)", np.int8, (0.5, 0.05)),
        ("b = Clip(a, none, six)", np.int16, (0.1, 0.001)),
        ("s = Add(a, a)  b = Clip(s, none, six)", np.int16, (3e-10, 6e-10)),
        ("b = Tanh(a)", np.int8, (8, 1 / 128)),
        ("b = Sigmoid(a)", np.int16, (8, 2**-15)),
        ("m = Abs(a)  r = Sqrt(m)  b = Reciprocal(r)", np.int16, (0.01, 1e-4)),
        ("b = Mul(a, a)", np.int16, (10, 1e-4)),
        ("s = Add(a, a)  b = Transpose(s)", np.int16, (1e4, 1e-4)),
        ("b = Identity(a)", np.int16, (1e4, 1e-4)),
    ],
)
def test_extreme_scales(body, dtype, steps, tmp_path):
    assert check(body, [[-100, -1, 0, 1, 7, 100]], dtype, steps, tmp_path)


def test_the_reciprocal_root_of_0_saturates(tmp_path):
    assert check("r = Sqrt(a)  b = Reciprocal(r)", [[0, 100, 900]], np.int16, (0.01, 1e-4), tmp_path)


def test_sums_of_16_bit_products_do_not_overflow(tmp_path):
    """They pass 2 ** 31 here."""
    body, w = "v = DequantizeLinear(w, first)  b = MatMul(a, v)", np.full((1024, 2), [127, -100], np.int8)
    assert check(body, np.full((1, 1024), 30000), np.int16, (0.001, 0.5), tmp_path, w=w)
    assert operators_in_file(tmp_path / "model.tflite") == ["FULLY_CONNECTED"]


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize(
    ("layer", "axis", "is_integer"),
    [
        ("b = Conv(a, v)", 0, True),
        ("c = ConvTranspose<pads = [1,0]>(a, v)  b = Relu(c)", 1, True),
        ("b = Conv(a, v)", 1, False),
    ],
    ids=["convolution", "cropped and rectified", "scales along the terms"],
)
def test_a_scale_for_each_channel_along_one_spatial_axis(layer, axis, is_integer, dtype, tmp_path):
    rng = np.random.default_rng(0)
    constants = {"w": rng.integers(-127, 128, (2, 2, 3), np.int8), "each": np.float32([0.01, 0.001])}
    body, x = f"v = DequantizeLinear<axis = {axis}>(w, each)  {layer}", rng.integers(-127, 128, (1, 2, 6))
    assert check(body, x, dtype, (0.01, 0.02), tmp_path, **constants)
    assert (float_tensors(tmp_path / "model.tflite") == []) == is_integer


@pytest.mark.parametrize(
    ("body", "dtype"),
    [
        ("b = Gather(a, places)", np.int16),
        ("b = ReduceMax(a, axes)", np.int16),
        ("b = Exp(a)", np.int8),
        ("b = Transpose(a)", np.uint8),
    ],
)
def test_types_that_micro_lacks_are_reported(body, dtype, tmp_path):
    x = np.array([[1, 2], [3, 4]], dtype)
    assert not check(body, x, dtype, (0.1, 0.1), tmp_path, places=np.array([1, 0, 0]), axes=np.array([1]))
    with pytest.raises(RuntimeError):
        run_in_micro(tmp_path / "model.tflite", [x])
