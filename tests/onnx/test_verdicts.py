"""What `compare` and `convert --check` try, and what they let pass."""

import numpy as np
import pytest
from onnx import numpy_helper

from harness.onnx_text import parse, saved
from harness.program import checked, netgraft, netgraft_json

RNG = np.random.default_rng(0)


def model(folder, text, name="model.onnx", **shapes):
    parsed = parse(text)
    for key, shape in shapes.items():
        value = shape if isinstance(shape, np.ndarray) else RNG.normal(0, 0.3, shape).astype("f")
        parsed.graph.initializer.append(numpy_helper.from_array(value, key))
    return saved(parsed, folder, name)


def compared(folder, text, first, second, *flags, status=0):
    files = model(folder, text % first, "a.onnx"), model(folder, text % second, "b.onnx")
    return netgraft_json("compare", *files, *flags, status=status)


def verdicts(result):
    return {y["name"]: y["match"] for y in result["outputs"]}


ROUNDED = {
    "8 bits": "q = QuantizeLinear(x, s) z = DequantizeLinear(q, s)",
    "16 bits": "h = Cast<to = 10>(x) e = Exp(h) z = Cast<to = 1>(e)",
}


@pytest.mark.parametrize("rounded", ROUNDED)
@pytest.mark.parametrize("reads", ["t = Identity(x)", "n = Shape(z) t = Reshape(x, n)"])
def test_rounding_on_another_way_excuses_nothing(rounded, reads, tmp_path):
    text = "g (float[50] x) => (float[50] z, float[50] y) <float s = {0.1}, float k = {%s}> {"
    text += f"{ROUNDED[rounded]} {reads} y = Mul(t, k) }}"
    assert verdicts(compared(tmp_path, text, 1, 1.002, status=1)) == {"z": True, "y": False}


def test_quantisation_that_both_have_excuses_little(tmp_path):
    text = "g (float[500] x) => (float[500] y) <float s = {0.004}, float k = {%s}> {"
    text += ROUNDED["8 bits"] + " y = Mul(z, k) }"
    compared(tmp_path, text, 1, 1.03, status=1)
    assert checked(tmp_path / "a.onnx", tmp_path)["outputs"][0]["limit"] == 0.01


def test_a_value_on_the_edge_of_a_level_may_fall_either_way(tmp_path):
    text = """g (float[200000] x) => (float[200000] y) <float s = {0.05}, float k = {%s}> {
        t = Mul(x, k) q = QuantizeLinear(t, s) y = DequantizeLinear(q, s) }"""
    assert compared(tmp_path, text, 1, 1.000004)["outputs"][0]["error"] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("dtype", "code"), [("int8", "w = DequantizeLinear(v, s)"), ("float16", "w = Cast<to = 1>(v)")]
)
def test_weights_that_both_store_alike_are_exact(dtype, code, tmp_path):
    text = (
        "g (float[2] x) => (float[2] y) <float s = {0.1}, float k = {%s}> {" + code + " t = Mul(x, w) y = Mul(t, k) }"
    )
    files = [model(tmp_path, text % k, f"{k}.onnx", v=np.array([3, 4], dtype)) for k in (1, 1.002)]
    netgraft("compare", *files, status=1)


def test_only_the_output_that_is_quantised_gets_that_tolerance(tmp_path):
    text = "g (float[9,8] x) => (float[9,8] y, float[9,8] z) { y = MatMul(x, w) z = Tanh(x) }"
    result = checked(model(tmp_path, text, w=(8, 8)), tmp_path, "--int8", "--calibrate-from", "random")
    assert [y["limit"] for y in result["outputs"]] == [0.1, 1e-4]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("y = Clip(x, zero, six)", "y = Relu(x)"),
        ("y = LeakyRelu(x)", "y = Relu(x)"),
        ("y = Softplus(x)", "e = Exp(x) s = Add(e, one) y = Log(s)"),
        ("s = Sqrt(x) y = Min(s, six)", "y = Sqrt(x)"),
    ],
)
def test_what_differs_only_in_a_wide_range_is_found(first, second, tmp_path):
    text = "g (float[200] x) => (float[200] y) <float zero = {0}, float one = {1}, float six = {6}> { %s }"
    result = compared(tmp_path, text, first, second, "--save-inputs", tmp_path / "in.json", status=1)
    assert [y["match"] for y in result["outputs"]] == [True, False] and "wider" in result["notes"][0]
    netgraft("compare", tmp_path / "a.onnx", tmp_path / "b.onnx", "--load-inputs", tmp_path / "in.json", status=1)
    compared(tmp_path, text, first, second, "--val-range", "[0,1]")


EXACT_SIGMOID = "d = Cast<to = 11>(t) n = Neg(d) e = Exp(n) u = Add(e, unit) r = Reciprocal(u) s = Cast<to = 1>(r)"


