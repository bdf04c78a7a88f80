"""The test models that come with the onnx package.

Starting a program costs more than converting one of them, so those of one opset go side by side in one graph.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from harness.program import session_for

DATA = Path(onnx.__file__).parent / "backend/test/data"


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


def operators_in(case):
    return {node.op_type for node in all_nodes(case.model.graph)}


def with_free_sizes(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for info in model.graph.input[:1]:
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            if dim.dim_value > 1:
                dim.dim_param = f"{case.name}_{axis}"
    for info in model.graph.output:
        for dim in info.type.tensor_type.shape.dim:
            dim.Clear()
    return replace(case, model=model)


def batches(cases, size):
    alike = defaultdict(list)
    for case in cases:
        alike[case.judge, case.model.ir_version, str(case.model.opset_import)].append(case)
    return [group[start : start + size] for group in alike.values() for start in range(0, len(group), size)]


def side_by_side(cases):
    graph = onnx.GraphProto()
    for case in cases:
        graph.MergeFrom(case.model.graph)
    return helper.make_model(graph, ir_version=cases[0].model.ir_version, opset_imports=cases[0].model.opset_import)


def in_batches(cases, check, size=60):
    """Returns all that `check` returns. A batch that fails is halved until the cases to blame are found."""
    refused, failures = [], []
    waiting = batches(cases, size)
    while waiting:
        batch = waiting.pop()
        try:
            refused += check(batch)
        except Exception as error:
            failures.append((batch, " ".join(str(error).split())[:400]))
            if len(batch) > 1:
                waiting += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    smallest = [entry for entry in failures if len(entry[0]) == 1] or failures
    assert not failures, "\n".join(f"{[case.name for case in batch]}: {reason}" for batch, reason in smallest)
    return refused
