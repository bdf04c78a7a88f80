"""The kernels that choose their instructions at run time give the same bytes on every processor."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness.onnx_text import saved, with_weights
from harness.program import netgraft

GRAPH = """g (float[1,{columns}] x) => (float[1,{rows}] y) {{
    scaled = Mul(w, factors) t = Transpose(scaled) y = MatMul(x, t) }}"""


def awkward_weights(rows, columns):
    """Ties between two halves, subnormal halves, both zeros, infinities and a NaN with a payload."""
    rng = np.random.default_rng(rows)
    weights = rng.standard_normal(rows * columns).astype(np.float32)
    weights[::3] = ((weights[::3].view(np.uint32) & ~np.uint32(0x1FFF)) | np.uint32(0x1000)).view(np.float32)
    weights[::17] *= np.float32(2.0**-17)
    weights[5:10] = np.uint32([0, 0x80000000, 0x7F800000, 0xFF800000, 0xFFD12345]).view(np.float32)
    return weights.reshape(rows, columns)


@pytest.mark.parametrize("flags", ["", "--fp16", "--bf16"])
@pytest.mark.parametrize(("rows", "columns"), [(16, 4), (37, 131), (640, 515)])
def test_with_and_without_avx2(rows, columns, flags, tmp_path, monkeypatch):
    weights, factors = awkward_weights(rows, columns), np.float32(2.0) ** (np.arange(columns, dtype=np.float32) % 3)
    source = saved(with_weights(GRAPH.format(rows=rows, columns=columns), w=weights, factors=factors), tmp_path)
    netgraft("convert", source, "-o", tmp_path / "wide.onnx", *flags.split())
    monkeypatch.setenv("NETGRAFT_NO_AVX2", "1")
    netgraft("convert", source, "-o", tmp_path / "plain.onnx", *flags.split())
    assert (tmp_path / "wide.onnx").read_bytes() == (tmp_path / "plain.onnx").read_bytes()
    (written,) = onnx.load(tmp_path / "wide.onnx").graph.initializer
    if flags != "--bf16":
        expected = (weights * factors).T.astype(np.float16 if flags else np.float32)
        np.testing.assert_array_equal(numpy_helper.to_array(written), expected, strict=True)
