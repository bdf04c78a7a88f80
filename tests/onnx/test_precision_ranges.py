"""What --fp16 keeps in float32 because of its size. ONNX's own evaluator, which computes in float16, is the judge."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from harness.half import emulated
from harness.onnx_text import parse, saved
from harness.program import convert, netgraft, operators_of, run

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
EYE = np.eye(4)
X = np.random.default_rng(0).uniform(0.5, 2, (3, 4))


def model_of(body, inputs="float[N,4] x", opset=18, **constants):
    model = parse(f"g ({inputs}) => (float[A,B] y) {{ {body} }}", opset)
    for name, value in constants.items():
        array = np.asarray(value)
        model.graph.initializer.append(
            numpy_helper.from_array(array.astype("f") if array.dtype == float else array, name)
        )
    return model


def layer_types(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    types = {info.name: info.type.tensor_type.elem_type for info in (*graph.value_info, *graph.output)}
    return [types[node.output[0]] for node in graph.node if node.op_type in ("MatMul", "Gemm", "Einsum", "Conv")]


def halved(folder, model, x, *flags, measured=False, tolerance=1e-2):
    """Converts, and compares the values in true float16 with the source's."""
    inputs = {name: np.float32(value) for name, value in (x if isinstance(x, dict) else {"x": x}).items()}
    if measured:
        np.savez(folder / "inputs.npz", **inputs)
        flags += ("--load-inputs", folder / "inputs.npz")
    result = convert(saved(model, folder), folder / "half.onnx", "--fp16", *flags)
    [wanted] = run(model, inputs)
    judges = [run(emulated(result), inputs), ReferenceEvaluator(result).run(None, inputs)]
    assert np.isfinite(wanted).all()
    for [got] in judges:
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
    return result


GROWTH = {
    "area": ("s = Sigmoid (a) b = Mul (s, k) p, q = Split <axis = 1, num_outputs = 2> (b) y = Mul (p, q)", 300.0),
    "area of estimates": (
        "s = Relu (a) b = Mul (s, k) p, q = Split <axis = 1, num_outputs = 2> (b) y = Mul (p, q)",
        300.0,
    ),
    "area after a layer": (
        "s = Sigmoid (a) b = MatMul (s, k) p, q = Split <axis = 1, num_outputs = 2> (b) y = Mul (p, q)",
        EYE * 320,
    ),
    "sum": ("s = Tanh (a) t = Sigmoid (a) p = Mul (s, k) q = Mul (t, k) y = Add (p, q)", 40000.0),
    "difference": ("s = Tanh (a) t = Sigmoid (a) p = Mul (s, k) n = Neg (t) q = Mul (n, k) y = Sub (p, q)", 40000.0),
    "scale, then a layer": ("s = Sigmoid (a) b = Mul (s, k) y = MatMul (b, ones)", 20000.0),
    "large value through a layer": (
        "s = Relu (a) b = Mul (s, k) c = MatMul (b, w) d = Relu (c) y = MatMul (d, w)",
        1e5,
    ),
    "layers that grow": ("b = MatMul (a, k) r = Relu (b) c = MatMul (r, k) s = Relu (c) y = MatMul (s, k)", EYE * 50),
    "positive weights": (
        "r = Relu (a) b = MatMul (r, k) s = Relu (b) t = Transpose (k) y = MatMul (s, t)",
        np.ones((4, 20000)),
    ),
    "small divisor": ("n = Neg (a) r = Relu (n) d = Add (r, k) q = Div (a, d) y = MatMul (q, w)", 1e-5),
    "slope": ("n = Neg (a) p = PRelu (n, k) t = MatMul (p, w) y = PRelu (t, k)", [300.0]),
    "underflow": ("s = Tanh (a) p = Mul (s, k) t = Sigmoid (a) q = Mul (t, k) y = Mul (p, q)", 2e-4),
}  # fmt: skip


@pytest.mark.parametrize("name", GROWTH)
def test_constants_bound_what_follows(name, tmp_path):
    body, k = GROWTH[name]
    result = halved(tmp_path, model_of(f"a = MatMul (x, w) {body}", w=EYE, k=k, ones=np.ones((4, 4))), X)
    assert layer_types(result)[0] == HALF


