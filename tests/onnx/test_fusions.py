"""Fusions into layers, as (inputs, before, after). With no `after`, the rewrite must not fire."""

import numpy as np
import pytest

from harness.onnx_text import check_rewrite, saved, with_weights
from harness.program import convert, operators_of
from harness.short_text import check_simplified, model_of
from harness.surgeon import weights_of

IMAGE = "float[n,1,4,4] x"
# Long fractions, as trained weights have. Scales are not fused into exact ones.
W = "[[[[1.1,2.2],[3.3,4.4]]],[[[5.5,6.6],[7.7,8.8]]]]"
W_SCALED = "[[[[2.2,4.4],[6.6,8.8]]],[[[16.5,19.8],[23.1,26.4]]]]"
M = "[[1.1,2.2],[3.3,4.4]]"
BN = "BatchNormalization<epsilon=0.0>(a, [4.0,3.0], [1.0,1.0], [0.5,1.0], [4.0,1.0])"
POOL = "kernel_shape=[3,3], strides=[3,3]"
PAD = "a = Pad(x, [0,0,1,1,0,0,1,1])"

LINEAR = {
    "batch norm": (IMAGE, f"a = Conv(x, {W}) y = {BN}", f"y = Conv(x, {W_SCALED}, [0.0,-2.0])"),
    "scale and shift": (
        IMAGE,
        f"a = Conv(x, {W}, [1.0,1.0]) b = Mul([[[2.0]],[[3.0]]], a) y = Sub(b, [[[[1.0]],[[1.0]]]])",
        f"y = Conv(x, {W_SCALED}, [1.0,2.0])",
    ),
    "subtracted from a constant": (
        "float[n,2] x",
        f"a = MatMul(x, {M}) y = Sub([1.0,2.0], a)",
        "y = Gemm(x, [[-1.1,-2.2],[-3.3,-4.4]], [1.0,2.0])",
    ),
    "grouped transposed convolution": (
        "float[n,2,4,4] x",
        f"a = ConvTranspose<group=2>(x, {W}) y = {BN}",
        f"y = ConvTranspose<group=2>(x, {W_SCALED}, [0.0,-2.0])",
    ),
    "Gemm with beta": (
        "float[n,2] x",
        f"a = Gemm<beta=2.0, transB=1>(x, {M}, [1.0,1.0]) y = {BN}",
        "y = Gemm<transB=1>(x, [[2.2,4.4],[9.9,13.2]], [4.0,4.0])",
    ),
    "MatMul of two inputs": ("float[n,2] x, float[2,2] z", "a = MatMul(x, z) y = Add(a, 1.0)", "y = Gemm(x, z, 1.0)"),
    "MatMul of rank 3": ("float[n,3,2] x", f"a = MatMul(x, {M}) y = Add(a, [1.0,2.0])"),
    "scale along the width": ("float[n,1,3,3] x", f"a = Conv(x, {W}) y = Mul(a, [2.0,3.0])"),
    "divisor": (IMAGE, f"a = Conv(x, {W}) y = Div(2.0, a)"),
    "division by zero": (IMAGE, f"a = Conv(x, {W}) y = Div(a, [[[0.0]],[[3.0]]])"),
    "second reader": (IMAGE, f"a = Conv(x, {W}) y0 = Mul(a, 2.0) y1 = Relu(a)"),
    "result is an output": (IMAGE, f"y0 = Conv(x, {W}) y1 = Mul(y0, 2.0)"),
    "addend raises the rank": ("float[2,2] x", f"a = Gemm(x, {M}) y = Add(a, [{M}])"),
    "addend widens the result": ("float[1,2] x", f"a = MatMul(x, {M}) y = Add(a, {M})"),
    "ones widen the result": ("float[3] x", "y = Mul(x, [[1.0,1.0,1.0],[1.0,1.0,1.0]])"),
}

WINDOWS = {
    "pad into convolution": (
        IMAGE,
        f"a = Pad(x, [0,0,1,0,0,0,0,2]) y = Conv<pads=[1,1,0,0]>(a, {W})",
        f"y = Conv<pads=[2,1,0,2]>(x, {W})",
    ),
    "pad into two convolutions": (
        IMAGE,
        f"{PAD} y0 = Conv(a, {W}) y1 = Conv(a, {W_SCALED})",
        f"y0 = Conv<pads=[1,1,1,1]>(x, {W}) y1 = Conv<pads=[1,1,1,1]>(x, {W_SCALED})",
    ),
    "pad with another reader": (
        IMAGE,
        f"{PAD} y0 = Conv(a, {W}) y1 = Neg(a)",
        f"{PAD} y0 = Conv<pads=[1,1,1,1]>(x, {W}) y1 = Neg(a)",
    ),
    "pad into an average": (
        IMAGE,
        f"{PAD} y = AveragePool<{POOL}>(a)",
        f"y = AveragePool<{POOL}, pads=[1,1,1,1], count_include_pad=1>(x)",
    ),
    "pad into a maximum of positives": (
        IMAGE,
        f"r = Relu(x) a = Pad(r, [0,0,1,1,0,0,1,1]) y = MaxPool<{POOL}>(a)",
        f"r = Relu(x) y = MaxPool<{POOL}, pads=[1,1,1,1]>(r)",
    ),
    "average that ignores its own padding": (IMAGE, f"{PAD} y = AveragePool<{POOL}, pads=[1,1,1,1]>(a)"),
    "pad with ones": (IMAGE, f"a = Pad(x, [0,0,1,1,0,0,1,1], 1.0) y = Conv(a, {W})"),
    "reflection": (IMAGE, f'a = Pad<mode="reflect">(x, [0,0,1,1,0,0,1,1]) y = Conv(a, {W})'),
    "pad of the batch": (IMAGE, f"a = Pad(x, [1,0,0,0,0,0,0,0]) y = Conv(a, {W})"),
    "amounts known at run time": ("float[n,1,4,4] x, int64[4] z", f"a = Pad(x, z, 0.0, [2,3]) y = Conv(a, {W})"),
    "unit axis": (
        "float[n,1,4] x",
        "a = Unsqueeze(x, [2]) b = Conv<strides=[1,2]>(a, [[[[1.0,2.0]]]]) y = Squeeze(b, [2])",
        "y = Conv<strides=[2]>(x, [[[1.0,2.0]]])",
    ),
    "mean of an image": (IMAGE, "y = ReduceMean(x, [2,3])", "y = GlobalAveragePool(x)"),
    "mean of channels": ("float[n,2,4,4] x", "y = ReduceMean(x, [1,2])"),
}

