import numpy as np
import onnx
import pytest

from harness.onnx_text import saved, with_weights
from harness.program import netgraft, netgraft_json
from harness.surgeon import polygraphy

MODEL = """
<ir_version: 8, opset_import: ["" : 18, "com.example" : 2]>
demo (float[N,3,?,8] x, bool flag, float[1] spare = {1}) => (float[N,K] y, int64 count) <float[rows,4,?,6] c> {
    [conv] c = Conv <strides = [1,1], auto_pad = "VALID"> (x, kernel)
    k = Constant <value = int64[2] {1,2}> ()
    count = Size(k)
    clipped = Clip(c, , top)
    [branch] chosen = If(flag) <then_branch = t () => (float[] r) { r = LeakyRelu <alpha = 0.1> (clipped) },
                                else_branch = e () => (float[] s) { s = Abs(c) }>
    [custom] y = com.example.Thing <gains = [1.0, 2.5], modes = ["a", "b"]> (chosen)
}"""


@pytest.fixture
def model(tmp_path):
    model = with_weights(MODEL, kernel=(4, 3, 3, 3), top=np.float32(6))
    model.graph.doc_string = "What it does."
    for branch in model.graph.node[4].attribute:
        branch.g.output[0].CopyFrom(onnx.helper.make_tensor_value_info(branch.g.output[0].name, 1, ["N", 4, None, 6]))
    return saved(model, tmp_path)


@pytest.mark.parametrize("flags", [[], ["--show", "layers"], ["--show", "layers", "attrs"], ["--show", "attrs"]])
def test_the_layout_is_polygraphys(model, flags):
    theirs = polygraphy("inspect", "model", model, *flags).split("==== ONNX Model ====\n")[1]
    expected = [line[4:].rstrip() for line in theirs.rstrip().splitlines()]
    lines = [line.rstrip() for line in netgraft("inspect", model, *flags).stdout.splitlines()]
    assert lines[: len(expected) + 2] == ["==== ONNX Model ====", *expected, ""]


@pytest.mark.parametrize(
    "array",
    [
        np.int64([[1, -20], [3, 4]]),
        np.arange(2400).reshape(2, 30, 40),
        np.array([True, False]),
        np.int8(7),
        np.int32([]),
    ],
)
def test_weights_print_as_in_numpy(tmp_path, array):
    model = with_weights("g (float x) => (float y) { y = Neg(x) }", w=array)
    text = netgraft("inspect", saved(model, tmp_path), "--show", "weights").stdout
    values = str(array).replace("\n", "\n    ")
    assert f"Initializer | w [dtype={array.dtype}, shape={list(array.shape)}] | Values:\n    {values}\n" in text


def test_json(model):
    report = netgraft_json("inspect", model, "--show", "layers", "attrs", "weights")
    assert (report["source_format"], report["opset"], report["opsets"]) == ("onnx", 18, {"": 18, "com.example": 2})
    assert report["inputs"][0] == {"name": "x", "dtype": "float32", "shape": ["N", 3, None, 8]}
    assert (report["nodes"], report["operators"]["com.example.Thing"], report["operators"]["Abs"]) == (8, 1, 1)
    assert (report["parameters"], report["weight_bytes"]) == (108 + 1 + 1 + 2, 4 * 110 + 16)
    assert report["initializers"][2] == {"name": "top", "dtype": "float32", "shape": [], "values": [6]}
    assert report["layers"][0]["attributes"] == {"strides": [1, 1], "auto_pad": "VALID"}
    assert report["layers"][3]["inputs"][1] is None
    assert report["layers"][4]["attributes"]["else_branch"]["layers"][0]["op"] == "Abs"
    assert report["multiply_adds"]["uncounted"] == ["node 'custom' (com.example.Thing)"]


def test_other_input_shapes_change_the_count(model):
    text = netgraft("inspect", model, "--input-shapes", "x:[2,3,10,8]").stdout
    assert f"Multiply-adds: at least {2 * 4 * 8 * 6 * 27}, without node 'custom'" in text


LOOP = "y = Loop(three, , x) <body = b (int64 i, bool go, float[2,2] a) => (bool on, float[2,2] p) {{ {} }}>"