def test_one_strong_hidden_unit_of_a_gated_block(tmp_path):
    strong = np.diag([25.0, 0.5, 0.5, 0.5])
    body = """n = LayerNormalization (x, one) g = MatMul (n, u) r = Relu (g) h = MatMul (n, v) m = Mul (r, h)
              y = MatMul (m, o)"""
    model = model_of(body, one=np.ones(4), u=strong, v=strong * 1.1, o=strong * 2)
    assert layer_types(halved(tmp_path, model, [[9, 1, 2, 1]])) == [HALF, HALF, FLOAT]


def test_small_bounds_stay_in_16_bits(tmp_path):
    body = "a = MatMul (x, w) s = Sigmoid (a) b = Mul (s, k) t = Tanh (a) m = Mul (b, t) y = MatMul (m, w)"
    assert operators_of(halved(tmp_path, model_of(body, w=EYE, k=640.0), X)).count("Cast") == 2


def test_a_deep_residual_network_stays_in_16_bits(tmp_path):
    blocks = [
        f"a{i} = MatMul (h{i}, w) r{i} = Relu (a{i}) b{i} = MatMul (r{i}, v) h{i + 1} = Add (h{i}, b{i})"
        for i in range(60)
    ]
    rng = np.random.default_rng(0)
    model = model_of(
        f"h0 = MatMul (x, w) {' '.join(blocks)} y = Tanh (h60)",
        w=rng.normal(0, 0.7, (4, 4)),
        v=rng.normal(0, 0.7, (4, 4)),
    )
    assert operators_of(convert(saved(model, tmp_path), tmp_path / "half.onnx", "--fp16")).count("Cast") == 2


def test_a_layer_that_overflows_still_stores_16_bit_weights(tmp_path):
    weights = np.random.default_rng(0).uniform(0, 1, (4, 8192))
    model = model_of("a = MatMul (x, w) s = Relu (a) b = Mul (s, k) y = MatMul (b, v)", w=EYE, k=1e5, v=weights)
    result = halved(tmp_path, model, X)
    assert layer_types(result) == [HALF, FLOAT] and result.ByteSize() < 0.55 * model.ByteSize()
    assert halved(tmp_path, model, X, "--keep-fp32", "y").ByteSize() > 0.99 * model.ByteSize()


PLACES = np.array([[37.79, -122.39, 1.7e9, 250000], [37.76, -122.45, 1.7e9 + 4096, 90000]])
MEAN, DEVIATION = np.array([37.77, -122.42, 1.7e9, 1e5]), np.array([0.03, 0.03, 4096, 1e5])
RAW = {
    "standardised": "a = Sub (x, mean) n = Div (a, deviation)",
    "rearranged first": "t = Transpose (x) r = Relu (t) u = Transpose (r) a = Sub (u, mean) n = Div (a, deviation) ",
    "batch norm": "n = BatchNormalization (x, one, zero, mean, variance)",
    "joined with a result": """s = Sigmoid (x) e = MatMul (s, w) j = Concat <axis = 0> (e, x) c = Slice (j, two, four)
                               a = Sub (c, mean) n = Div (a, deviation)""",
}


@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [0, 1, 0, 1]], ids=["huge", "ordinary"])
@pytest.mark.parametrize("name", RAW)
def test_inputs_stay_float32_until_normalised(name, columns, tmp_path):
    x, mean, deviation = np.abs(PLACES[:, columns]), np.abs(MEAN[columns]), DEVIATION[columns]
    constants = {"mean": mean, "deviation": deviation, "variance": deviation**2, "one": [1.0] * 4, "zero": [0.0] * 4}
    model = model_of(f"{RAW[name]} y = MatMul (n, w)", w=EYE + 1, two=[2], four=[4], **constants)
    result = halved(tmp_path, model, x)
    assert layer_types(result)[-1] == HALF or 2 in columns


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
@pytest.mark.parametrize("columns", [[0, 1, 0, 1], [3, 3, 3, 3]], ids=["offset", "scale"])
def test_a_first_layer_that_normalises_stays_float32(columns, flags, tmp_path):
    mean, deviation = MEAN[columns], DEVIATION[columns]
    weights = np.diag(1 / deviation) + np.diag([0, 0, 0, 1e-4])
    model = model_of(
        "a = MatMul (x, v) n = Sub (a, b) r = Tanh (n) y = MatMul (r, w)", v=weights, b=mean @ weights, w=EYE
    )
    assert layer_types(halved(tmp_path, model, PLACES[:, columns], *flags)) == [FLOAT, HALF]


