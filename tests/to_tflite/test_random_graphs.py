"""Random graphs, written as TFLite. Each matches ONNX Runtime, or is refused for a reason that the manual gives."""

import re

import pytest

from harness.litert_runs import KERNELS, run_tflite
from harness.onnx_text import saved
from harness.program import assert_same, netgraft, run
from harness.random_graphs import random_model
from harness.roundings import reference_session, require_reference
from harness.seeds import seeds

LIMITS = re.compile("no elements|float64")


@pytest.mark.parametrize("seed", seeds(60))
def test_random_graphs(seed, tmp_path):
    model, feeds = random_model(seed)
    require_reference(model, feeds)
    done = netgraft("convert", saved(model, tmp_path), "-o", tmp_path / "model.tflite", status=None)
    if done.returncode:
        assert all(map(LIMITS.search, done.stderr.split("these parts of the model:\n")[-1].splitlines())), done.stderr
        return
    for kernels in KERNELS:
        for feed, results in zip(feeds, run_tflite(tmp_path / "model.tflite", *feeds, kernels=kernels), strict=True):
            assert_same(results, run(reference_session(model), feed))
