"""Simplifying keeps a random graph's values, at two sizes, and settles."""

import pytest

from harness.onnx_text import saved
from harness.program import assert_same, convert, run
from harness.random_graphs import random_model
from harness.roundings import assert_within_roundings, reference_session, require_reference
from harness.seeds import seeds
from harness.wild_graphs import wild_model

SEEDS = seeds(200)


def simplified(model, folder):
    result = convert(saved(model, folder), folder / "once.onnx")
    assert convert(folder / "once.onnx", folder / "twice.onnx") == result
    return result


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinary_numbers_are_kept(seed, tmp_path):
    model, feeds = random_model(seed)
    require_reference(model, feeds)
    result = simplified(model, tmp_path)
    assert_within_roundings(result, model, feeds)
    for feed in feeds:
        assert_same(run(result, feed), run(reference_session(model), feed))


@pytest.mark.parametrize("seed", SEEDS)
def test_extreme_and_exact_numbers_are_kept(seed, tmp_path):
    model, feeds = wild_model(seed)
    require_reference(model, feeds)
    assert_within_roundings(simplified(model, tmp_path), model, feeds)
