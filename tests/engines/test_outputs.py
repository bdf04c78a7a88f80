"""An engine has the outputs of its graph, or is not written."""

import json

import pytest

from harness.engines import profile, tensorrt_python
from harness.onnx_text import parse, saved
from harness.program import netgraft

POOL = """g (float[1,1,%s] x) => (float[1,1,a,b] y) {
    y = MaxPool<kernel_shape = [2,2], strides = [2,2], pads = [1,1,1,1], ceil_mode = 1>(x) }"""
LOOP = """g (float[3] x) => (float[k,3] y) <int64 most = {40}, bool go = {1}, float goal = {9}> {
    last, y = Loop(most, go, x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w, float[3] row) {
        w = Add(v, v) sum = ReduceSum<keepdims = 0>(w) d = Less(sum, goal) row = Neg(w) }> }"""
DOUBLE = "g (float[3] x) => (double[3] y) { t = Sin(x) y = Cast<to = 11>(t) }"


def built(text, folder, *flags):
    source, engine = saved(parse(text, 22), folder), folder / "model.engine"
    done = netgraft("convert", source, "-o", engine, "--python", tensorrt_python(), "--json", *flags, status=None)
    assert engine.exists() == (done.returncode == 0)
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (POOL % "5,5", [], "as float32[1,1,4,4], where the graph gives float32[1,1,3,3]"),
        (POOL % "h,w", profile("x", [1, 1, 4, 4], [1, 1, 6, 6], [1, 1, 8, 8]), "[1, 1, 5, 5]"),
        (LOOP, [], "as float32[40,3]"),
        (DOUBLE, [], "as float32, not float64"),
    ],
)
def test_another_shape_or_type_is_refused(text, flags, message, tmp_path):
    assert message in built(text, tmp_path, *flags)["error"]


def test_a_type_that_is_asked_for_is_built(tmp_path):
    assert built(DOUBLE, tmp_path, "--tensor-dtypes", "y:float32")["outputs"][0]["dtype"] == "float32"
