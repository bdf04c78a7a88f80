"""Attentions, normalisations and rotations that are spelled out become fused operators with the same values."""

import numpy as np
import onnx
import pytest

from harness.layers import relative_error, trained
from harness.onnx_text import random_inputs, saved
from harness.program import (
    assert_same,
    convert,
    count_attentions,
    netgraft,
    netgraft_json,
    operators_of,
    optimised_operators,
    run,
    runtime_session,
)

TARGET = ["--target", "onnxruntime"]
both_forms = pytest.mark.parametrize("flags", [TARGET, ["--opset", "23"]], ids=["runtime", "standard"])
SIZES = [{"B": 1, "S": 1, "T": 1}, {"B": 3, "S": 1, "T": 6}, {"B": 2, "S": 7, "T": 4}]
CONSTANTS = """<float half = {0.5}, float zero = {0}, float low = {-1e9}, float never = {-inf}, int64[1] second = {2},
    int64[5] spread = {1, 1, 2, 1, 1}, int64[4] heads = {0, 4, -1, 8}>"""
PRODUCT = "kt = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, kt)"
MIXTURE = "w = Softmax(t) y = MatMul(w, v)"
SPELLINGS = {
    "plain": f"{PRODUCT} t = Mul(s, half) {MIXTURE}",
    "scaled keys": f"h = Div(k, half) kt = Transpose<perm = [0, 1, 3, 2]>(h) t = MatMul(q, kt) {MIXTURE}",
    "keys first": f"""qt = Transpose<perm = [0, 1, 3, 2]>(q) s = MatMul(k, qt)
        t = Transpose<perm = [0, 1, 3, 2]>(s) {MIXTURE}""",
    "bias before the scale": f"{PRODUCT} u = Add(bias, s) t = Mul(u, half) {MIXTURE}",
    "mask": f"{PRODUCT} t = Where(mask, s, low) {MIXTURE}",
    "bias and inverted mask": f"{PRODUCT} u = Add(s, bias) t = Where(mask, low, u) {MIXTURE}",
    "hidden rows give zeros": f"""{PRODUCT} t = Where(mask, s, never) u = Softmax(t) lost = IsNaN(u)
        w = Where(lost, zero, u) y = MatMul(w, v)""",
    "masked twice": f"{PRODUCT} t = Where(mask, s, low) u = Softmax(t) w = Where(mask, u, zero) y = MatMul(w, v)",
    "grouped": """k5 = Unsqueeze(few, second) k6 = Expand(k5, spread) k7 = Reshape(k6, heads)
        kt = Transpose<perm = [0, 1, 3, 2]>(k7) s = MatMul(q, kt) u = Add(s, bias) t = Where(mask, u, low)
        w = Softmax(t) y = MatMul(w, k7)""",
    "keys of one batch": f"kt = Transpose<perm = [0, 1, 3, 2]>(one) t = MatMul(q, kt) {MIXTURE}",
}


def attention(body):
    return trained(f"""g (float[B,4,S,8] q, float[B,4,T,8] k, float[B,4,T,8] v, float[B,2,T,8] few,
        float[1,4,T,8] one, float[4,S,T] bias, bool[B,1,1,T] mask) => (float[B,4,S,8] y) {CONSTANTS} {{ {body} }}""")


def compare_at_sizes(model, path):
    session = runtime_session(path)
    for sizes in SIZES:
        inputs = random_inputs(model, sizes)
        if "mask" in inputs:
            inputs["mask"][0] = False
        assert_same(run(session, inputs), run(model, inputs))


@both_forms
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_attention_is_found_by_what_it_computes(spelling, flags, tmp_path):
    model = attention(SPELLINGS[spelling])
    assert count_attentions(convert(saved(model, tmp_path), tmp_path / "fused.onnx", *flags)) == (1, 0)
    compare_at_sizes(model, tmp_path / "fused.onnx")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"{PRODUCT} t = Tanh(s) {MIXTURE}", "more than a matrix product"),
        (f"{PRODUCT} w = Softmax<axis = 2>(s) y = MatMul(w, v)", "not over the last axis"),
        (f"{PRODUCT} u = Where(mask, s, low) t = Add(u, bias) {MIXTURE}", "after a mask"),
        (f"{PRODUCT} weak = Constant<value_float = -1e4>() t = Where(mask, s, weak) {MIXTURE}", "could fall below"),
        (f"{PRODUCT} w = Softmax(s) u = MatMul(w, v) y = Floor(u)", "last bits"),
    ],
)
def test_the_log_says_why_an_attention_is_not_fused(body, reason, tmp_path):
    done = netgraft("convert", saved(attention(body), tmp_path), "-o", tmp_path / "out.onnx", *TARGET, "-v")
    assert reason in done.stderr and "not fused" in done.stdout
    assert count_attentions(onnx.load(tmp_path / "out.onnx")) == (0, 1)