def test_an_input_that_is_added_to_the_result_keeps_its_digits(tmp_path):
    model = model_of("s = Tanh (x) d = MatMul (s, w) y = Add (x, d)", w=EYE)
    assert layer_types(halved(tmp_path, model, PLACES, tolerance=1e-7)) == [HALF]


def test_fourier_features_keep_their_angles(tmp_path):
    model = model_of("a = MatMul (x, b) s = Sin (a) y = MatMul (s, w)", b=(EYE + 0.3) * 61, w=EYE)
    assert layer_types(halved(tmp_path, model, X)) == [FLOAT, HALF]


SCORES = {
    "divided": "t = Transpose (k) s = MatMul (q, t) d = Div (s, eight)",
    "multiplied": "t = Transpose (k) s = MatMul (q, t) d = Mul (eighth, s)",
    "einsum": 's = Einsum <equation = "ad,bd->ba"> (q, k) t = Transpose (s) d = Div (t, eight)',
    "tiny factor": "t = Transpose (k) s = MatMul (q, t) d = Mul (s, tiny)",
}


@pytest.mark.parametrize("name", SCORES)
def test_queries_and_keys_are_scaled_before_their_product(name, tmp_path):
    body = f"q = MatMul (x, u) k = MatMul (x, v) {SCORES[name]} y = Softmax (d)"
    model = model_of(body, "float[N,64] x", u=np.eye(64), v=np.eye(64) * 1.01, eight=8.0, eighth=0.125, tiny=1e-5)
    x = np.random.default_rng(0).normal(0, 40, (4, 64))
    assert layer_types(halved(tmp_path, model, x)) == [HALF] * 3


def test_scores_that_something_else_reads_keep_their_scale(tmp_path):
    body = f"q = MatMul (x, w) k = Tanh (q) {SCORES['divided']} p = Softmax (d) y = Add (p, s)"
    halved(tmp_path, model_of(body, w=EYE, eight=8.0), X)


@pytest.mark.parametrize(("gain", "size", "measured"), [(300.0, 1, False), (1.0, 300, True)])
def test_a_mask_outweighs_large_scores(gain, size, measured, tmp_path):
    body = "a = MatMul (x, w) r = Relu (a) s = MatMul (r, v) m = Add (s, mask) y = Softmax (m)"
    model = model_of(body, w=EYE * gain, v=np.diag([100.0, 1, 2, 3]), mask=[-3e38, 0, 0, 0])
    halved(tmp_path, model, np.array([[1, 1, 1, 1.0]]) * size, "--no-optimize", measured=measured)


@pytest.mark.parametrize("size", [1e-7, 1e4, 1e6])
def test_data_keeps_what_nears_the_limits(size, tmp_path):
    model = model_of("a = MatMul (x, w) r = Relu (a) y = MatMul (r, w)", w=EYE + 1)
    assert layer_types(halved(tmp_path, model, X * size, measured=True)) == [FLOAT, FLOAT]
    assert layer_types(halved(tmp_path, model, X, measured=True)) == [HALF, HALF]


def test_every_set_of_data_counts_and_may_be_empty(tmp_path):
    model = model_of("a = MatMul (x, w) n = LayerNormalization (a, one) y = MatMul (n, w)", w=EYE + 1, one=np.ones(4))
    (tmp_path / "data").mkdir()
    for name, x in {"a": X, "b": X * 1e4, "c": X[:0], "d": X}.items():
        np.save(tmp_path / "data" / f"{name}.npy", np.float32(x))
    result = convert(saved(model, tmp_path), tmp_path / "half.onnx", "--fp16", "--load-inputs", tmp_path / "data")
    assert layer_types(result) == [FLOAT, HALF]


REGIONS = {
    "branch": """c = Greater (k, zero) y = If (c) <then_branch = t () => (float[N,4] p) { {inner} p = Identity (h) },
                 else_branch = e () => (float[N,4] q) { q = MatMul (s, w) }>""",
    "loop": """n = Cast <to = 7> (k) y = Loop (n, yes, s)
               <body = b (int64 i, bool go, float[N,4] u) => (bool on, float[N,4] p) {
               on = Identity (go) {inner} p = Mul (u, h) }>""",
    "scan": """y = Scan (s) <num_scan_inputs = 1, scan_output_axes = [0], body = b (float[4] u) => (float[4] p) {
               {inner} m = ReduceMax <keepdims = 0> (h) p = Mul (u, m) }>""",
}  # fmt: skip