@pytest.mark.parametrize(
    ("inputs", "body", "expected"),
    [
        ("float[1,4,9,9] x, float[6,2,3,3] w", "y = Conv <group = 2, strides = [2,2]> (x, w)", 6 * 16 * 18),
        ("float[1,4,5,5] x, float[4,3,2,2] w", "y = ConvTranspose <strides = [2,2]> (x, w)", 100 * 12),
        ("float[5,2] x, float[7,5] w", "y = Gemm <transA = 1, transB = 1> (x, w)", 70),
        ("float[3,1,2,5] x, float[4,5,7] w", "y = MatMul(x, w)", 12 * 70),
        ("float[5] x", "y = MatMul(x, x)", 5),
        ("float[3,2,5] x, float[1,5,7] w", 'y = Einsum <equation = "...ij, ...jk -> ...ik"> (x, w)', 3 * 70),
        ("float[6,2,5] x, float[1,12,5] w, float[1,12,3] r", "y = LSTM <hidden_size = 3> (x, w, r)", 12 * 96),
        ("float[1,2,3,8] q, float[1,2,5,8] k, float[1,2,5,4] v", "y = Attention(q, k, v)", 2 * 3 * 5 * 12),
        (
            "float[2,2] x",
            "three = Constant <value_int = 3> ()  " + LOOP.format("on = Identity(go)  p = MatMul(a, x)"),
            24,
        ),
        ("float[N,5] x, float[5,7] w", "y = MatMul(x, w)", 35),
        ("float[N,T,5] x, float[5,7] w", "y = MatMul(x, w)", "35*T"),
        ("float[2,2] x", "a = local.Square(x)  y = local.Square(a)", 16),
    ],
)
def test_multiply_adds(tmp_path, inputs, body, expected):
    model = f"""<ir_version: 10, opset_import: ["" : 23, "local" : 1]> g ({inputs}) => (float[] y) {{ {body} }}
        <domain: "local", opset_import: ["" : 23]> Square (a) => (b) {{ b = MatMul(a, a) }}"""
    work = netgraft_json("inspect", saved(model, tmp_path))["multiply_adds"]
    assert (work["count"] or work["formula"], work["per_sample"], work["uncounted"]) == (expected, "[N," in inputs, [])


def test_unbounded_sizes_are_those_that_polygraphy_lists(tmp_path):
    model = """g (int64[2] counts, float[N,1] x)
        => (int64[A] steps, float[B,C] tiled, float[D,E] capped, float[N,1] same)
        <int64 zero = {0}, int64 one = {1}, int64[2] most = {4,4}> {
        limit = ReduceMax <keepdims = 0> (counts)  steps = Range(zero, limit, one)
        repeats = Abs(counts)  tiled = Tile(x, repeats)
        bounded = Min(counts, most)  capped = Tile(x, bounded)
        shape = Shape(x)  same = Expand(x, shape) }"""
    path = saved(model, tmp_path)
    ours = netgraft_json("inspect", path, "--list-unbounded-dds")["unbounded_dds"]
    theirs = polygraphy("inspect", "model", path, "--list-unbounded-dds").split("unbounded DDS:")[1]
    assert ours == [name for name in ("limit", "repeats", "bounded", "shape") if f"({name})" in theirs]
    assert ours == ["limit", "repeats"]


def test_a_model_that_contradicts_itself_is_still_shown(tmp_path):
    model = saved("g (float[2] x, float[3] z) => (float[2] y) { [clash] y = Add(x, z) }", tmp_path)
    report = netgraft_json("inspect", model)
    assert (report["operators"], report["multiply_adds"]) == ({"Add": 1}, None)
    assert "'clash'" in report["problem"]


def test_names_cannot_drive_the_terminal(tmp_path):
    model = with_weights("g (float x) => (float y) { y = Neg(x) }")
    model.graph.name = model.graph.node[0].op_type = "\x1b[2J"
    done = netgraft("inspect", saved(model, tmp_path), "--show", "layers")
    assert "\x1b" not in done.stdout + done.stderr
