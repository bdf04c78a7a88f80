"""Random graphs. What the pre-flight check passes must be parsed, and must compute what ONNX Runtime does."""

import numpy as np
import pytest

from harness.onnx_text import saved
from harness.program import assert_same, netgraft, run
from harness.random_graphs import random_model
from harness.roundings import reference_session, require_reference
from harness.seeds import seeds


@pytest.mark.parametrize("seed", seeds(40))
def test_random_graphs(seed, tmp_path, parsed):
    model, feeds = random_model(seed)
    require_reference(model, feeds)
    flags = ["-o", tmp_path / "out.onnx", "--target", "tensorrt", "--trt-version", "1.7"]
    for end, pick in {"min": np.minimum, "opt": np.maximum, "max": np.maximum}.items():
        shapes = {name: pick(*(feed[name].shape for feed in feeds)).tolist() for name in feeds[0]}
        flags += [f"--trt-{end}-shapes", *(f"{name}:{shape}".replace(" ", "") for name, shape in shapes.items())]
    done = netgraft("convert", saved(model, tmp_path), *flags, status=None)
    if done.returncode:
        assert "can't express these parts" in done.stderr or "--tensor-dtypes" in done.stderr, done.stderr
        return
    network = parsed(tmp_path / "out.onnx")
    for feed in feeds:
        assert_same(network.run(feed), run(reference_session(model), feed))