@pytest.mark.parametrize(
    ("result", "first", "second"),
    [
        (
            "float",
            "m = Abs(x) t = Neg(m) s = Sigmoid(t) y = ReduceMin(s)",
            f"m = Abs(x) t = Neg(m) {EXACT_SIGMOID} y = ReduceMin(s)",
        ),
        ("float", "s = Sigmoid(x) y = Log(s)", f"t = Identity(x) {EXACT_SIGMOID} y = Log(s)"),
        ("bool", "s = Sigmoid(x) y = Greater(s, zero)", f"t = Identity(x) {EXACT_SIGMOID} y = Greater(s, zero)"),
        (
            "float",
            "s = Sqrt(x) k = Greater(s, zero) y = Where(k, s, zero)",
            "s = Sqrt(x) k = Less(s, zero) y = Where(k, zero, s)",
        ),
        ("float", "e = Exp(x) y = Sin(e)", "d = Cast<to = 11>(x) e = Exp(d) s = Sin(e) y = Cast<to = 1>(s)"),
    ],
)
def test_rounding_and_undefined_values_in_a_wide_range_fail_nothing(result, first, second, tmp_path):
    text = f"g (float[200] x) => ({result}[n] y) <float zero = {{0}}, double unit = {{1}}> {{ %s }}"
    assert compared(tmp_path, text, first, second, "--validate")["match"]


def test_a_wide_range_is_kept_from_a_loop_that_it_would_make_endless(tmp_path):
    text = """g (float x) => (float y) <bool go = {1}, float goal = {50}> {
        y = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
            w = Add(v, v) d = Less(w, goal) }> }"""
    assert "not tried" in checked(model(tmp_path, text), tmp_path)["notes"][-1]


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float"])
def test_token_ids_come_from_all_over_their_table(dtype, tmp_path):
    text = f"g ({dtype}[2,64] x) => (float[128,4] y) <int64[1] flat = {{-1}}> {{"
    text += "i = Cast<to = 7>(x) r = Reshape(i, flat) y = Gather(table, r) }"
    table = RNG.normal(size=(1000, 4)).astype("f")
    right = model(tmp_path, text, "right.onnx", table=table)
    table[2:] = table[:1:-1].copy()
    netgraft("compare", right, model(tmp_path, text, table=table), status=1)
    assert checked(right, tmp_path)["outputs"][0]["scale"] > 2


@pytest.mark.parametrize(
    ("text", "weights", "wanted"),
    [
        ("(float[n,d] x) => (float[n,2] y) { y = MatMul(x, w) }", {"w": (785, 2)}, ["[1,785]", "[2,785]"]),
        ("(float[d] x) => (float[7] y) { y = Add(x, w) }", {"w": (7,)}, ["[1]", "[7]"]),
        (
            "(float[n,c,h,w] x) => (float[n,2,a,b] y) { y = Conv(x, k) }",
            {"k": (2, 7, 3, 3)},
            ["[1,7,64,64]", "[2,7,96,96]"],
        ),
        (
            """(float[n,1,h,w] x) => (float[n,2] y) {
                t = Conv(x, k) p = MaxPool<kernel_shape = [2,2], strides = [2,2]>(t) f = Flatten(p) y = Gemm(f, u) }""",
            {"k": (2, 1, 3, 3), "u": (2 * 13 * 13, 2)},
            ["[1,1,29,29]", "[2,1,29,29]"],
        ),
        (
            """(float[n,3,h,w] x) => (float[n,2,t] y) <int64[1] axes = {2}> {
                c = Conv<strides = [48,4]>(x, k) y = Squeeze(c, axes) }""",
            {"k": (2, 3, 100, 4)},
            ["[1,3,147,224]", "[2,3,147,256]"],
        ),
        (
            "(float[t,n,c] x, float[?,?,?] h) => (float[t,1,n,5] y) { y = GRU<hidden_size = 5>(x, w, r, , , h) }",
            {"w": (1, 15, 9), "r": (1, 15, 5)},
            ["[1,64,9], h: float32[1,64,5]", "[2,96,9], h: float32[1,96,5]"],
        ),
    ],
)
def test_dynamic_dimensions_that_the_weights_fix(text, weights, wanted, tmp_path):
    result = checked(model(tmp_path, "g " + text, **weights), tmp_path)
    assert result["input_sets"] == ["x: float32" + shapes for shapes in wanted]


def test_a_state_has_the_batch_of_its_input_and_a_setting_a_valid_value(tmp_path):
    """The last Reshape stands for a module's own test of the rate."""
    text = """g (float[?,4] x, float[2,?,4] state, int64 rate) => (float[2,?,4] y) <int64 valid = {16000}> {
        s = Add(x, state) is_valid = Equal(rate, valid)
        n = Shape(s) wrong = Add(n, n) good = Where(is_valid, n, wrong) y = Reshape(s, good) }"""
    shapes = checked(model(tmp_path, text), tmp_path)["input_sets"]
    assert shapes == [f"x: float32[{n},4], state: float32[2,{n},4], rate: int64[]" for n in (1, 2)]


def test_a_one_hot_encoding_is_a_table(tmp_path):
    text = """g (float[50,1] x) => (float[50] y) {
        i = Cast<to = 7>(x) e = Equal(i, classes) hot = Cast<to = 1>(e) y = MatMul(hot, w) }"""
    source = model(tmp_path, text, classes=np.arange(200), w=np.arange(200, dtype="f"))
    assert 150 < checked(source, tmp_path)["outputs"][0]["scale"] < 200


