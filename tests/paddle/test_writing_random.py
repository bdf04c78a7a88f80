"""Random graphs through Paddle Inference with its default flags. Each matches ONNX Runtime, or is refused for a reason
that the manual gives.
"""

import re

import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail as RuntimeFailure

from harness.paddle_graphs import fusible_model
from harness.paddle_trials import check_trials, trial_of
from harness.random_graphs import random_model
from harness.seeds import seeds

SEEDS = seeds(40)
PART = 200
LIMITS = re.compile("has no elements|no output depends on an input|the same constant as another|reshape to a size of 0")


@pytest.mark.parametrize("start", SEEDS[::PART])
def test_random_graphs(start, tmp_path, monkeypatch, record_property):
    part = range(start, min(start + PART, SEEDS.stop))
    makers = {seed: random_model if seed % 5 == 4 else fusible_model for seed in part}
    trials = []
    for seed, make in makers.items():
        try:
            trials.append(trial_of(f"{make.__name__}{seed}", *make(seed), tmp_path))
        except RuntimeFailure as error:
            # ONNX Runtime can't broadcast a product's batch to 0, so there is no reference.
            assert "cannot broadcast on dim" in str(error)
    # oneDNN picks its layouts by the processor, so every other part runs as on an older one.
    if start // PART % 2:
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    findings = check_trials(trials, tmp_path)
    record_property("counts", dict(findings.counts))
    assert not findings.failures, "\n".join(findings.failures)
    for name, message in findings.refusals.items():
        obstacles = message.split("these parts of the model:\n")[-1].splitlines()
        assert all(map(LIMITS.search, obstacles)), f"{name}: {message}"
    assert findings.counts["runs"] > len(part)
