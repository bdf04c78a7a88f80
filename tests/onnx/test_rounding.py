"""Rewrites that are right in real numbers and wrong in floats."""

import numpy as np
import pytest
from onnx import numpy_helper

from harness.half import emulated
from harness.onnx_text import parse, saved
from harness.program import assert_same, convert, operators_of, run, runtime_session
from harness.short_text import model_of

RANDOM = np.random.default_rng(0)
MULTIPLES = np.arange(0, 4100, 41).reshape(-1, 1)
FACTORS = "a = Div(x, 41.0)  b = Mul(a, 3.0)"
DETOUR = "t0 = Transpose(b)" + "".join(f"  t{i + 1} = Tile(t{i}, [{1 + (i % 7 == 0)}, 1])" for i in range(20))
BRANCHES = "then_branch = t () => (float[n,1] r) { r = Floor(b) }, else_branch = e () => (float[n,1] s) { s = Neg(x) }"
NORM = "m = ReduceMean({0}, [-1])  c = Sub({0}, m)  s = Mul(c, c)  v = ReduceMean(s, [-1])  p = Add(v, 0.001)"
NORM += "  r = Sqrt(p)  y = Div(c, r)"
TRAINED = RANDOM.normal(size=(16, 16)).round(4).tolist()

# The values of x, and a graph whose results must not change by a bit.
EXACT = {
    "epsilon after an offset": ([[0.5, 1]], "a = Sub(1.0, x)  b = Add(a, 0.00000001)  y = Log(b)"),
    "epsilon in an output": ([[0.5, 1]], "a = Sub(1.0, x)  y = Add(a, 0.00000001)"),
    "offset that rounds": ([[1e-10, 1]], "a = Add(x, 1.0)  y = Sub(a, 1.0)"),
    "epsilon after a bias": ([[1, 0]], "a = Gemm(x, [[-1.0], [-1.0]], [1.0])  y = Add(a, 0.00000001)"),
    "epsilon after a difference": ([[3, 3]], "a = MatMul(x, [[1.0], [-1.0]])  b = Add(a, 0.00000001)  y = Log(b)"),
    "negative zero": ([[-0.0, 1]], "a = Add(x, 0.0)  y = Div(1.0, a)"),
    "scale of a difference": ([[1.7e9 + 128, 1.7e9]], "a = MatMul(x, [[1.0], [-1.0]])  y = Div(a, 3600.0)"),
    "scale of a large bias": ([[1.7e9 + 128, 0]], "a = Gemm(x, [[1.1], [0.3]], [-1870000000.0])  y = Div(a, 3600.0)"),
    "scale before a comparison": (
        np.ones((1, 25)),
        f"a = MatMul(x, {[[1.0]] * 25})  b = Div(a, 25.0)  y = Equal(b, 1.0)",
    ),
    "weights that underflow": ([[1e30, 3e30]], "a = MatMul(x, [[1.1e-30], [3.3e-30]])  y = Mul(a, 1e-20)"),
    "factors that overflow": ([[3e38, 1]], "a = Mul(x, 10.0)  y = Div(a, 20.0)"),
    "factors far before a cast": (MULTIPLES, f"{FACTORS}  {DETOUR}  y = Cast<to = 7>(t20)"),
    "factors before a filter": (MULTIPLES, f"{FACTORS}  c = MatMul(b, [[1.0, -1.0]])  y = Floor(c)"),
    "factors before a branch": (MULTIPLES, f"{FACTORS}  k = ReduceMax(x)  c = Greater(k, 0.0)  y = If(c) <{BRANCHES}>"),
    "factors before a quantiser": (MULTIPLES, f"{FACTORS}  y = QuantizeLinear(b, 2.0)"),
    "factors before a sine": (MULTIPLES * 1e3 + 1, f"{FACTORS}  y = Sin(b)"),
    "ramp far from 0": ([[1.7e9 + 1280, 1.7e9]], "a = Sub(x, 1700000000.0)  b = Div(a, 3600.0)  y = Clip(b, 0.0, 1.0)"),
    "ramp before a rounding": (
        np.arange(-24, 24).reshape(-1, 1) / 8,
        "a = Add(x, 3.0)  b = Clip(a, 0.0, 6.0)  c = Div(b, 6.0)  d = Mul(c, 48.0)  y = Floor(d)",
    ),
    "slope that rounds": (
        [[-1.3, -2.6]],
        "a = Add(x, 12582912.0)  b = Sub(a, 12582912.0)  c = Mul(b, 0.5)  y = Max(x, c)",
    ),
    "clip without a bound": ([[np.inf, 1]], "a = Clip(x, -1.0)  y = Relu(a)"),
    "norm of an input": (RANDOM.normal(size=(4, 16)) + 1e5, NORM.format("x")),
    "norm of a large offset": (
        RANDOM.normal(size=(4, 16)),
        f"h = MatMul(x, {TRAINED})  o = Add(h, 1000.0)  " + NORM.format("o"),
    ),
    "norm of a residual": (
        RANDOM.normal(size=(4, 16)) + 1e3,
        f"h = MatMul(x, {TRAINED})  t = Tanh(h)  o = Add(t, x)  " + NORM.format("o"),
    ),
    "logarithm of a constant": (
        [[0, 0]],
        f"a = Log({[[3.0**k] for k in range(1, 15)]})  b = Log(3.0)  c = Div(a, b)  d = Floor(c)  y = Add(x, d)",
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_no_bit_changes(name, tmp_path):
    x = np.float32(EXACT[name][0])
    model = model_of(f"float[n,{x.shape[1]}] x", EXACT[name][1])
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx")
    np.testing.assert_array_equal(run(result, [x])[0], run(model, [x])[0])


def test_a_large_mean_survives_the_optimiser_of_the_target(tmp_path):
    x = np.float32(EXACT["norm of a residual"][0])
    model = model_of("float[n,16] x", EXACT["norm of a residual"][1])
    convert(saved(model, tmp_path), tmp_path / "out.onnx", "--target", "onnxruntime")
    np.testing.assert_allclose(run(runtime_session(tmp_path / "out.onnx"), [x])[0], run(model, [x])[0], atol=1e-4)


def test_a_trained_layer_shields_what_lies_before_it(tmp_path):
    body = f"a = MatMul(x, {TRAINED})  b = Mul(a, 0.3)  c = Relu(b)"
    body += f"  d = MatMul(c, {TRAINED})  e = Mul(d, 0.3)  y = ArgMax(e)"
    result = convert(saved(model_of("float[n,16] x", body), tmp_path), tmp_path / "out.onnx")
    assert operators_of(result) == ["MatMul", "Relu", "MatMul", "Mul", "ArgMax"]


@pytest.mark.parametrize(("scale", "shift"), [([1.3, 1e-41, 0.7, 1e-40], 0.1), (1.3, [4e-6, 9e-7, 8e-6, 3e-6])])
def test_dead_channels_and_tiny_trained_biases_stop_no_fusion(scale, shift, tmp_path):
    weights = np.array(TRAINED)[:, :4].tolist()
    body = f"a = Gemm(x, {weights}, [2.1, 4.2, 0.1, 5.6])  b = Mul(a, {scale})  y = Add(b, {shift})"
    model = model_of("float[n,16] x", body)
    assert operators_of(convert(saved(model, tmp_path), tmp_path / "out.onnx")) == ["Gemm"]


def test_a_function_keeps_the_bits_that_its_caller_rounds(tmp_path):
    imports = 'opset_import: ["" : 18, "local" : 1]'
    model = parse(f"""<ir_version: 10, {imports}> g (float[n,1] x) => (float[n,1] y) {{ t = local.f(x)  y = Floor(t) }}
        <domain: "local", {imports}> f (a) => (b) {{
            c = Constant<value_float = 41.0>()  d = Constant<value_float = 3.0>()  t = Div(a, c)  b = Mul(t, d) }}""")
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx")
    np.testing.assert_array_equal(run(result, [np.float32(MULTIPLES)])[0], MULTIPLES // 41 * 3)


@pytest.mark.parametrize(("weights", "divisor", "left"), [(0.002, 32768, 2), (0.002, 200, 2), (0.3, 3, 1)])
def test_float16_weights_are_scaled_unless_they_underflow(weights, divisor, left, tmp_path):
    model = parse("g (float16[n,8] x) => (float16[n,2] y) { m = MatMul(x, w)  y = Div(m, c) }")
    constants = {"w": np.linspace(0.5, 1, 16).reshape(8, 2) * weights, "c": divisor}
    model.graph.initializer.extend(numpy_helper.from_array(np.float16(v), k) for k, v in constants.items())
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx")
    x = np.full((1, 8), 8000, np.float32)
    np.testing.assert_allclose(run(emulated(result), [x])[0], run(emulated(model), [x])[0], rtol=2e-3)
    assert len(result.graph.node) == left


@pytest.mark.parametrize("pads", [0, 1])
def test_an_average_counts_its_overhang_at_a_later_opset_too(pads, tmp_path):
    pool = (
        f"AveragePool<ceil_mode = 1, count_include_pad = 1, kernel_shape = [3], strides = [2], pads = [{pads},{pads}]>"
    )
    model = model_of("float[1,1,n] x", f"y = {pool}(x)", 17)
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx", "--opset", 19)
    for length in range(3, 12):
        x = RANDOM.normal(size=(1, 1, length)).astype(np.float32)
        assert_same(run(result, [x]), run(model, [x]))