PIECES = """g (float[6] x) => (seq(float[n]) y, float[6] z) <int64 k = {%s}> {
    t = %s(x) y = SplitToSequence(t, k) z = Neg(x) }"""


def test_sequences_are_compared_element_by_element(tmp_path):
    result = checked(model(tmp_path, PIECES % (4, "Sin")), tmp_path, "--rename", "y=pieces")
    assert verdicts(result) == {"pieces.length": True, "pieces[0]": True, "pieces[1]": True, "z": True}
    result = compared(tmp_path, PIECES, (3, "Sin"), (3, "Tan"), "--save-repro", tmp_path / "repro", status=1)
    assert verdicts(result) == {"y.length": True, "y[0]": False, "y[1]": False, "z": True}
    assert result["first_difference"]["tensor"] == "t"
    for sizes in [(2, 3), (3, 2)]:
        assert not verdicts(compared(tmp_path, PIECES, *((k, "Sin") for k in sizes), status=1))["y.length"]


def test_maps_are_compared_by_keys_and_values(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
        g (float[n,2] x) => (seq(map(string, float)) y) {
            p = Softmax(x) y = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "%s"]>(p) }"""
    assert verdicts(checked(model(tmp_path, text % "dog"), tmp_path)).keys() >= {"y[1].keys", "y[1].values"}
    assert verdicts(compared(tmp_path, text, "dog", "cow", status=1))["y[0].keys"] is False


def test_a_dropout_is_checked_once_it_is_turned_off(tmp_path):
    text = """g (float[99] x, float keep) => (float[99] y) {
        u = RandomUniformLike(x) s = Add(u, keep) mask = Floor(s) t = Div(x, keep) y = Mul(t, mask) }"""
    source = model(tmp_path, text)
    assert (
        "draws random numbers for 'y'"
        in netgraft("convert", source, "-o", tmp_path / "a.onnx", "--check", status=1).stderr
    )
    assert checked(source, tmp_path, "--set", "keep=1")["match"]


def test_a_mask_is_no_scale(tmp_path):
    text = "g (float[4] x) => (float[4] y) <float[4] m = {0, 0, 0, -1e9}, float k = {%s}> {"
    compared(tmp_path, text + "a = Mul(x, k) y = Add(a, m) }", 1, 1.01, status=1)


def test_boxes_excuse_no_wrong_scores(tmp_path):
    text = """g (float[20,4] x) => (float[20,8] y) <float size = {640}, float k = {%s}> {
        h = Cast<to = 10>(x) e = Sqrt(h) f = Cast<to = 1>(e)
        boxes = Mul(f, size) a = Mul(f, k) scores = Sigmoid(a) y = Concat<axis = 1>(boxes, scores) }"""
    compared(tmp_path, text, 2, 2.01)
    compared(tmp_path, text, 2, -2, status=1)


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("g (float[4] x, bool c) => (float[4] y) { a = %s(x) y = Where(c, x, a) }", "Sin", "Cos"),
        ("g (int16[9] x) => (float[9] y) { a = Cast<to = 1>(x) y = %s(a) }", "Abs", "Identity"),
    ],
    ids=["flag", "samples"],
)
def test_flags_and_integer_samples_get_other_values_too(text, first, second, tmp_path):
    compared(tmp_path, text, first, second, status=1)


def test_labels_may_flip_only_where_a_lower_precision_flips_them(tmp_path):
    text = "g (float[4000,8] x) => (int64[4000,1] y) { h = MatMul(x, w) a = MatMul(h, v) y = %s<axis = 1>(a) }"
    source = model(tmp_path, text % "ArgMax", w=(8, 8), v=(8, 200))
    result = checked(source, tmp_path, "--fp16")
    assert result["match"] and "nearly equal" in " ".join(result["notes"])
    other = model(tmp_path, text % "ArgMin", "other.onnx", w=(8, 8), v=(8, 200))
    netgraft("compare", other, tmp_path / "checked.onnx", status=1)


def test_sound_gets_enough_samples(tmp_path):
    text = "g (float[n,1,t] x) => (float[n,2,u] y) { y = Conv<strides = [160]>(x, w) }"
    assert checked(model(tmp_path, text, w=(2, 1, 800)), tmp_path)["match"]


def test_a_sigmoid_near_zero_is_held_to_the_runtimes_accuracy(tmp_path):
    text = "g (float[9] x) => (float[9] y) <float k = {%s}, float one = {1}> { a = Sub(x, k) %s }"
    spelled_out = "n = Neg(a) e = Exp(n) d = Add(one, e) y = Div(one, d)"
    files = [
        model(tmp_path, text % (k, y), f"{i}.onnx")
        for i, (k, y) in enumerate([(21, "y = Sigmoid(a)"), (21, spelled_out), (9, spelled_out)])
    ]
    assert "near 0" in " ".join(netgraft_json("compare", files[0], files[1])["notes"])
    netgraft("compare", files[0], files[2], status=1)
