"""Simplifying keeps a random graph's values, at two sizes, and settles. For a longer search: SEEDS=1000:9000."""

import os

import pytest

from harness.onnx_text import saved
from harness.program import assert_same, convert, run, session_for
from harness.random_graphs import random_model


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("SEEDS", "0:200").split(":"))))
def test_simplifying_keeps_values_and_settles(seed, tmp_path):
    model, feeds = random_model(seed)
    result = convert(saved(model, tmp_path), tmp_path / "once.onnx")
    before, after = session_for(model), session_for(result)
    for feed in feeds:
        assert_same(run(after, feed), run(before, feed))
    assert convert(tmp_path / "once.onnx", tmp_path / "twice.onnx") == result