def test_empty_dimensions_and_a_bias_for_all_heads(tmp_path):
    model = attention(SPELLINGS["grouped"])
    model.graph.input[5].type.tensor_type.shape.dim[0].dim_param = "H"
    convert(saved(model, tmp_path), tmp_path / "fused.onnx", *TARGET)
    session = runtime_session(tmp_path / "fused.onnx")
    for sizes in ({"H": 1}, {"H": 4}):
        assert_same(run(session, random_inputs(model, sizes)), run(model, random_inputs(model, sizes)))

    model = attention(SPELLINGS["plain"])
    convert(saved(model, tmp_path), tmp_path / "fused.onnx", *TARGET)
    session = runtime_session(tmp_path / "fused.onnx")
    assert_same(run(session, random_inputs(model, {"T": 0})), [np.zeros((3, 4, 3, 8), np.float32)])
    for sizes in ({"B": 0}, {"S": 0}):
        with pytest.raises(Exception, match="at least one token"):
            run(session, random_inputs(model, sizes))


@pytest.mark.parametrize(
    ("queries", "ending", "transposes"),
    [
        ("q0 = MatMul(x, wq)", "y = MatMul(m, wo)", 0),
        ("p = MatMul(x, wq) q0 = Add(bq, p)", "y = MatMul(m, wo)", 0),
        ("q0 = MatMul(x, wq)", "o = MatMul(m, wo) y = Add(o, q0)", 1),
        ("q0 = MatMul(x, wq)", "o = MatMul(m, wo) y = Add(o, m)", 1),
        ("q0 = MatMul(x, wq)", "n = Mul(m, x) y = MatMul(n, wo)", 1),
        ("q0 = MatMul(x, wq)", "y = MatMul(m, wq)", 2),
        ("p = MatMul(x, wq) q0 = Tanh(p)", "y = Identity(m)", 2),
    ],
    ids=[
        "plain",
        "bias",
        "queries read twice",
        "result read twice",
        "scaled channels",
        "tied weights",
        "no neighbours",
    ],
)
def test_projections_put_shared_heads_in_order(queries, ending, transposes, tmp_path):
    model = trained(
        f"""g (float[B,S,24] x, float[B,2,T,4] k, float[B,2,T,4] v) => (float[B,S,24] y)
            <int64[4] by_head = {{0, 0, 6, 4}}, int64[1] second = {{2}}, int64[5] spread = {{1, 1, 3, 1, 1}},
            int64[4] heads = {{0, 6, -1, 4}}, int64[3] rows = {{0, 0, 24}}> {{
            {queries} q1 = Reshape(q0, by_head) q = Transpose<perm = [0, 2, 1, 3]>(q1)
            k5 = Unsqueeze(k, second) k6 = Expand(k5, spread) k7 = Reshape(k6, heads)
            v5 = Unsqueeze(v, second) v6 = Expand(v5, spread) v7 = Reshape(v6, heads)
            kt = Transpose<perm = [0, 1, 3, 2]>(k7) s = MatMul(q, kt) w = Softmax(s) u = MatMul(w, v7)
            ut = Transpose<perm = [0, 2, 1, 3]>(u) m = Reshape(ut, rows) {ending} }}""",
        wq=(24, 24),
        wo=(24, 24),
        bq=(24,),
    )
    fused = convert(saved(model, tmp_path), tmp_path / "fused.onnx", *TARGET)
    assert count_attentions(fused) == (1, 0)
    compare_at_sizes(model, tmp_path / "fused.onnx")
    assert [node.op_type for node in fused.graph.node].count("Transpose") == transposes


def test_below_opset_23_and_on_request_it_stays_spelled_out(tmp_path):
    source = saved(attention(SPELLINGS["plain"]), tmp_path)
    for flags in ([], ["--opset", "23", "--skip-passes", "fuse-transformer"]):
        assert count_attentions(convert(source, tmp_path / "out.onnx", *flags)) == (0, 1)


