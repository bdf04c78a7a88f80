"""The summary calls a file valid exactly if ONNX's checker does."""

import numpy as np
import onnx
import pytest

from harness.folders import scaling
from harness.onnx_text import saved, with_weights
from harness.program import netgraft, netgraft_json, refusal

CUSTOM = '<ir_version: 8, opset_import: ["" : 18, "custom" : 1]>'
RESIZE = with_weights(
    "g (float[1,1,2,2] x) => (float[1,1,4,4] y) { y = Resize(x, , scales) }", scales=np.float32([1, 1, 2, 2])
)
SPLIT = with_weights(
    f"g (float[200] x) => (float[1] y0) {{ {','.join(f'y{i}' for i in range(200))} = Split(x, sizes) }}",
    sizes=np.ones(200, np.int64),
)
EXTERNAL = "--no-optimize --save-external-data --external-data-size-threshold 0"


def assert_verdict(source, target, flags, objection):
    summary = netgraft("convert", source, "-o", target, *flags.split()).stdout
    assert ("is valid ONNX" in summary) == (objection is None)
    assert netgraft_json("convert", source, "-o", target, *flags.split())["valid_onnx"] == (objection is None)
    if objection is None:
        onnx.checker.check_model(str(target), full_check=True)
        return
    assert objection in summary
    with pytest.raises((onnx.checker.ValidationError, onnx.shape_inference.InferenceError)):
        onnx.checker.check_model(str(target), full_check=True)


@pytest.mark.parametrize(
    ("model", "flags", "objection"),
    [
        ("g (float[2] x) => (float[2] y) { y = Neg(x) }", "", None),
        ("g (float[] x) => (float[] y) { y = Neg(x) }", "", "rank of 'x', 'y'"),
        ("g (float[2] x) => (float[2] y) { y = MyPlugin(x) }", "", "no operator 'MyPlugin'"),
        (CUSTOM + "g (float[2] x) => (float[2] y) { h = custom.F(x) y = custom.G(h) }", "", None),
        (CUSTOM + "g (float[2] x) => (float[2] y) <float[] h> { h = custom.F(x) y = Neg(h) }", "--outputs h", "rank"),
        (RESIZE, EXTERNAL, None),
        (SPLIT, "--no-optimize", None),
        (SPLIT, EXTERNAL, None),
    ],
    ids=range(8),
)
def test_the_verdict_is_the_checkers(model, flags, objection, tmp_path):
    assert_verdict(saved(model, tmp_path), tmp_path / "out.onnx", flags, objection)


def test_a_model_without_its_weights_is_not_called_valid(tmp_path):
    source = scaling(tmp_path / "m.onnx", weights="m.bin")
    assert_verdict(source, tmp_path / "elsewhere/m.onnx", "--ignore-external-data", "external data that was not read")
    assert_verdict(source, tmp_path / "beside.onnx", "--ignore-external-data", None)
    netgraft("surgeon", "weight-strip", source, "-o", tmp_path / "stripped.onnx")
    assert_verdict(tmp_path / "stripped.onnx", tmp_path / "out.onnx", "", "stripped")


def test_inference_in_a_branch_sees_the_types_around_it(tmp_path):
    """Only the type of `n`, two scopes further out, makes the inner Add wrong."""
    text = """g (float[2] x, int64[2] n, bool c) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] p) { p = Neg(x) }, else_branch = b () => (float[2] q) {
            q = If(c) <then_branch = d () => (float[2] r) { r = Abs(x) },
                       else_branch = e () => (float[2] s) { s = Add(x, n) }> }> }"""
    assert "not be valid ONNX" in refusal(saved(text, tmp_path), tmp_path / "out.onnx", "--no-optimize")


def long_chain(middle, declarations=""):
    """It has enough nodes that only the distinct ones are validated. `middle` makes `m` of `a1500`."""
    first = " ".join(f"a{i + 1} = Add(a{i}, one)" for i in range(1500))
    second = " ".join(f"b{i + 1} = Add(b{i}, one)" for i in range(1500))
    body = f"{first} {middle} b0 = Neg(m) {second}"
    return f"g (float[N,2] a0) => (float[N,2] b1500) <float one = {{1}}{declarations}> {{ {body} }}"


@pytest.mark.parametrize(("middle", "objection"), [("m = Sin(a1500)", None), ("m = MyPlugin(a1500)", "'MyPlugin'")])
def test_a_large_graph_gets_the_same_verdict(middle, objection, tmp_path):
    assert_verdict(saved(long_chain(middle), tmp_path), tmp_path / "out.onnx", "--no-optimize", objection)


@pytest.mark.parametrize("middle", ["m = Add<bogus = 1>(a1500, one)", "m = Add(a1500, whole)"])
def test_one_invalid_node_among_thousands_like_it_is_found(middle, tmp_path):
    source = saved(long_chain(middle, ", int64 whole = {1}"), tmp_path)
    assert "Add" in refusal(source, tmp_path / "out.onnx", "--no-optimize")
