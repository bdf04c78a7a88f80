"""The forms that ONNX's node tests lack, at several sizes."""

import sys

import numpy as np
import pytest
from onnx import TensorProto

from harness.cases import weights
from harness.litert_runs import check_written, run_tflite, to_tflite
from harness.onnx_text import saved, with_weights
from harness.program import netgraft, refusal
from harness.tflite_files import read_model

IMAGE_SIZES = ({"N": 1, "H": 9, "W": 12}, {"N": 3, "H": 14, "W": 7})
LAYERS = {
    "Conv<pads = [1,0,2,1], strides = [2,3]>(x, w, b)": {"w": (6, 4, 3, 2), "b": (6,)},
    "Conv<pads = [1,1,1,1], strides = [2,2]>(x, w)": {"w": (6, 4, 3, 3)},
    'Conv<auto_pad = "SAME_UPPER", strides = [2,2]>(x, w)': {"w": (6, 4, 3, 3)},
    "Conv<pads = [2,2,2,2], dilations = [2,2], group = 4>(x, w, b)": {"w": (8, 1, 3, 3), "b": (8,)},
    "Conv<group = 2, dilations = [2,1], strides = [2,2]>(x, w)": {"w": (6, 2, 3, 3)},
    "ConvTranspose<pads = [1,1,1,1], strides = [2,2]>(x, w, b)": {"w": (4, 3, 4, 4), "b": (3,)},
    "ConvTranspose<pads = [1,1,1,1], strides = [2,2], output_padding = [1,1]>(x, w, b)": {"w": (4, 3, 3, 3), "b": (3,)},
    "ConvTranspose<strides = [3,2], output_padding = [2,0]>(x, w, b)": {"w": (4, 3, 2, 1), "b": (3,)},
    "ConvTranspose<strides = [2,2], group = 2, dilations = [1,2], pads = [0,1,1,0]>(x, w)": {"w": (4, 3, 3, 2)},
    "MaxPool<kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]>(x)": {},
    "MaxPool<kernel_shape = [3,2], strides = [2,2], ceil_mode = 1>(x)": {},
    "AveragePool<kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]>(x)": {},
    "AveragePool<kernel_shape = [3,3], pads = [1,1,1,1], count_include_pad = 1>(x)": {},
    "GlobalLpPool<p = 3>(x)": {},
    "InstanceNormalization(x, w, b)": {"w": (4,), "b": (4,)},
    "PRelu(x, w)": {"w": (4, 1, 1)},
    "ReduceLogSumExp(x, axes)": {"axes": np.int64([1, 3])},
    'Einsum<equation = "nchw,dc->ndhw">(x, w)': {"w": (5, 4)},
    "Pad(x, pads)": {"pads": np.int64([0, 1, -2, 3, 0, -1, 1, -2])},
    "LRN<size = 3>(x)": {},
    'DepthToSpace<blocksize = 2, mode = "CRD">(x)': {},
}


@pytest.mark.parametrize("shape", ["N,4,H,W", "2,4,8,11"])
@pytest.mark.parametrize("layer", LAYERS)
def test_layers(layer, shape, tmp_path):
    model = with_weights(f"g (float[{shape}] x) => (float[a,c,h,w] y) {{ y = {layer} }}", **LAYERS[layer])
    check_written(model, tmp_path, *IMAGE_SIZES)