@both_forms
def test_a_rotation_and_a_root_mean_square(flags, tmp_path):
    model = trained(
        """g (float[B,4,S,8] x) => (float[B,4,S,8] y) <float two = {2}, float tiny = {1e-6},
            int64[1] last = {-1}, int64 zero = {0}, int64 one = {1}, float[4] rates = {1, 0.5, 0.2, 0.1}> {
            size = Shape<start = 2, end = 3>(x) count = Squeeze(size) places = Range(zero, count, one)
            reals = Cast<to = 1>(places) column = Unsqueeze(reals, last) angles = Mul(column, rates)
            squares = Pow(x, two) mean = ReduceMean(squares, last) padded = Add(mean, tiny) root = Sqrt(padded)
            inverse = Reciprocal(root) unit = Mul(x, inverse) n = Mul(scale, unit)
            twice = Concat<axis = -1>(angles, angles) cos = Cos(twice) sin = Sin(twice)
            a, b = Split<axis = -1, num_outputs = 2>(n) minus = Neg(b) turned = Concat<axis = -1>(minus, a)
            p = Mul(n, cos) r = Mul(turned, sin) y = Add(p, r) }""",
        scale=(8,),
    )
    operators = operators_of(convert(saved(model, tmp_path), tmp_path / "fused.onnx", *flags))
    assert "RotaryEmbedding" in operators and ("RMSNormalization" in operators) == (flags != TARGET)
    compare_at_sizes(model, tmp_path / "fused.onnx")


PROJECTIONS = " ".join(
    f"{n}0 = MatMul(x, w{n}) {n}1 = Add({n}0, b{n}) {n}2 = Reshape({n}1, apart) {n} = Transpose<perm = [0,2,1,3]>({n}2)"
    for n in "qkv"
)


def encoder_layer():
    return trained(
        f"""g (float[2,S,32] input) => (float[2,S,32] out)
            <int64[4] apart = {{0, 0, 4, 8}}, int64[3] joined = {{0, 0, 32}}> {{
            x = MatMul(input, w0) {PROJECTIONS} {PRODUCT} w = Softmax(s) y = MatMul(w, v)
            y1 = Transpose<perm = [0,2,1,3]>(y) y2 = Reshape(y1, joined) y3 = MatMul(y2, wo) sum = Add(y3, x)
            n = LayerNormalization(sum, gamma, beta) f = MatMul(n, wf) f1 = Add(f, bf) out = Gelu(f1) }}""",
        opset=20,
        **{f"w{n}": (32, 32) for n in "0qkvof"},
        **dict.fromkeys(("bq", "bk", "bv", "bf", "gamma", "beta"), (32,)),
    )


def test_projections_are_joined_although_a_mask_takes_its_size_from_them(tmp_path):
    model = trained(
        f"""g (float[B,S,32] words, float[1,P,32] places, float[B,1,1,S] padding) => (float[B,4,S,8] y)
            <int64[4] apart = {{0, 0, 4, 8}}> {{ x = Add(words, places)
            {PROJECTIONS} {PRODUCT} t = Add(s, padding) {MIXTURE} }}""",
        **{f"w{n}": (32, 32) for n in "qkv"},
        **{f"b{n}": (32,) for n in "qkv"},
    )
    summary = netgraft_json("convert", saved(model, tmp_path), "-o", tmp_path / "fused.onnx", *TARGET)
    assert summary["fused"] == {"Attention": 1}
    inputs = random_inputs(model, {"S": 5, "P": 5})
    assert_same(run(runtime_session(tmp_path / "fused.onnx"), inputs), run(model, inputs))


def test_the_summary_counts_what_was_fused(tmp_path):
    model = encoder_layer()
    summary = netgraft_json("convert", saved(model, tmp_path), "-o", tmp_path / "fused.onnx", *TARGET)
    assert summary["fused"] == {"Attention": 1, "BiasGelu": 1, "SkipLayerNormalization": 1}
    compare_at_sizes(model, tmp_path / "fused.onnx")


@pytest.mark.parametrize("ending", ["y = Identity(n)", "y = Mul(n, sum)"], ids=["plain", "the sum is read again"])
def test_dynamic_int8_keeps_the_sum_and_the_norm_apart_in_the_runtime(ending, tmp_path):
    text = f"""g (float[B,S,32] x) => (float[B,S,32] y) {{ u = LayerNormalization(x, gamma) p = MatMul(u, w)
        h = Add(p, b) sum = Add(h, u) n = LayerNormalization<epsilon = 0.5>(sum, gamma, beta) {ending} }}"""
    model, path = trained(text, opset=20, w=(32, 32), b=(32,), gamma=(32,), beta=(32,)), tmp_path / "small.onnx"
    assert "SkipLayerNormalization" in operators_of(convert(saved(model, tmp_path), path, *TARGET))
    convert(saved(model, tmp_path), path, *TARGET, "--quantize", "dynamic-int8")
    assert optimised_operators(path)[1:4] == ["DynamicQuantizeMatMul", "Sum", "LayerNormalization"]
    inputs = random_inputs(model)
    assert relative_error(run(runtime_session(path), inputs)[0], run(model, inputs)[0]) < 0.02


