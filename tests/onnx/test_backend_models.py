"""The test models that come with the onnx package, converted and compared with their stored outputs.

NODE_TEST_OPSETS="9 11 18 25" moves them to other opsets than the usual two.
"""

import functools
import os
import re
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from harness.backend_cases import DATA, assert_close, in_batches, load_case, side_by_side, with_constants
from harness.listed import assert_as_listed
from harness.program import netgraft, session_for

TARGETS = [int(opset) for opset in os.environ.get("NODE_TEST_OPSETS", "13 21").split()]
LISTED_OPSETS = [13, 21]
REFUSED = Path(__file__).with_name("refused_node_tests.txt")
# The reference implementation has only the newest form of these operators, so ONNX Runtime judges their older ones.
OLD_FORM_IN_RUNTIME = {"test_roialign_aligned_false", "test_roialign_mode_max", "test_simple_rnn_batchwise"}


def assert_passes(model, cases):
    feeds = {name: value for case in cases for name, value in case.inputs.items()}
    assert_close(cases[0].judge(model).run(None, feeds), [value for case in cases for value in case.expected])


def passes_unconverted(case):
    try:
        assert_passes(case.model, [case])
    except Exception:
        return False
    return True


@functools.cache
def node_tests():
    """Those that ONNX Runtime passes, and those that only ONNX's reference implementation does."""
    in_runtime, in_reference = [], []
    for case in map(load_case, sorted((DATA / "node").iterdir())):
        if case.name.startswith("test_bernoulli"):
            continue  # Its stored output is one random draw, which a run repeats only by chance.
        if passes_unconverted(case):
            in_runtime.append(case)
        elif passes_unconverted(case := replace(case, judge=ReferenceEvaluator)):
            in_reference.append(case)
    assert len(in_runtime) > 1400 and len(in_reference) > 200
    return {"runtime": in_runtime, "reference": in_reference}


def convert_batch(cases, folder, opset):
    """Returns the cases that are refused by name, and asserts that the others pass."""
    source, target = folder / "source.onnx", folder / "target.onnx"
    onnx.save(side_by_side(cases), source)
    done = netgraft("convert", source, "-o", target, *(["--opset", opset] if opset else []), status=None)
    if done.returncode == 1 and f"opset {opset} can't express" in done.stderr:
        named = set(re.findall(r"^\s+(?:node|output) '(\w+)/", done.stderr, re.MULTILINE))
        refused = [case for case in cases if case.name in named]
        rest = [case for case in cases if case.name not in named]
        assert refused, done.stderr
        return refused + (convert_batch(rest, folder, opset) if rest else [])
    assert done.returncode == 0, done.stderr
    result = onnx.load(target)
    if opset:
        assert [entry.version for entry in result.opset_import if not entry.domain] == [opset]
    onnx.checker.check_model(result, full_check=True)
    assert_passes(result, cases)
    return []


def convert_all(cases, folder, opset=None):
    return in_batches(cases, lambda batch: convert_batch(batch, folder, opset))


@pytest.fixture(params=["runtime", "reference"])
def judge(request):
    return request.param


def test_node_tests_pass_once_simplified(judge, tmp_path):
    convert_all(node_tests()[judge], tmp_path)


def test_node_tests_pass_once_folded(judge, tmp_path):
    convert_all(map(with_constants, node_tests()[judge]), tmp_path)


def test_node_tests_pass_with_constant_parameters(judge, tmp_path):
    """This is the form in which the rewrites and the shape rules see axes, sizes and weights."""
    convert_all([with_constants(case, first=1) for case in node_tests()[judge] if len(case.inputs) > 1], tmp_path)


@pytest.mark.parametrize("opset", TARGETS)
def test_node_tests_pass_at_another_opset_or_are_refused_by_name(judge, opset, tmp_path):
    cases = node_tests()[judge]
    cases = [
        replace(case, judge=session_for) if case.name in OLD_FORM_IN_RUNTIME and opset < 14 else case for case in cases
    ]
    refused = convert_all(cases, tmp_path, opset)
    # Many are refused only for feeding axes at run time.
    convert_all([with_constants(case, first=1) for case in refused], tmp_path, opset)
    if opset in LISTED_OPSETS:
        assert_as_listed(REFUSED, f"opset {opset}, {judge}", [case.name for case in refused])
    else:
        assert len(refused) <= len(cases) // 2


@pytest.mark.parametrize("opset", TARGETS)
def test_early_pytorch_exports_pass_once_raised(opset, tmp_path):
    """Most have opset 6, which ONNX Runtime can't run as it is."""
    folders = sorted([*(DATA / "pytorch-converted").iterdir(), *(DATA / "pytorch-operator").iterdir()])
    assert not convert_all(map(load_case, folders), tmp_path, opset)
