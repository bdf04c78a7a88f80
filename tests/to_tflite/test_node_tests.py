"""ONNX's node tests, written as TFLite. Each matches with the reference kernels and in XNNPACK, or is refused by name.

refused_node_tests.txt lists the refusals.
"""

import functools
import re
from pathlib import Path

import onnx
import pytest

from harness import backend_cases
from harness.backend_cases import DATA, in_batches, load_case, operators_in, side_by_side, with_constants
from harness.listed import assert_as_listed
from harness.litert_runs import KERNELS, run_tflite
from harness.program import assert_same, netgraft

LISTED = set(netgraft("ops", "--to", "tflite").stdout.split())
# ONNX has no test of these, or only with one random draw or in float64. test_operators.py has them.
ELSEWHERE = {"Bernoulli", "Einsum", "ReduceLogSumExp", "GlobalLpPool", "ai.onnx.ml.LinearRegressor"} | {
    f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")
}
REFUSALS = Path(__file__).with_name("refused_node_tests.txt")
FORMS = {
    "fed": lambda case: case,
    # Models store their axes and sizes, which the tests feed.
    "stored": lambda case: with_constants(case, first=1),
    "dynamic": lambda case: backend_cases.with_free_sizes(with_constants(case, first=1)),
}


@functools.cache
def node_tests():
    # An expanded test repeats another with simpler operators.
    cases = [load_case(folder) for folder in sorted((DATA / "node").iterdir()) if "_expanded" not in folder.name]
    return [case for case in cases if operators_in(case) <= LISTED - ELSEWHERE]


def write_batch(cases, folder):
    """Returns the names of the cases that are refused."""
    onnx.save(side_by_side(cases), folder / "source.onnx")
    done = netgraft("convert", folder / "source.onnx", "-o", folder / "model.tflite", status=None)
    if done.returncode == 1:
        named = set(re.findall(r"(?:node|input|output) '(\w+)/", done.stderr))
        rest = [case for case in cases if case.name not in named]
        assert len(rest) < len(cases), done.stderr
        return [*named, *(write_batch(rest, folder) if rest else [])]
    assert done.returncode == 0, done.stderr
    feed = {name: value for case in cases for name, value in case.inputs.items()}
    for kernels in KERNELS:
        (results,) = run_tflite(folder / "model.tflite", feed, kernels=kernels)
        for case in cases:
            own, results = results[: len(case.expected)], results[len(case.expected) :]
            # A transform's zeros are sums that cancel, and float32 leaves a rounding of their terms.
            compare = assert_same if operators_in(case) & {"DFT", "STFT"} else backend_cases.assert_close
            compare(own, case.expected)
    return []


@pytest.mark.parametrize("form", FORMS)
def test_node_tests_match_or_are_refused_by_name(form, tmp_path):
    refused = in_batches(map(FORMS[form], node_tests()), functools.partial(write_batch, folder=tmp_path), size=20)
    assert_as_listed(REFUSALS, form, refused)


def test_every_listed_operator_has_a_test_that_matches():
    lines = REFUSALS.read_text().splitlines()
    matching = [case for case in node_tests() if not all(f"{form}: {case.name}" in lines for form in FORMS)]
    assert not LISTED - ELSEWHERE - set().union(*map(operators_in, matching))
    assert len(LISTED) >= 150
