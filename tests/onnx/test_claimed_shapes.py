"""Shapes that a file states and no runtime enforces."""

import numpy as np
import onnx
import pytest

from harness.onnx_text import saved
from harness.program import assert_same, convert, netgraft, operators_of, run, shape_of
from harness.short_text import model_of

FOREIGN = """<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>
    g (float[{0},3] x) => (int64[2] y, float[?,3] z) <float[1,3] r> {{
        r = com.microsoft.Trilu(x)  y = Shape(r)  z = Neg(r) }}"""


@pytest.mark.parametrize("batch", ["n", 6])
@pytest.mark.parametrize("command", [["convert"], ["surgeon", "sanitize", "--fold-constants"]])
def test_a_stale_shape_is_not_folded(batch, command, tmp_path):
    netgraft(*command, saved(FOREIGN.format(batch), tmp_path), "-o", tmp_path / "out.onnx")
    assert "Shape" in operators_of(onnx.load(tmp_path / "out.onnx"))


def test_a_stated_shape_is_written_back(tmp_path):
    result = convert(saved(FOREIGN.format(1), tmp_path), tmp_path / "out.onnx")
    assert [shape_of(info) for info in result.graph.value_info if info.name == "r"] == [[1, 3]]


@pytest.mark.parametrize(
    "body",
    [
        "y = Shape(x)  y2 = Shape(z)",
        "a = Shape(x)  b = Shape(z)  y = Equal(a, b)",
        "j = Concat<axis = 1>(x, z)  y = Shape(j)  y2 = Shape(z)",
        "t = Transpose(x)  p = MatMul(t, z)  y = Shape(p)",
    ],
)
def test_one_label_on_two_inputs_may_be_two_lengths(body, tmp_path):
    model = model_of("float[n,length] x, float[n,length] z", body)
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx")
    feeds = [np.ones((3, 2), np.float32), np.ones((3, 5), np.float32)]
    assert_same(run(result, feeds), run(model, feeds))
    assert [shape_of(info) for info in result.graph.input] == [["n", "length"]] * 2


def test_one_label_is_one_dimension_where_a_node_joins_the_inputs(tmp_path):
    body = "a = Concat<axis = 1>(x, z)  s = Shape<end = 1>(z)  w = Shape<start = 1>(a)"
    model = model_of("float[n,2] x, float[n,2] z", body + "  t = Concat<axis = 0>(s, w)  y = Reshape(a, t)")
    assert operators_of(convert(saved(model, tmp_path), tmp_path / "out.onnx")) == ["Concat"]


@pytest.mark.parametrize("lengths", [(1, 4), (4, 1), (4, 4)])
def test_broadcasting_ties_no_labels(lengths, tmp_path):
    model = model_of("float[n] x, float[n] z", "a = Add(x, z)  y = Shape(a)  y2 = Shape(x)  y3 = Shape(z)")
    feeds = [np.ones(length, np.float32) for length in lengths]
    assert_same(run(convert(saved(model, tmp_path), tmp_path / "out.onnx"), feeds), run(model, feeds))


def test_an_expansion_ties_no_labels(tmp_path):
    model = model_of("float[n] x, float[n] z", "s = Shape(z)  y = Expand(x, s)")
    feeds = [np.ones(1, np.float32), np.ones(4, np.float32)]
    assert_same(run(convert(saved(model, tmp_path), tmp_path / "out.onnx"), feeds), run(model, feeds))
