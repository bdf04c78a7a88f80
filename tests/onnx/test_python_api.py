import subprocess
import sys

import numpy as np
import onnx
import pytest

import netgraft
from harness.onnx_text import parse, random_inputs, saved
from harness.program import ROOT, assert_same, operators_of, run, shape_of

MODEL = parse("g (float[N,4] x) => (float[N,4] y) { a = Identity(x) [middle] r = Relu(a) y = Neg(r) }")
CUSTOM = parse("""<ir_version: 8, opset_import: ["" : 18, "mine" : 1]>
    g (float[2] x) => (float[2] y) { y = mine.Affine<scale = 2.0>(x) }""")
X = np.array([1, -2], np.float32)


def test_importing_loads_no_framework():
    script = "import sys, netgraft.compat.paddle2onnx, netgraft.compat.x2paddle; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "python", text=True).split()
    assert "netgraft" in modules
    assert not {"numpy", "onnx", "torch", "tensorflow", "keras", "paddle"} & set(modules)


def test_a_path_bytes_and_a_proto_give_the_same_bytes(tmp_path):
    (result,) = {netgraft.convert(model) for model in (saved(MODEL, tmp_path), MODEL.SerializeToString(), MODEL)}
    assert operators_of(onnx.load_from_string(result)) == ["Relu", "Neg"]


def test_options_are_flags(tmp_path):
    options = {"opset": 13, "input_shapes": {"x": [2, 4]}, "rename": {"y": "z"}, "optimize": False}
    report = netgraft.convert(MODEL, tmp_path / "-out.onnx", **options)
    assert (report["opset"], report["nodes"]) == (13, 3)
    assert [(y.name, shape_of(y)) for y in onnx.load(tmp_path / "-out.onnx").graph.output] == [("z", [2, 4])]


def test_none_leaves_an_option_out():
    assert netgraft.convert(MODEL, optimize=None, opset=None) == netgraft.convert(MODEL)
    assert netgraft.convert(MODEL, optimize=None) != netgraft.convert(MODEL, optimize=False)


def test_failures_are_exceptions(tmp_path):
    with pytest.raises(netgraft.UsageError, match="--no-such-option"):
        netgraft.convert(MODEL, no_such_option=1)
    with pytest.raises(netgraft.Error, match=r"missing\.onnx"):
        netgraft.convert(tmp_path / "missing.onnx")
    with pytest.raises(netgraft.UsageError, match="is not a path"):
        netgraft.convert(3)


def test_inspect_compare_and_ops():
    assert netgraft.inspect(MODEL)["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["N", 4]}]
    assert netgraft.compare(MODEL, netgraft.convert(MODEL))
    assert not netgraft.compare(MODEL, parse("g (float[N,4] x) => (float[N,4] y) { y = Relu(x) }"))
    assert "Conv2D" in netgraft.ops("tensorflow") and "Conv" in netgraft.ops(to="paddle")


def test_surgeon():
    surgeon = netgraft.surgeon
    edits = [
        (surgeon.extract(MODEL, outputs=["r:auto"]), ["Identity", "Relu"]),
        (
            surgeon.insert(MODEL, op="Elu", inputs=["a"], outputs=["r"], attrs={"alpha": 0.5}),
            ["Identity", "Elu", "Neg"],
        ),
        (surgeon.sanitize(MODEL, outputs=["a"], cleanup=True), ["Identity"]),
    ]
    for content, expected in edits:
        assert operators_of(onnx.load_from_string(content)) == expected
    joined = onnx.load_from_string(
        surgeon.merge(MODEL, parse("h (float[N,4] p) => (float[N,4] q) { q = Abs(p) }"), connect={"y": "p"})
    )
    inputs = random_inputs(MODEL)
    assert_same(run(joined, inputs), [np.maximum(inputs["x"], 0)])


@pytest.fixture
def mapped():
    yield lambda mapper: netgraft.register_op_mapper("Affine", mapper)
    netgraft.unregister_op_mapper("Affine")


@pytest.mark.parametrize("as_proto", [False, True])
def test_a_mapper_returns_text_or_a_function(as_proto, mapped):
    @mapped
    def affine(node):
        text = f"(x) => (y) {{ s = Constant<value_float = {node.attributes['scale']}>() y = Mul(x, s) }}"
        return onnx.parser.parse_function(f'<opset_import: ["" : 18], domain: "mine"> f {text}') if as_proto else text

    assert_same(run(onnx.load_from_string(netgraft.convert(CUSTOM)), [X]), [X * 2])


def test_a_mappers_own_exception_comes_through(mapped):
    mapped(lambda node: node.attributes["shift"])
    with pytest.raises(KeyError, match="shift"):
        netgraft.convert(CUSTOM)


def test_a_wrong_definition_names_the_operator(mapped):
    mapped(lambda node: "(x) => (y) { y = Mul(x) }")
    with pytest.raises(netgraft.Error, match="Affine"):
        netgraft.convert(CUSTOM)
