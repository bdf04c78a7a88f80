"""An engine has the outputs of its graph, or is not written."""

import json

from harness.engines import tensorrt_python
from harness.onnx_text import parse, saved
from harness.program import netgraft

DOUBLE = "g (float[3] x) => (double[3] y) { t = Sin(x) y = Cast<to = 11>(t) }"


def built(text, folder, *flags):
    source, engine = saved(parse(text, 22), folder), folder / "model.engine"
    done = netgraft("convert", source, "-o", engine, "--python", tensorrt_python(), "--json", *flags, status=None)
    assert engine.exists() == (done.returncode == 0)
    return json.loads(done.stdout)


def test_another_type_is_refused(tmp_path):
    assert "as float32, not float64" in built(DOUBLE, tmp_path)["error"]


def test_a_type_that_is_asked_for_is_built(tmp_path):
    assert built(DOUBLE, tmp_path, "--tensor-dtypes", "y:float32")["outputs"][0]["dtype"] == "float32"