@pytest.mark.parametrize("scale", [2, 3, 0.5])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("sampling", ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"])
def test_resizing(sampling, mode, scale, tmp_path):
    """Trap 18: a file with both of TFLite's options wouldn't load."""
    text = f"""g (float[1,3,6,8] x) => (float[a,c,h,w] y) <float[4] s = {{1, 1, {scale}, {scale}}}>
        {{ y = Resize<mode = "{mode}", coordinate_transformation_mode = "{sampling}">(x, , s) }}"""
    check_written(text, tmp_path)


def test_a_reshape_follows_the_size_of_the_input(tmp_path):
    """Trap 17."""
    text = """g (float[N,S,6] x) => (float[N,S,2,3] y, float[M,6] z) <int64[4] parts = {0,0,2,3}>
        { y = Reshape(x, parts)  z = Flatten<axis = 2>(x) }"""
    check_written(text, tmp_path, {"N": 1, "S": 1}, {"N": 4, "S": 7}, {"N": 2, "S": 0})


def test_six_axes_need_no_flex_operator(tmp_path):
    """Traps 19 and 20."""
    text = """g (float[1,2,3,2,3,4] x) => (float[1,2,2,3,3,4] y)
        { t = Transpose<perm = [0,1,3,2,4,5]>(x)  y = Sigmoid(t) }"""
    assert check_written(text, tmp_path) == ["RESHAPE", "TRANSPOSE", "RESHAPE", "LOGISTIC", "RESHAPE"]


@pytest.mark.parametrize("steps", ["5", "T"])
@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_layers_keep_no_state_between_calls(op, gates, steps, tmp_path):
    text = f"""g (float[{steps},N,3] x) => (float[t,2,N,4] y, float[2,N,4] h)
        {{ y, h = {op}<hidden_size = 4, direction = "bidirectional">(x, w, r, b) }}"""
    model = with_weights(text, w=(2, 4 * gates, 3), r=(2, 4 * gates, 4), b=(2, 8 * gates))
    operators = check_written(model, tmp_path, {"T": 1, "N": 2}, {"T": 40, "N": 1}, {"T": 40, "N": 1})
    assert ("WHILE" in operators) == (steps == "T")


def test_suppression_over_images_and_classes(tmp_path):
    text = """g (float[N,B,4] boxes, float[N,3,B] scores) => (int64[K,3] y)
        <int64[1] most = {4}, float[1] overlap = {0.2}, float[1] least = {0.5}>
        { y = NonMaxSuppression(boxes, scores, most, overlap, least) }"""
    check_written(text, tmp_path, {"N": 1, "B": 1}, {"N": 2, "B": 50})


def test_a_sum_that_is_reshaped_twice_is_not_overwritten(tmp_path):
    text = """g (float[2,6] x) => (float[3,4] y, float[4,3] z) <int64[2] wide = {3,4}, int64[2] tall = {4,3}> {
        n = Neg(x)  s = Add(n, x2)  a = Reshape(s, wide)  b = Reshape(s, tall)
        c = Mul(a, w)  y = Sin(c)  z = Cos(b) }"""
    check_written(with_weights(text, x2=(2, 6), w=(3, 4)), tmp_path)


def test_a_quotient_beyond_32_bits_stops_the_run(tmp_path):
    text = "g (int64[2] a, int64[2] b) => (int64[2] y) { y = Div(a, b) }"
    check_written(text, tmp_path, inputs={"a": np.int64([-7, 2**31 - 1]), "b": np.int64([2, -3])})
    with pytest.raises(RuntimeError, match="out of bounds"):
        run_tflite(tmp_path / "model.tflite", {"a": np.int64([2**32 + 6, 1]), "b": np.int64([2, 1])})


def test_the_last_of_several_updates_counts(tmp_path):
    text = "g (float[4] x, int64[3] i, float[3] u) => (float[4] y) { y = ScatterElements(x, i, u) }"
    check_written(text, tmp_path, inputs={"x": weights(4), "i": np.int64([1, -3, 3]), "u": weights(3)})


@pytest.mark.parametrize("op", ["Erf", "Softplus", "Mish", "Sinh", "Asinh", "Atan", "HardSigmoid", "Softsign", "Elu"])
def test_formulas_hold_for_tiny_and_huge_numbers(op, tmp_path):
    def compare(actual, expected):
        np.testing.assert_allclose(actual[0], expected[0], rtol=2e-5, atol=1e-6)

    sizes = np.float32([0, 1e-20, 1e-4, 0.5, 3, 9, 30, 80, 1 if op == "Sinh" else 1e30])
    inputs = {"x": np.concatenate([sizes, -sizes])}
    check_written(f"g (float[n] x) => (float[n] y) {{ y = {op}(x) }}", tmp_path, inputs=inputs, compare=compare)


@pytest.mark.parametrize(
    ("call", "mean", "deviation"),
    [
        ("RandomNormal<shape = [20000], mean = 3.0, scale = 2.0>()", 3, 2),
        ("RandomNormalLike(x)", 0, 1),
        ("RandomUniform<shape = [20000], low = -1.0, high = 5.0>()", 2, 3**0.5),
        ("RandomUniformLike(x)", 0.5, 12**-0.5),
        ("Bernoulli(x)", 0.2, 0.4),
    ],
)
def test_random_numbers(call, mean, deviation, tmp_path):
    path = to_tflite(f"g (float[20000] x) => (float[20000] y) {{ y = {call} }}", tmp_path)
    ((y,),) = run_tflite(path, {"x": np.full(20000, 0.2, np.float32)})
    np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.05)