X = "float[n,4] x"
ERF = "a = Div(x, 1.4142135) b = Erf(a) c = Add(b, 1.0) d = Mul(x, c)"
TANH = "a = Pow(x, 3.0) b = Mul(a, 0.044715) c = Add(x, b) d = Mul(c, 0.7978846) e = Tanh(d) f = Add(e, 1.0)"
RAMP = "a = Add(x, 3.0) b = Clip(a, 0.0, 6.0)"
MEAN = "m = ReduceMean(x, [{0}]) c = Sub(x, m) s = Mul(c, c) v = ReduceMean(s, [{1}]) p = Add(v, 0.001) r = Sqrt(p)"
GAIN, BIAS = "[1.0,2.0,3.0,4.0,5.0,6.0,7.0,8.0]", "[4.0,3.0,2.0,1.0,0.0,1.0,2.0,3.0]"
DENSE = f"x = MatMul(z, {np.random.default_rng(0).normal(size=(4, 8)).round(3).tolist()})"
NORM = "LayerNormalization<axis=-1, epsilon=0.001>"

ACTIVATIONS = {
    "Relu6": (X, "a = Relu(x) y = Min(a, 6.0)", "y = Clip(x, 0.0, 6.0)"),
    "leaky": (X, "a = Mul(x, 0.25) y = Max(a, x)", "y = LeakyRelu<alpha=0.25>(x)"),
    "slope above 1": (X, "a = Mul(x, 2.0) y = Max(x, a)"),
    "slope on another tensor": (f"{X}, float[n,4] z", "a = Mul(z, 0.25) y = Max(x, a)"),
    "hard swish": (X, f"{RAMP} c = Mul(x, b) y = Div(c, 6.0)", "y = HardSwish(x)"),
    "hard sigmoid": (X, f"{RAMP} y = Div(b, 6.0)", "y = HardSigmoid<alpha=0.166667, beta=0.5>(x)"),
    "ramp of another height": (X, f"{RAMP} y = Div(b, 5.0)"),
    "GELU": (X, f"{ERF} y = Mul(d, 0.5)", "y = Gelu(x)", 20),
    "GELU by tanh": (X, f"{TANH} g = Mul(x, 0.5) y = Mul(g, f)", 'y = Gelu<approximate="tanh">(x)', 20),
    "GELU before its opset": (X, f"{ERF} y = Mul(d, 0.5)"),
    "nearly GELU": (X, f"{ERF} y = Mul(d, 0.51)", None, 20),
    "layer norm": (
        "float[n,4] z",
        f"{DENSE} {MEAN.format(1, -1)} d = Div(c, r) e = Mul(d, {GAIN}) y = Add(e, {BIAS})",
        f"{DENSE} y = {NORM}(x, {GAIN}, {BIAS})",
    ),
    "layer norm as TensorFlow has it": (
        "float[n,4] z",
        f"{DENSE} {MEAN.format(1, 1)} i = Reciprocal(r) g = Mul(i, {GAIN}) a = Mul(x, g) b = Mul(m, g)"
        f" d = Sub({BIAS}, b) y = Add(a, d)",
        f"{DENSE} y = {NORM}(x, {GAIN}, {BIAS})",
    ),
    "norm of an inner axis": ("float[n,8,4] z", f"{DENSE} {MEAN.format(1, 1)} y = Div(c, r)"),
    "variance along another axis": ("float[n,4] z", f"{DENSE} {MEAN.format(1, 0)} y = Div(c, r)"),
}

CASES = LINEAR | WINDOWS | ACTIVATIONS


@pytest.mark.parametrize("name", CASES)
def test_fusion(name, tmp_path):
    check_simplified(tmp_path, *CASES[name])


def test_zeros_around_negative_values_win_the_maximum(tmp_path):
    model = model_of(IMAGE, f"{PAD} y = MaxPool<{POOL}>(a)")
    check_rewrite(tmp_path, model, inputs={"x": -np.ones((1, 1, 4, 4), np.float32)})


@pytest.mark.parametrize(("transposed", "shape"), [(0, (1031, 2111)), (1, (2111, 1031))])
def test_weights_are_scaled_rightly_across_the_pieces_of_a_stream(tmp_path, transposed, shape):
    text = f"g (float[2,1031] x) => (float[2,2111] y) {{ h = Gemm <transB = {transposed}> (x, w) y = Mul (h, k) }}"
    model = with_weights(text, w=shape, k=(2111,))
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx")
    assert operators_of(result) == ["Gemm"]
    source = weights_of(model)
    scaled = source["w"] * (source["k"][:, None] if transposed else source["k"])
    np.testing.assert_array_equal(weights_of(result)["w"], scaled)