@pytest.mark.parametrize(("name", "k"), [("branch", 1), ("loop", 2), ("loop", 0), ("scan", 1)])
def test_data_reaches_into_regions(name, k, tmp_path):
    inner = "e1 = MatMul (a, w) e2 = Relu (e1) e3 = MatMul (e2, w) h = LpNormalization <p = 1> (e3)"
    body = "a = MatMul (x, w) s = Sigmoid (a) " + REGIONS[name].replace("{inner}", inner)
    model = model_of(body, "float[N,4] x, float k", w=EYE + 1, zero=0.0, yes=True)
    inputs = {"x": np.float32(X * 800), "k": np.array(k, np.float32)}
    np.savez(tmp_path / "inputs.npz", **inputs)
    source, target = saved(model, tmp_path), tmp_path / "half.onnx"
    assert np.isfinite(run(emulated(convert(source, target, "--fp16")), inputs)[0]).all() == (k == 0)
    result = convert(source, target, "--fp16", "--load-inputs", tmp_path / "inputs.npz")
    np.testing.assert_allclose(run(emulated(result), inputs), run(model, inputs), rtol=1e-2)


def test_a_model_that_cannot_run_is_converted_without_its_data(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 18, "mine" : 1]>
        g (float[3,4] x) => (float[3,4] y) <float[3,4] t> { t = mine.Plugin (x) y = Relu (t) }"""
    np.save(tmp_path / "x.npy", np.float32(X))
    done = netgraft(
        "convert", saved(text, tmp_path), "-o", tmp_path / "h.onnx", "--fp16", "--load-inputs", tmp_path / "x.npy"
    )
    assert "can't be measured" in done.stderr


@pytest.mark.parametrize(
    ("update", "steps", "k"),
    [("a = Mul (u, k) p = Add (a, h)", 2000, 0.999), ("a = MatMul (u, k) p = Mul (a, h)", 12, EYE / 20)],
    ids=["moving average", "shrinking product"],
)
def test_a_state_that_a_loop_scales_keeps_its_digits(update, steps, k, tmp_path):
    body = f"""h = MatMul (x, w) y = Loop (n, yes, h)
        <body = b (int64 i, bool go, float[N,4] u) => (bool on, float[N,4] p) {{ on = Identity (go) {update} }}>"""
    halved(tmp_path, model_of(body, w=EYE, n=steps, yes=True, k=k), X)


def test_a_variance_from_two_means_keeps_its_digits(tmp_path):
    body = """h = MatMul (x, w) s = Mul (h, h) e = ReduceMean (s, rows) m = ReduceMean (h, rows) t = Mul (m, m)
        y = Sub (e, t)"""
    x = 200 + np.random.default_rng(0).integers(-3, 4, (7, 4))
    halved(tmp_path, model_of(body, w=EYE, rows=[0]), x)


def test_a_sum_over_a_dynamic_dimension_may_be_long(tmp_path):
    body = "h = MatMul (x, w) f = Relu (h) m = Sigmoid (h) t = Transpose (m) y = MatMul (t, f)"
    halved(tmp_path, model_of(body, w=EYE), np.tile(X, (40_000, 1)))


def test_one_minus_a_squared_tanh_keeps_its_digits(tmp_path):
    body = "h = MatMul (x, w) t = Tanh (h) s = Mul (t, t) d = Sub (one, s) y = Log (d)"
    halved(tmp_path, model_of(body, w=EYE * 2.5, one=1.0), X)


@pytest.mark.parametrize("scale", [1, 100])
def test_stacked_gates_on_pixels(scale, tmp_path):
    body = """a = MatMul (x, w) b = MatMul (x, v) g = Mul (a, b)
        c = MatMul (g, w) d = MatMul (g, v) h = Mul (c, d) y = MatMul (h, w)"""
    halved(tmp_path, model_of(body, w=EYE, v=EYE[::-1]), X * scale)


def test_a_gate_after_a_normalization_has_16_bits(tmp_path):
    body = "n = LayerNormalization (x, s) a = MatMul (n, w) b = MatMul (n, v) g = Mul (a, b) y = MatMul (g, w)"
    result = halved(tmp_path, model_of(body, w=EYE, v=EYE[::-1], s=np.ones(4)), X * 100)
    assert layer_types(result) == [HALF] * 3
