"""Random graphs. What the pre-flight check passes must be parsed, and must compute what ONNX Runtime does."""

import pytest

from harness.onnx_text import saved
from harness.program import assert_same, netgraft, run
from harness.random_graphs import random_model
from harness.seeds import seeds


@pytest.mark.parametrize("seed", seeds(40))
def test_random_graphs(seed, tmp_path, parsed):
    model, feeds = random_model(seed)
    flags = ["-o", tmp_path / "out.onnx", "--target", "tensorrt", "--trt-version", "1.7"]
    done = netgraft("convert", saved(model, tmp_path), *flags, status=None)
    if done.returncode:
        assert "can't express these parts" in done.stderr or "--tensor-dtypes" in done.stderr, done.stderr
        return
    network = parsed(tmp_path / "out.onnx")
    for feed in feeds:
        assert_same(network.run(feed), run(model, feed))
