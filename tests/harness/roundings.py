"""Judges each element of a simplified graph's results by how far a few roundings can move it.

That is found by experiment: the source runs again with every arithmetic result a few roundings off, at random. On the
way to a comparison or a rounding, in the nodes whose doc string is "exact", only inexact sums are disturbed.
"""

from itertools import count

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import RuntimeException

from harness.half import emulated
from harness.program import run, session_for

ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Erf"}
SUMS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "AveragePool", "ReduceSum", "ReduceMean"}
ROUNDINGS = 4
MOST_TRIALS = 100


class _Disturber:
    def __init__(self, dtype):
        self.limits = np.finfo(dtype)
        self.numbers = count()
        self.nodes = []

    def op(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"disturbed{next(self.numbers)}"], **attributes))
        return self.nodes[-1].output[0]

    def real(self, value):
        return self.op("Constant", value=numpy_helper.from_array(np.float32(value)))

    def noise(self, like, size):
        unit = self.op("RandomUniformLike", like, low=-1.0, high=1.0, seed=float(next(self.numbers)))
        return self.op("Mul", unit, size)

    def inexact_part(self, x):
        """The magnitudes, but for small multiples of a quarter, whose sums are exact in any order."""
        quarters = self.op("Mul", self.op("Abs", x), self.real(4))
        fraction = self.op("Sub", quarters, self.op("Floor", quarters))
        large = self.op("Floor", self.op("Div", quarters, self.real(2**14)))
        return self.op("Mul", self.op("Abs", x), self.op("Sign", self.op("Add", fraction, large)))

    def terms(self, node):
        """The sum of the magnitudes of what the node adds up."""
        twin = helper.make_node(node.op_type, node.input, [f"disturbed{next(self.numbers)}"])
        twin.attribute.extend(node.attribute)
        for index, name in enumerate(node.input[: 1 if node.op_type.startswith("Reduce") else 3]):
            is_data = index != 1 and node.doc_string == "exact"
            twin.input[index] = self.inexact_part(name) if is_data else self.op("Abs", name)
        self.nodes.append(twin)
        # Where that overflows, the order of the terms decides whether the sum does.
        own_type = helper.np_dtype_to_tensor_dtype(self.limits.dtype)
        return self.op("Cast", self.op("Cast", twin.output[0], to=own_type), to=TensorProto.FLOAT)

    def disturb(self, node, is_float):
        is_exact = node.doc_string == "exact"
        result, step = node.output[0], self.real(ROUNDINGS * self.limits.eps)
        if node.op_type in SUMS:
            size = self.terms(node)
        elif node.op_type == "BatchNormalization" and not is_exact:
            zeros, scale, *rest = self.op("Mul", node.input[0], self.real(0)), *node.input[1:]
            shift = self.op(node.op_type, zeros, scale, *rest)
            bias = self.op(node.op_type, zeros, self.op("Mul", scale, self.real(0)), *rest)
            size = self.op("Add", self.op("Abs", shift), self.op("Abs", bias))
        elif node.op_type == "Clip" and not is_exact:
            # From its foot on, a ramp is computed to a rounding of its height.
            size = self.op("Sign", self.op("Relu", self.op("Add", node.input[0], step)))
        elif node.op_type in ARITHMETIC and is_float and not is_exact:
            size = self.real(self.limits.smallest_normal)
        else:
            return self.nodes.append(node)
        node.output[0] = y = f"{result} undisturbed"
        self.nodes.append(node)
        if not is_exact:
            y = self.op("Mul", y, self.op("Add", self.noise(y, step), self.real(1)))
        self.op("Add", y, self.op("Mul", self.noise(y, size), step))
        self.nodes[-1].output[0] = result
        return None

    def visit(self, graph):
        infos = (*graph.value_info, *graph.output)
        floats = {info.name for info in infos if info.type.tensor_type.elem_type == TensorProto.FLOAT}
        outer, self.nodes = self.nodes, []
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self.visit(attribute.g)
            self.disturb(node, node.output[0] in floats)
        del graph.node[:]
        graph.node.extend(self.nodes)
        self.nodes = outer


def _forget_shapes(graph):
    """ONNX's inference gets the shapes of loops wrong, and ONNX Runtime would plan its buffers by them."""
    for info in (*graph.value_info, *graph.output):
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                for info in attribute.g.input[2:]:
                    info.type.tensor_type.ClearField("shape")
                _forget_shapes(attribute.g)


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = False  # It would go by ONNX's inference, which is wrong for some slices and loops.
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _disturbed(model, dtype):
    model = onnx.shape_inference.infer_shapes(model)
    _forget_shapes(model.graph)
    _Disturber(dtype).visit(model.graph)
    # ONNX Runtime has no later RandomUniformLike, and nothing else here has changed since.
    model.opset_import[0].version = min(model.opset_import[0].version, 21)
    return reference_session(model)


def _kind(values):
    """Tells NaN, the two infinities and finite numbers apart."""
    return np.where(np.isfinite(values), 0, np.nan_to_num(values, nan=2, posinf=1, neginf=-1))


def assert_within_roundings(result, source, feeds):
    """Float16 graphs are run with their own rounding and range."""
    is_half = source.graph.input[0].type.tensor_type.elem_type == TensorProto.FLOAT16
    limits = np.finfo(np.float16 if is_half else np.float32)
    wide = None
    if is_half:
        result, source, wide = emulated(result), emulated(source), emulated(source, rounds=False)
        for model in (result, source, wide):
            _forget_shapes(model.graph)
    after = reference_session(result) if is_half else session_for(result)
    before, disturbed = reference_session(source), None
    for feed in feeds:
        for index, (got, wanted) in enumerate(zip(run(after, feed), run(before, feed), strict=True)):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            with np.errstate(all="ignore"):
                error = np.where(np.isfinite(wanted), np.abs(got.astype(np.float64) - wanted), 0)
                slack = ROUNDINGS * float(limits.eps) * np.maximum(np.abs(wanted), limits.smallest_normal)
                wrong = (_kind(got) != _kind(wanted)) | (error > slack)
                if is_half and wrong.any():
                    # Where the source overflows on its way and float32 doesn't, a fusion may spare the result that.
                    wrong &= np.isfinite(wanted) | ~np.isfinite(run(reference_session(wide), feed)[index])
                for _ in range(MOST_TRIALS):
                    if not wrong.any():
                        break
                    disturbed = disturbed or _disturbed(source, limits.dtype)
                    trial = run(disturbed, feed)[index]
                    moved = np.abs(trial.astype(np.float64) - wanted)
                    wrong &= (_kind(trial) == _kind(wanted)) & ~(
                        (error <= slack + moved) & (_kind(got) == 0) & (moved > 0)
                    )
            assert not wrong.any(), f"output {index} has {got[wrong][:4]} for {wanted[wrong][:4]}"


def require_reference(model, feeds):
    """Of a thousand sources, about one meets a fault in ONNX's inference or in the runtime."""
    is_half = model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    try:
        if is_half:
            onnx.shape_inference.infer_shapes(model, strict_mode=True)
        else:
            session = reference_session(model)
            for feed in feeds:
                run(session, feed)
    except (onnx.shape_inference.InferenceError, RuntimeException) as error:
        pytest.skip(f"the source doesn't run: {error}")
