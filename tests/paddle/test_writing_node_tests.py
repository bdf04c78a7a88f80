"""ONNX's node tests, written for Paddle. Each matches in every way of running it, or is refused by name.

refused_node_tests.txt lists the refusals.
"""

import functools
import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness.backend_cases import (
    DATA,
    assert_close,
    in_batches,
    load_case,
    operators_in,
    side_by_side,
    with_constants,
    with_free_sizes,
)
from harness.listed import assert_as_listed
from harness.paddle_runs import assert_every_way_gives, to_paddle
from harness.program import netgraft

LISTED = set(netgraft("ops", "--to", "paddle").stdout.split())
# ONNX has no test of these, or only with one random draw. test_writing.py has them.
ELSEWHERE = {"Bernoulli", "GlobalLpPool", "MaxRoiPool", "ai.onnx.ml.LinearRegressor"} | {
    f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")
}
# The first two store rounding noise where the result is 0, so test_writing.py has their kind. The third is fed a size
# of 0, for which Paddle stops with an error.
LEFT_OUT = ("test_dft_inverse", "test_dft_inverse_opset19", "test_constantofshape_int_shape_zero")
SPELLED_OUT = {"GridSample", "Resize"}
PARTS = 4
REFUSALS = Path(__file__).with_name("refused_node_tests.txt")


@functools.cache
def node_tests():
    # An expanded test repeats another with simpler operators.
    folders = [folder for folder in sorted((DATA / "node").iterdir()) if "_expanded" not in folder.name]
    cases = [load_case(folder) for folder in folders if folder.name not in LEFT_OUT]
    return [case for case in cases if operators_in(case) <= LISTED - ELSEWHERE]


def write_batch(cases, folder):
    """Returns the cases that are refused by name."""
    onnx.save(side_by_side(cases), folder / "source.onnx")
    done = to_paddle(folder / "source.onnx", folder, status=None)
    if done.returncode == 1:
        named = set(re.findall(r"(?:node|input|output) '(\w+)/", done.stderr))
        rest = [case for case in cases if case.name not in named]
        assert len(rest) < len(cases), done.stderr
        return [case for case in cases if case.name in named] + (write_batch(rest, folder) if rest else [])
    assert done.returncode == 0, done.stderr
    return run_batch(cases, folder)


def run_batch(cases, folder):
    inputs = {name: value for case in cases for name, value in case.inputs.items()}
    assert_every_way_gives(folder, inputs, [value for case in cases for value in case.expected], assert_close)
    return []


def part_of_the_tests(part):
    # A test belongs to its rarest operator.
    counts = Counter(op for case in node_tests() for op in operators_in(case))
    operators = sorted(LISTED - ELSEWHERE)[part::PARTS]
    return operators, [case for case in node_tests() if min(sorted(operators_in(case)), key=counts.get) in operators]


def refused_among(cases, folder):
    # The time of Paddle's passes grows faster than the graph, and some operators take hundreds of nodes.
    write = functools.partial(write_batch, folder=folder)
    large = [case for case in cases if operators_in(case) & SPELLED_OUT]
    small = [case for case in cases if not operators_in(case) & SPELLED_OUT]
    return {case.name for case in in_batches(large, write, size=1) + in_batches(small, write, size=12)}


def refusals_as_given(cases, folder):
    """Lines of the list. What is refused with all its inputs fed is tried again with all but the first stored."""
    fed = refused_among(cases, folder)
    # Models store their axes and sizes, which the tests feed. Without free sizes, Shape and Size give constants.
    again = [with_constants(case, first=1) for case in cases if case.name in fed]
    again = [with_free_sizes(case) if operators_in(case) <= {"Shape", "Size"} else case for case in again]
    return {f"{name} fed" for name in fed} | {f"{name} stored" for name in refused_among(again, folder)}


def refusals_with_free_sizes(cases, folder):
    # Paddle Inference may stop with an error on an input that has no elements.
    cases = [case for case in cases if all(np.size(y) > 0 for y in case.expected)]
    dynamic = [with_free_sizes(with_constants(case, first=1)) for case in cases]
    return refused_among(dynamic, folder)


@pytest.mark.parametrize("part", range(PARTS))
def test_node_tests_match_or_are_refused_by_name(part, tmp_path, record_property):
    operators, cases = part_of_the_tests(part)
    refusals = refusals_as_given(cases, tmp_path)
    matching = [case for case in cases if f"{case.name} stored" not in refusals]
    record_property("counts", f"{len(cases)} {len(cases) - len(matching)}")
    assert not set(operators) - set().union(*map(operators_in, matching))
    assert_as_listed(REFUSALS, f"part {part}", refusals)


@pytest.mark.long
@pytest.mark.parametrize("part", range(PARTS))
def test_node_tests_with_stored_weights_and_free_sizes(part, tmp_path, record_property):
    _, cases = part_of_the_tests(part)
    refusals = refusals_with_free_sizes(cases, tmp_path)
    record_property("counts", f"{len(cases)} {len(refusals)}")
    assert_as_listed(REFUSALS, f"part {part}, dynamic", refusals)


def test_at_least_150_operators_are_listed():
    assert len(LISTED) >= 150
