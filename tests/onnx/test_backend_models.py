"""The test models that come with the onnx package, converted and compared with their stored outputs.

Starting the program costs more than converting one of them, so those of one opset go through it side by side in one
graph. NODE_TEST_OPSETS="9 11 18 25" moves them to other opsets than the usual two.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import compose, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from harness.program import netgraft, session_for

DATA = Path(onnx.__file__).parent / "backend/test/data"
TARGETS = [int(opset) for opset in os.environ.get("NODE_TEST_OPSETS", "13 21").split()]
BATCH = 60
# So that refusing everything doesn't pass.
MOST_REFUSED = {("runtime", 13): 142, ("runtime", 21): 18, ("reference", 13): 170, ("reference", 21): 69}
# The reference implementation has only the newest form of these operators, so ONNX Runtime judges their older ones.
OLD_FORM_IN_RUNTIME = {"test_roialign_aligned_false", "test_roialign_mode_max", "test_simple_rnn_batchwise"}


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    expected: list
    judge: Callable = session_for


def read_value(path, info):
    kind = info.type.WhichOneof("value")
    proto, convert = {
        "tensor_type": (onnx.TensorProto(), numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto(), numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto(), numpy_helper.to_optional),
    }[kind]
    proto.ParseFromString(path.read_bytes())
    return convert(proto)


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def load_case(folder):
    """Every name starts with the case's, and every node has one."""
    model = onnx.load(folder / "model.onnx")
    for index, node in enumerate(all_nodes(model.graph)):
        node.name = str(index)
    model = compose.add_prefix(model, f"{folder.name}/")
    data = folder / "test_data_set_0"
    stored = {tensor.name for tensor in model.graph.initializer}
    fed = [info for info in model.graph.input if info.name not in stored]
    inputs = {info.name: read_value(data / f"input_{index}.pb", info) for index, info in enumerate(fed)}
    expected = [read_value(data / f"output_{index}.pb", info) for index, info in enumerate(model.graph.output)]
    return Case(folder.name, model, inputs, expected)


def assert_close(actual, expected):
    """With the tolerances of ONNX's own test runner."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        for got, wanted in zip(actual, expected, strict=True):
            assert_close(got, wanted)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if "float" in expected.dtype.name:
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7)
        else:
            np.testing.assert_array_equal(actual, expected)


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


def with_constants(case, first=0):
    """Makes constants of the tensors among the inputs, from the one at `first` on."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)
    inputs = dict(case.inputs)
    for info in list(model.graph.input)[first:]:
        if info.type.HasField("tensor_type") and info.name in inputs:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(info.name), info.name))
            model.graph.input.remove(info)
    return replace(case, model=model, inputs=inputs)


def batches(cases):
    alike = defaultdict(list)
    for case in cases:
        alike[case.judge, case.model.ir_version, str(case.model.opset_import)].append(case)
    return [group[start : start + BATCH] for group in alike.values() for start in range(0, len(group), BATCH)]


def side_by_side(cases):
    graph = onnx.GraphProto()
    for case in cases:
        graph.MergeFrom(case.model.graph)
    return helper.make_model(graph, ir_version=cases[0].model.ir_version, opset_imports=cases[0].model.opset_import)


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
    """Returns the refused cases. A batch that fails is halved until the cases to blame are found."""
    refused, failures = [], []
    waiting = batches(cases)
    while waiting:
        batch = waiting.pop()
        try:
            refused += convert_batch(batch, folder, opset)
        except Exception as error:
            failures.append((batch, " ".join(str(error).split())[:400]))
            if len(batch) > 1:
                waiting += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    smallest = [entry for entry in failures if len(entry[0]) == 1] or failures
    assert not failures, "\n".join(f"{[case.name for case in batch]}: {reason}" for batch, reason in smallest)
    return refused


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
    assert len(refused) <= MOST_REFUSED.get((judge, opset), len(cases) // 2)


@pytest.mark.parametrize("opset", TARGETS)
def test_early_pytorch_exports_pass_once_raised(opset, tmp_path):
    """Most have opset 6, which ONNX Runtime can't run as it is."""
    folders = sorted([*(DATA / "pytorch-converted").iterdir(), *(DATA / "pytorch-operator").iterdir()])
    assert not convert_all(map(load_case, folders), tmp_path, opset)
