"""A case is one TFLite operator. Its quantised forms follow from the ranges that its floats have."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from ai_edge_litert.interpreter import OpResolverType

from harness.cases import Input
from harness.program import assert_same, convert, netgraft, refusal, run, runtime_session, session_for
from harness.tflite_files import Net, Scales, float_tensors, interpreter_for, invoke, run_litert


@dataclass
class Weights:
    """Quantised symmetrically, along `axis` if the form has a scale for each channel."""

    value: np.ndarray
    axis: int | None = 0


@dataclass
class Bias:
    value: np.ndarray


@dataclass
class State:
    shape: tuple


@dataclass
class Body:
    """An option that names a subgraph, which applies `op` to two scalars. With None it gives the second."""

    op: str | None


def within_steps(steps):
    def compare(actual, expected):
        for got, wanted in zip(actual, expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            is_coded = wanted.dtype in (np.int8, np.uint8, np.int16)
            np.testing.assert_allclose(got.astype(float), wanted, rtol=0, atol=steps if is_coded else 0)

    return compare


def value_of(operand):
    return getattr(operand, "value", operand)


def is_real(operand):
    return isinstance(value_of(operand), np.ndarray | np.generic) and value_of(operand).dtype == np.float32


@dataclass
class Case:
    op: str
    operands: tuple
    options: dict
    types: tuple = (np.float32,)
    custom: bytes | None = None
    #: The types of the codes that it is also run in.
    coded_as: tuple = ()
    shares_scale: bool = False
    output_scales: Scales | None = None
    is_static: bool = False
    kernels: OpResolverType = OpResolverType.BUILTIN_REF
    compare: Callable = assert_same
    #: Of the results, for a kernel that needs them stated.
    shapes: tuple | None = None
    refused_with: str | None = None
    scales: dict = field(default_factory=dict)

    def giving(self, *types):
        return replace(self, types=types)

    def coded(self, *more, output=None):
        """Also in int8. `output` is the scale and zero point that the kernel insists on."""
        return replace(self, coded_as=(np.int8, *more), output_scales=output and Scales(*output))

    def moved(self, *more):
        """Also in int8, with one scale for operands and results."""
        return replace(self.coded(*more), shares_scale=True)

    def static(self):
        return replace(self, is_static=True)

    def but(self, **changes):
        return replace(self, **changes)

    def inputs(self):
        return [x.value for x in self.operands if isinstance(x, Input)]

    def net(self, results=None, dynamic=False):
        """`results` are arrays with the shapes that the file is to state."""
        net = Net()
        graph, indices = net.main, []
        for place, operand in enumerate(self.operands):
            scales = self.scales.get(place)
            if isinstance(operand, Input):
                indices.append(graph.input(operand.shape(dynamic), operand.value.dtype, scales=scales))
            elif isinstance(operand, State):
                indices.append(graph.tensor(operand.shape, isVariable=True))
            else:
                indices.append(-1 if operand is None else graph.constant(value_of(operand), scales=scales))
        shapes = self.shapes or [()] * len(self.types)
        if results:
            shapes = [[None] * y.ndim if dynamic else y.shape for y in results]
        outputs = [
            graph.tensor(shape, dtype, scales=self.scales.get(-1 - place))
            for place, (shape, dtype) in enumerate(zip(shapes, self.types, strict=True))
        ]
        options = {key: self._body(net, x.op) if isinstance(x, Body) else x for key, x in self.options.items()}
        graph.add(self.op, indices, outputs, self.custom, **options)
        graph.returns(*outputs)
        return net

    def _body(self, net, op):
        body = net.subgraph()
        first, second = (body.input((), self.types[0]) for _ in range(2))
        return body.returns(body.op(op, first, second, dtype=self.types[0]) if op else second)

    def quantized(self, dtype):
        results = run_litert(self.net().content(), self.inputs(), self.kernels)
        shared = [value_of(x) for x in (*self.operands, *results) if is_real(x)]
        operands, scales = list(self.operands), {}
        for place, operand in enumerate(self.operands):
            if not is_real(operand):
                continue
            value, stored = value_of(operand), dtype
            if isinstance(operand, Bias):
                factors = [scales[other] for other in sorted(scales)]
                scales[place] = Scales(factors[0].scale * factors[1].scale)
                stored = np.int64 if dtype == np.int16 else np.int32
            elif isinstance(operand, Weights) and dtype != np.uint8:
                scales[place], stored = Scales.symmetric(value, operand.axis), np.int8
            else:
                scales[place] = Scales.covering(shared if self.shares_scale else [value], dtype)
            codes = scales[place].codes(np.asarray(value), stored)
            operands[place] = replace(operand, value=codes) if isinstance(operand, Input) else codes
        fixed = Scales(2.0**-15) if self.output_scales and dtype == np.int16 else self.output_scales
        for place, y in enumerate(results):
            if is_real(y):
                scales[-1 - place] = fixed or Scales.covering(shared if self.shares_scale else [y], dtype)
        types = [dtype if is_real(y) else y.dtype for y in results]
        return replace(self, operands=operands, types=types, scales=scales, compare=within_steps(1))

    def check(self, folder, dynamic=False):
        source, target = folder / "model.tflite", folder / "model.onnx"
        if self.refused_with:
            assert self.refused_with in refusal(self.net().save(source), target)
            return
        results = run_litert(self.net().content(), self.inputs(), self.kernels)
        convert(self.net(results, dynamic).save(source), target)
        # Where nothing is quantised, the runtime's optimiser has nothing of TFLite's to act on.
        for session in [session_for(target)] + [runtime_session(target)] * bool(self.scales):
            self._compare_calls(interpreter_for(source, self.kernels), session)

    def check_round_trip(self, folder):
        """Back in TFLite it gives the same. Returns whether it has no floats there."""
        results = run_litert(self.net().content(), self.inputs(), self.kernels)
        convert(self.net(results).save(folder / "source.tflite"), folder / "model.onnx", "--opset", "21")
        netgraft("convert", folder / "model.onnx", "-o", folder / "model.tflite")
        for kernels in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO):
            self.compare(run_litert(folder / "model.tflite", self.inputs(), kernels), results)
        return not float_tensors(folder / "model.tflite")

    def _compare_calls(self, interpreter, session):
        state = [np.zeros(x.shape, np.float32) for x in self.operands if isinstance(x, State)]
        for _ in range(3 if state else 1):
            results = run(session, self.inputs() + state)
            self.compare(results[: len(self.types)], invoke(interpreter, self.inputs()))
            state = results[len(self.types) :]


def case(op, *operands, **options):
    """The results have the type of the first operand that is fed."""
    dtype = next((x.value.dtype for x in operands if isinstance(x, Input)), np.float32)
    return Case(op, operands, options, (dtype,))