def test_a_fused_model_is_resized_and_halved(tmp_path):
    model, fused, result = encoder_layer(), tmp_path / "fused.onnx", tmp_path / "result.onnx"
    convert(saved(model, tmp_path), fused, *TARGET)
    x = np.random.default_rng(0).normal(size=(4, 5, 32)).astype(np.float32)
    expected = np.concatenate([run(model, [half])[0] for half in (x[:2], x[2:])])
    convert(fused, result, "--batch-size", "4")
    assert_same(run(result, [x]), [expected])
    halved = convert(fused, result, "--fp16")
    assert any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in halved.graph.initializer)
    np.testing.assert_allclose(run(result, [x[:2]])[0], expected[:2], atol=5e-3)


def test_shapes_fold_through_the_runtimes_operators(tmp_path):
    model = trained("g (float[2,3,8] x) => (int64[3] y) { h = com.microsoft.FastGelu(x) y = Shape(h) }")
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx")
    assert "FastGelu" not in operators_of(result)
    assert run(result, random_inputs(model))[0].tolist() == [2, 3, 8]


def test_the_runtimes_attention_gets_a_mask_for_each_query(tmp_path):
    text = """g (float[B,4,S,8] q, float[B,4,T,8] k, float[B,1,1,T] bias) => (float[B,4,S,8] y) {
        y = Attention(q, k, k, bias) }"""
    source = saved(trained(text, 23), tmp_path)
    convert(source, tmp_path / "fused.onnx", *TARGET)
    compare_at_sizes(convert(source, tmp_path / "plain.onnx", "--opset", "18"), tmp_path / "fused.onnx")


def test_what_has_no_kernel_is_rewritten_or_listed(tmp_path):
    source = saved("g (int16[3] x, bool[3] c) => (int16[3] y) { n = Neg(x) y = Where(c, x, n) }", tmp_path)
    assert "Where" in netgraft("inspect", source, *TARGET).stdout
    convert(source, tmp_path / "out.onnx", *TARGET)
    inputs = [np.array([1, -300, 7], np.int16), np.array([True, False, False])]
    assert run(runtime_session(tmp_path / "out.onnx"), inputs)[0].tolist() == [1, 300, -7]

    source = saved("g (double[1,1,3] x) => (double[1,1,3] y) { y = Erf(x) }", tmp_path)
    assert (
        "no CPU kernel for float64" in netgraft("convert", source, "-o", tmp_path / "no.onnx", *TARGET, status=1).stderr
    )


FORMULAS = {
    **{f"A{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name.title(): getattr(np, name) for name in ("cos", "tan", "sinh", "cosh")},
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


@pytest.mark.parametrize("op", FORMULAS)
def test_float64_functions_are_spelled_out_to_their_precision(op, tmp_path):
    convert(saved(f"g (double[n] x) => (double[n] y) {{ y = {op}(x) }}", tmp_path), tmp_path / "out.onnx", *TARGET)
    sizes = np.array([0, 1e-200, 1e-9, 0.3, 1 - 1e-12, 1, 1 + 1e-12, 2.5, 30, 700, 1e200 if op[0] == "A" else 5])
    x = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run(runtime_session(tmp_path / "out.onnx"), [x])[0], FORMULAS[op](x), rtol=1e-12)


@pytest.mark.parametrize("shape", [(3, 5), (1, 1), (2, 0)])
def test_a_grid_of_indices_is_gathered_axis_by_axis(shape, tmp_path):
    model = trained("""g (float[6,7] x, int64[B,1] rows, int64[T] columns) => (float[B,T] y)
        <int64[1] last = {-1}> {
        both = Add(rows, columns) grid = Shape(both) r = Expand(rows, grid) c = Expand(columns, grid)
        r1 = Unsqueeze(r, last) c1 = Unsqueeze(c, last) places = Concat<axis = -1>(r1, c1) y = GatherND(x, places) }""")
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx")
    assert "GatherND" not in operators_of(result)
    x, rows, columns = np.arange(42, dtype=np.float32).reshape(6, 7), np.arange(shape[0])[:, None], -np.arange(shape[1])
    assert_same(run(result, [x, rows, columns]), [x[rows, columns]])