def test_linear_regressor(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 1]> g (float[N,2] x) => (float[N,1] y)
        { y = ai.onnx.ml.LinearRegressor<coefficients = [2.0, -1.0], intercepts = [0.5]>(x) }"""
    check_written(text, tmp_path)


def test_outputs_may_be_inputs_constants_or_the_same(tmp_path):
    text = """g (float[N] x, float[1] idle) => (float[N] a, float[N] b, float[N] c, int64[2] d)
        { a = Identity(x)  b = Neg(x)  c = Neg(x)  d = Constant<value = int64[2] {1, 2}>() }"""
    check_written(text, tmp_path, {"N": 1}, {"N": 5})


def test_all_that_is_in_the_way_is_listed(tmp_path):
    text = (
        "g (float[3,3] x, double[3] z) => (float y, float[n] u, double[3] e) { y = Det(x)  u = Unique(x)  e = Exp(z) }"
    )
    message = refusal(saved(text, tmp_path), tmp_path / "model.tflite")
    assert "Det" in message and "Unique" in message and "float64" in message


def test_weights_are_inline_while_they_fit(tmp_path):
    """Traps 14 and 15."""
    path = to_tflite(with_weights("g (float[1,64] x) => (float[1,9] y) { y = MatMul(x, w) }", w=(64, 9)), tmp_path)
    assert not any(buffer.offset for buffer in read_model(path).buffers)


@pytest.mark.long
def test_weights_past_2_gb_are_at_offsets(tmp_path):
    model = with_weights("g (int64[2] i) => (float[2,1024] y) { y = Gather(w, i) }", w=(1, 1024))
    (table,), rows, last = model.graph.initializer, 600_000, weights(1024)
    table.ClearField("raw_data")
    table.dims[0], table.data_location = rows, TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    with (tmp_path / "table").open("wb") as file:
        file.seek((rows - 1) * 4096)
        file.write(last.tobytes())
    netgraft("convert", saved(model, tmp_path), "-o", tmp_path / "model.tflite")
    ((y,),) = run_tflite(tmp_path / "model.tflite", {"i": np.int64([0, -1])})
    np.testing.assert_array_equal(y, [np.zeros(1024), last])


def test_a_computed_end_beyond_32_bits(tmp_path):
    text = """g (float[N] x) => (float[m] y) <int64[1] back = {-1}, int64[1] two = {2}, int64[1] zero = {0},
        int64[1] start = {-2}, int64[1] far = {-9223372036854775807}> {
        size = Shape(x)  short = Less(size, two)  end = Where(short, zero, far)
        y = Slice(x, start, end, zero, back) }"""
    check_written(text, tmp_path, {"N": 6}, {"N": 2})


@pytest.mark.parametrize(
    ("start", "end"), [(0, 0), (-2, 0), (2, 2), (3, 1), (-1, -3), (2, -3), (-9, 1), (9, 12), (0, -9)]
)
def test_slices_that_may_be_empty(start, end, tmp_path):
    text = f"""g (float[N,M] x) => (float[n,M] y) <int64[1] start = {{{start}}}, int64[1] end = {{{end}}}>
        {{ y = Slice(x, start, end) }}"""
    check_written(text, tmp_path, {"N": 1, "M": 2}, {"N": 4, "M": 3}, {"N": 10, "M": 1})


def test_roots_of_zero(tmp_path):
    text = "g (float[16] x) => (float[16] y) { y = Asin(x) }"
    check_written(text, tmp_path, inputs={"x": np.float32([1, -1, 0, 0.5] * 4)})


def test_a_loop_without_trips(tmp_path):
    text = """g (int64 n, float[3] x) => (float[k,3] y) <bool go = {1}> { last, y = Loop(n, go, x) <
        body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w, float[3] row) {
        d = Identity(c) w = Add(v, v) row = Neg(w) }> }"""
    for trips in (0, 2):
        check_written(text, tmp_path, inputs={"n": np.array(trips), "x": weights(3)})


def test_run_and_compare_in_litert(tmp_path):
    model = with_weights("g (float[1,64] x) => (float[1,9] y) { y = MatMul(x, w) }", w=(64, 9))
    path, flags = to_tflite(model, tmp_path), ["--in-framework", "--python", sys.executable]
    assert "y: float32[1,9]" in netgraft("run", path, *flags).stdout
    assert "in LiteRT" in netgraft("compare", saved(model, tmp_path), path, *flags).stdout
