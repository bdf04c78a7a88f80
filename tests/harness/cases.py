"""Operator cases, whatever the framework. A framework's harness saves a case and computes what it should give."""

import itertools
from dataclasses import dataclass

import numpy as np
import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as MissingKernel

from harness.program import OPSETS, assert_same, netgraft, run, session_for


class Fixed(int):
    """A size that stays fixed when the case is run with dynamic shapes, such as a convolution's channels."""


@dataclass
class Input:
    """An array that is fed at run time. Any other array in a case is a constant of the model."""

    value: np.ndarray
    fixed_axes: tuple = ()

    def shape(self, dynamic):
        sizes = enumerate(self.value.shape)
        return [None if dynamic and axis not in self.fixed_axes else size for axis, size in sizes]


# A seed for each call keeps two operands of one shape apart, and is the same in every run.
_seeds = itertools.count()


def _input(shape, draw, dtype):
    value = np.asarray(draw(np.random.default_rng(next(_seeds)))).astype(dtype)
    return Input(value, tuple(axis for axis, size in enumerate(shape) if isinstance(size, Fixed)))


def floats(*shape, low=-2.0, high=2.0, dtype=np.float32):
    return _input(shape, lambda rng: rng.uniform(low, high, shape), dtype)


def ints(*shape, low=-9, high=9, dtype=np.int32):
    """Both ends are included."""
    return _input(shape, lambda rng: rng.integers(low, high, shape, endpoint=True), dtype)


def bools(*shape):
    return ints(*shape, low=0, high=1, dtype=bool)


def fed(value, dtype=None):
    """Chosen values, as an input of fixed shape. Python's floats become float32."""
    array = np.asarray(value, dtype)
    if dtype is None and array.dtype == np.float64:
        array = array.astype(np.float32)
    return Input(array, tuple(range(array.ndim)))


def weights(*shape, **options):
    return floats(*shape, **options).value


def _first_that_runs(source, target, opsets, flags):
    """Returns the opset and a session. Only a refusal that blames the opset, or a missing kernel, moves on."""
    reasons = []
    for opset in opsets:
        done = netgraft("convert", source, "-o", target, "--opset", opset, *flags, status=None)
        if done.returncode != 0:
            assert done.returncode == 1, done.stderr
            assert "opset" in done.stderr.replace(str(source), ""), done.stderr
            reasons.append(done.stderr)
            continue
        model = onnx.load(str(target))
        assert [entry.version for entry in model.opset_import if entry.domain == ""] == [opset]
        onnx.checker.check_model(model, full_check=True)
        try:
            return opset, session_for(model)
        except MissingKernel as error:
            reasons.append(str(error))
    raise AssertionError(f"none of opsets {list(opsets)} runs: {reasons[-1]}")


def check_conversion(source, folder, inputs, expected, *, since=13, flags=(), compare=assert_same):
    """Compares at the oldest and the newest opset that can express and run the model. The oldest is at most `since`."""
    target = folder / "converted.onnx"
    oldest, session = _first_that_runs(source, target, range(OPSETS[0], since + 1), flags)
    compare(run(session, inputs), expected)
    _, session = _first_that_runs(source, target, range(OPSETS[-1], oldest - 1, -1), flags)
    compare(run(session, inputs), expected)


def assert_all_covered(framework, covered):
    listed = netgraft("ops", "--from", framework).stdout.split()
    assert listed
    assert not sorted(set(listed) - set(covered)), "these operators have no case"
