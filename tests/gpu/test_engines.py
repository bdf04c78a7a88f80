"""Builds engines and runs them on an NVIDIA GPU, against ONNX Runtime."""

import importlib.util
import sys

import pytest

from harness.engine_cases import CASES, REFUSED
from harness.engines import profile, residual_network
from harness.program import netgraft, netgraft_json

IS_CLASSIC = importlib.util.find_spec("tensorrt") is not None
PYTHON = ["--python", sys.executable]
FLAVOR = ["--trt-flavor", "classic" if IS_CLASSIC else "rtx"]
BATCHES = profile("x", *([n, 16, 8, 8] for n in (1, 2, 8)))


def assert_runs_rightly(source, engine, *flags):
    result = netgraft_json("convert", source, "-o", engine, *PYTHON, *FLAVOR, "--check", *flags)
    assert (result["checked"], result["check"]["match"]) == ("engine", True)


def names_in(cases):
    return [name for name, case in cases.items() if IS_CLASSIC or case.on_rtx]


@pytest.mark.parametrize("flags", [[], ["--fp16"], ["--bf16"], ["--int8", "--calibrate-from=random"]])
@pytest.mark.parametrize("batch", [1, 8])
def test_an_engine_gives_what_onnx_runtime_does(flags, batch, tmp_path):
    shapes = ["--check-shapes", f"x:[{batch},16,8,8]"]
    assert_runs_rightly(residual_network(tmp_path, 64), tmp_path / "model.engine", *BATCHES, *shapes, *flags)


@pytest.mark.parametrize("name", names_in(CASES))
def test_a_rule_gives_a_right_engine(name, tmp_path):
    assert_runs_rightly(CASES[name].save(tmp_path), tmp_path / "model.engine", *CASES[name].flags)


@pytest.mark.parametrize("words", [words for words in names_in(REFUSED) if REFUSED[words].version == "11.1"])
def test_no_engine_is_built_of_what_is_refused(words, tmp_path):
    netgraft("convert", REFUSED[words].save(tmp_path), "-o", tmp_path / "model.engine", *PYTHON, *FLAVOR, status=1)


def test_an_engine_is_compared_and_its_timings_are_kept(tmp_path):
    source, engine, cache = residual_network(tmp_path), tmp_path / "model.engine", tmp_path / "timings"
    for _ in range(2):
        assert_runs_rightly(source, engine, *BATCHES, "--load-timing-cache", cache, "--save-timing-cache", cache)
    assert cache.stat().st_size > 0
    netgraft("compare", source, engine, *PYTHON, "--input-shapes", "x:[3,16,8,8]")
