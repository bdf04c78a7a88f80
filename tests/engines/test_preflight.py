"""The verdicts of `inspect --target tensorrt`, and the rewrites of what the parser refuses."""

import pytest

from harness.engines import build
from harness.onnx_text import saved
from harness.program import netgraft, netgraft_json


def refusals(file):
    return netgraft_json("inspect", file, "--target", "tensorrt", "--trt-flavor", "rtx")["tensorrt"]


REWRITTEN = {
    "bits": "(int32[4] x) => (int32[4] y) { y = BitwiseNot(x) }",
    "crop": "(float[9,9] x) => (float[4,12] y) <int64[2] s = {4,12}> { y = CenterCropPad(x, s) }",
    "grid": "(float[1,2,3] x) => (float[1,3,4,2] y) <int64[4] s = {1,1,3,4}> { y = AffineGrid(x, s) }",
    "statistics": "(float[2,3] x) => (float[2,3] y) <float[3] s = {1,2,3}> { y, mean = LayerNormalization(x, s) }",
    "mask": "(float[3] x) => (float[2] y) <bool[3] m = {1,0,1}> { y = Compress(x, m) }",
    "offset": """(float[99] x) => (float[99] y) <float s = {0.003}, uint8 z = {7}> {
        q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }""",
    "antialias": """(float[1,1,8,8] x) => (float[1,1,4,4] y) <float[4] s = {1,1,0.5,0.5}> {
        y = Resize<mode = "linear", coordinate_transformation_mode = "half_pixel_symmetric">(x, , s) }""",
}


@pytest.mark.parametrize("name", REWRITTEN)
def test_what_can_be_rewritten_builds_and_keeps_its_values(name, tmp_path, parsed):
    source = saved(f'<ir_version: 9, opset_import: ["" : 20]> g {REWRITTEN[name]}', tmp_path)
    assert not parsed(source).is_parsed
    assert {refusal["rewritten"] for refusal in refusals(source)} == {True}
    assert build(source, tmp_path / "model.engine", "--check", "--atol", 1e-6)["check"]["match"]


def test_the_listing_gives_node_and_reason(tmp_path):
    source = saved("g (float[4] x) => (int64[1,m] y) { [where] y = NonZero(x) }", tmp_path)
    assert "0 Refusal(s)" in netgraft("inspect", source, "--target", "tensorrt").stdout
    text = netgraft("inspect", source, "--target", "tensorrt", "--trt-flavor", "rtx").stdout
    assert "node 'where' (NonZero): it runs in a plugin" in text
