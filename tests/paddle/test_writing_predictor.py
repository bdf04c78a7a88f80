"""One small model for each fault of Paddle Inference that the writer works around, and the fusions that it keeps."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness.paddle_cases import IS_PIR
from harness.paddle_runs import assert_every_way_gives, to_paddle
from harness.paddle_trials import check_trials, predictions, trial_of
from harness.program import run

RNG = np.random.default_rng(0)


def r(*shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32)


WEIGHTS = {
    **{name: r(4, 4, 1, 1) for name in ("w", "w2")},
    "wide": r(4, 4, 3, 3),
    "m": r(4, 4),
    "b": r(4),
    "rows": r(2, 1),
    "image": r(1, 4, 4, 4),
    "slope": r(1),
    "zero": [0],
    "one": [1],
    "end": [2**63 - 1],
    "before": [-100],
    "kept": [0, 0, 2, 2],
    "merged": [2, 4, 2],
    "third": np.float32(1 / 3),
    "turns": 3,
    "heads": [2, 2, 4],
    "twice": np.float32([1, 1, 2, 2]),
    "cube": r(3, 1, 3, 3, 3),
    "three": r(3),
    "variance": r(4) + 2,
}
IMAGE = "float[n,4,4,4] x"
FOUND = f"{IMAGE}, bool[n] mask"
# The inputs, and the nodes. A size n is 2 and then 3, k is 2 and then 1, and a mask is first true and then false.
FAULTS = {
    "layout before a product": (IMAGE, "c = Conv(x, w) y = MatMul(c, m)"),
    "layout of a product's residual": (IMAGE, "c = Conv(x, w) p = MatMul(x, m) y = Add(p, c)"),
    "broadcast after a product": ("float[n,1,4] x", "p = MatMul(x, m) y = Add(p, rows)"),
    "bias at rank 5": ("float[n,1,2,2,4] x", "p = MatMul(x, m) y = Add(p, b)"),
    "dense layer with fed weights": ("float[n,4] x, float[4,4] v", "p = MatMul(x, v) y = Add(p, b)"),
    "product of vectors": ("float[n] x, float[n] v", "y = MatMul(x, v)"),
    "batch that broadcasts": ("float[2,3,4] x, float[k,4,2] v", "y = MatMul(x, v)"),
    "rows of one element": ("float[4,k] x, float[3,k] v", "t = Transpose(v) y = MatMul(x, t)"),
    "heads merged otherwise": (
        "float[2,2,2,4] x, float[2,2,4,2] v",
        "p = MatMul(x, v) t = Transpose<perm = [0, 2, 1, 3]>(p) y = Reshape(t, merged)",
    ),
    "residual after merged heads": (
        "float[2,2,2,4] x, float[2,2,4,2] v, float[2,2,4] u",
        "p = MatMul(x, v) t = Transpose<perm = [0, 2, 1, 3]>(p) h = Reshape(t, heads) y = Add(h, u)",
    ),
    "heads merged after a broadcast": (
        "float[2,2,2,4] x, float[4,2] v",
        "p = MatMul(x, v) t = Transpose<perm = [0, 2, 1, 3]>(p) y = Reshape(t, heads)",
    ),
    "layout before a new axis": (IMAGE, "c = Conv(x, w) p = Mul(c, c) u = Unsqueeze(p, zero) y = MatMul(u, m)"),
    "sum of no terms": (
        "float[2,n] x, float[n,3] v, bool[n] mask",
        "a = Compress<axis = 1>(x, mask) c = Compress<axis = 0>(v, mask) y = MatMul(a, c)",
    ),
    "one pixel resized": (IMAGE, "g = GlobalAveragePool(x) y = Resize(g, , twice)"),
    "layout where both broadcast": (
        "float[2,1,4] x, float[k,n,1] v",
        "s = Tanh(x) t = Tanh(v) a = Add(s, t) y = MatMul(a, m)",
    ),
    "bias of a volume with depth alone": ("float[1,1,8,1,1] x", "y = Conv<pads = [1, 1, 1, 1, 1, 1]>(x, cube, three)"),
    "statistics with another reader": (
        IMAGE,
        "t = Tanh(x) a = Add(t, b) y = BatchNormalization(a, b, b, b, variance)",
    ),
    "split after a transposed convolution": (
        IMAGE,
        "c = ConvTranspose(x, wide, b) p, q = Split<axis = 1, num_outputs = 2>(c) y = Sub(p, q)",
    ),
    "fed filter": (f"{IMAGE}, float[4,4,1,1] v", "y = Conv(x, v)"),
    "one filter twice": (
        IMAGE,
        """c = Conv<pads = [1, 1, 1, 1]>(x, wide)
        d = Conv<pads = [2, 2, 2, 2], dilations = [2, 2]>(x, wide) y = Sub(c, d)""",
    ),
    "image taken for a bias": ("float[1,4,4,4] x", "c = Conv(x, w) y = Add(c, image)"),
    "residual that broadcasts": ("float[2,4,4,4] x, float[k,4,4,4] v", "c = Conv(x, w) d = Conv(v, w2) y = Add(c, d)"),
    "activation after joined convolutions": (
        IMAGE,
        "c = Conv(x, w, b) d = Conv(x, w2, b) j = Concat<axis = 1>(c, d) y = Relu(j)",
    ),
    "two activations": (IMAGE, "c = Conv(x, w, b) a = Relu(c) y = Sigmoid(a)"),
    "smaller dividend": ("float[n,1] x, float[n,4] v", "e = Exp(v) y = Div(x, e)"),
    "overwritten operand": ("float[n,4] x", "t = Tanh(x) d = Div(t, third) e = Erf(d) y = Max(t, e)"),
    "norm without a bias": ("float[n,4] x", "y = LayerNormalization(x, b)"),
    "norm of two axes": ("float[n,4,4] x", "y = LayerNormalization<axis = 1>(x, m, m)"),
    "slope after a squeeze": ("float[1,2,3,4] x", "s = Squeeze(x, zero) y = PRelu(s, slope)"),
    "start before the axis": ("float[2,n,3] x", "y = Slice(x, before, end, one)"),
    "slice of nothing": ("float[2,k,3] x", "s = Slice(x, one, end, one) y = Transpose(s)"),
    "gather of nothing": ("float[2,n,3] x, bool[n] mask", "y = Compress<axis = 1>(x, mask)"),
    "reshape of nothing": ("float[k,n,4] x, bool[n] mask", "f = Compress<axis = 1>(x, mask) y = Reshape(f, kept)"),
    "head on nothing": (
        FOUND,
        """f = Compress<axis = 0>(x, mask) c = Conv(f, w, b) a = Relu(c) g = GlobalAveragePool(a) v = Flatten(g)
        p = Gemm(v, m, b) y = Softmax(p)""",
    ),
    "branch that gives nothing": (
        f"{FOUND}, bool on",
        """f = Compress<axis = 0>(x, mask)
        y = If(on) <then_branch = t () => (u) { u = Tanh(f) }, else_branch = e () => (v) { v = Sin(f) }>""",
    ),
    "state that shrinks to nothing": (
        "float[n,2] x",
        """y = Loop(turns, , x) <body = step (int64 i, bool on, float[?,2] h) => (on2, rest) {
            on2 = Identity(on) rest = Slice(h, one, end) }>""",
    ),
    "layout of a loop's state": (
        IMAGE,
        "y = Loop(turns, , x) <body = step (int64 i, bool on, h) => (on2, c) { on2 = Identity(on) c = Conv(h, w) }>",
    ),
}


def model_of(inputs, body):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> g ({inputs}) => (y) {{ {body} }}')
    words = set(body.replace(",", " ").replace("(", " ").replace(")", " ").split())
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in WEIGHTS.items() if k in words)
    return model


def feeds_for(model):
    """The last run has the sizes of the first, which shows what a kernel has cached."""
    feeds = []
    for sizes, is_true in (({"n": 2, "k": 2}, True), ({"n": 3, "k": 1}, False), ({"n": 2, "k": 2}, True)):
        feeds.append({})
        for info in model.graph.input:
            tensor = info.type.tensor_type
            shape = [dim.dim_value or sizes[dim.dim_param] for dim in tensor.shape.dim]
            feeds[-1][info.name] = np.full(shape, is_true) if tensor.elem_type == onnx.TensorProto.BOOL else r(*shape)
    return feeds


def test_each_fault_is_avoided(tmp_path):
    models = {name.replace(" ", "_"): model_of(*text) for name, text in FAULTS.items()}
    findings = check_trials([trial_of(name, m, feeds_for(m), tmp_path) for name, m in models.items()], tmp_path)
    assert not findings.refusals
    assert not findings.failures, "\n".join(findings.failures)


def operators_written(model, folder):
    onnx.save(model, folder / "source.onnx")
    to_paddle(folder / "source.onnx", folder)
    program = json.loads((folder / "inference_model/model.json").read_text())["program"]
    return {op["#"].removeprefix("1.") for op in program["regions"][0]["blocks"][0]["ops"]}


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[n,4,h,v] x", "c = Conv(x, w, b) a = Relu(c) d = Conv(a, w2, b) s = Add(d, a) y = Relu(s)"),
        ("float[n,t,4] x", "p = MatMul(x, m) s = Add(p, b) g = Gelu(s) y = Add(g, x)"),
        FAULTS["activation after joined convolutions"],
    ],
)
def test_ordinary_layers_get_no_copies(inputs, body, tmp_path):
    assert not {"assign", "cast"} & operators_written(model_of(inputs, body), tmp_path)


def check_every_way(inputs, body, folder, **feed):
    model = model_of(inputs, body)
    operators_written(model, folder)
    assert_every_way_gives(folder, feed, run(model, feed))


def test_large_integers_stay_exact(tmp_path):
    x, v = RNG.integers(-(2**40), 2**40, (1, 4, 2, 3)), RNG.integers(-(2**20), 2**20, (3, 2))
    check_every_way("int64[1,4,2,3] x, int64[3,2] v", "y = MatMul(x, v)", tmp_path, x=x, v=v)
    body = """f = Cast<to = 11>(x) d = DepthToSpace<blocksize = 2>(f) y = Cast<to = 7>(d)"""
    operators_written(model_of("int64[1,4,2,3] x", "y = DepthToSpace<blocksize = 2>(x)"), tmp_path)
    (moved,) = run(model_of("int64[1,4,2,3] x", body), [x])
    assert_every_way_gives(tmp_path, {"x": x * 2**22 + 1}, [moved * 2**22 + 1])


@pytest.mark.parametrize(("op", "axes"), [("Unsqueeze", [-1, 1]), ("Squeeze", [3, -4])])
def test_axes_that_come_at_run_time(op, axes, tmp_path):
    check_every_way(
        "float[1,n,1,1] x, int64[2] axes", f"y = {op}(x, axes)", tmp_path, x=r(1, 3, 1, 1), axes=np.array(axes)
    )


@pytest.mark.skipif(not IS_PIR, reason="Paddle 2 stops on most empty tensors")
def test_gathering_with_no_indices(tmp_path):
    check_every_way(
        "float[2,5,3] x, int64[n] i", "y = Gather<axis = 1>(x, i)", tmp_path, x=r(2, 5, 3), i=np.zeros(0, int)
    )


def test_a_branch_never_gives_the_result_of_an_earlier_run(tmp_path):
    body = "y = If(on) <then_branch = t () => (u) { u = Sin(x) }, else_branch = e () => (v) { v = Cos(x) }>"
    operators_written(model_of("float[n,4] x, bool on", body), tmp_path)
    program = tmp_path / "inference_model" / ("model.json" if IS_PIR else "model.pdmodel")
    full, empty = predictions(program, [{"x": r(n, 4), "on": np.array(True)} for n in (2, 0)])[:2]
    assert full[0].shape == (2, 4)
    assert isinstance(empty, str) or empty[0].shape == (0, 4)
