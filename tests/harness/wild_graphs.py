"""Random graphs whose numbers are hard on floating point: tiny, huge, saturating, whole and halved, and in float16."""

from typing import ClassVar

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from harness.random_graphs import MOVES, Maker, Tensor, after_layer, dense, fixed, is_fixed, random_model, window

ROUND_NUMBERS = [1, 2, 3, 5, 6, 10, 25, 41, 255, 0.5, 0.25, 1.5, 0.1, 1 / 3]
EXTREMES = {
    np.float32: [1e-4, 1e-8, 1e-12, 1e-20, 1e-30, 1000, 3600, 1e6, 12582912, 1.7e9, 1e20, 1e30],
    np.float16: [1e-2, 1e-3, 1e-4, 1e-6, 100, 1000, 4096, 32768],
}


def shown(move):
    """Makes the move's result an output too, since later moves often hide an error."""

    def apply(m, x):
        result = move(m, x)
        if result and m.depth == 0 and not m.is_exact:
            m.outputs.append(result)
        return result

    return apply


def arithmetic_chain(m, x):
    name = x.name
    family = m.pick(["Add", "Sub"], ["Mul", "Div"], ["Add", "Sub", "Mul", "Div"])
    for _ in range(m.pick(2, 2, 3)):
        operands = [name, m.real(m.number())]
        name = m.op(m.pick(*family), *operands[:: m.pick(1, 1, 1, -1)])
    return Tensor(name, x.shape)


def guard_against_zero(m, x):
    """log(1 - p + 1e-8) and its kin."""
    name = m.op("Sigmoid", x.name) if m.chance() else m.clip(x.name, 0.0, 1.0)
    name = m.op("Sub", *[m.real(1), name][:: m.pick(1, 1, -1)])
    name = m.op("Add", name, m.real(m.pick(1e-3, 1e-5, 1e-7, 1e-8, 1e-12)))
    return Tensor(m.op(m.pick("Log", "Reciprocal", "Sqrt", "Identity"), name), x.shape)


def ramp(m, x):
    height = m.pick(1.0, 6.0)
    name = m.op(m.pick("Add", "Sub"), x.name, m.real(m.pick(m.number(), m.offset, height / 2)))
    if m.chance():
        name = m.op(m.pick("Mul", "Div"), name, m.real(m.number()))
    name = m.clip(name, 0.0, height)
    return Tensor(m.op("Div", name, m.real(height)) if height != 1 else name, x.shape)


def layer_norm(m, x):
    """Of rows that are long enough to be fused, and that come from a layer or straight from `x`."""
    if x.rank < 2 or x.is_empty() or not is_fixed(x.shape[-1]) or (width := x.shape[-1][0]) > 16:
        return None
    if m.chance():
        name, width = m.op("MatMul", x.name, m.weights(width, 16)), 16
    else:
        name, width = m.op("Concat", *[x.name] * 8, axis=x.rank - 1), width * 8
    if m.chance(0.3):
        name = m.op("Add", name, m.real(m.number()))
    centred = m.op("Sub", name, m.reduce("ReduceMean", name, [x.rank - 1], True))
    variance = m.reduce("ReduceMean", m.op("Mul", centred, centred), [x.rank - 1], True)
    name = m.op("Div", centred, m.op("Sqrt", m.op("Add", variance, m.real(m.pick(1e-5, 1e-3)))))
    return Tensor(after_layer(m, name, width, 0) if x.rank == 2 else name, x.shape[:-1] + fixed(width))


def step(m, _):
    """Rounds or compares what is computed from an input. No bit on the way there may change."""
    if m.is_exact or m.depth > 0:
        return None
    outer, m.pool, m.is_exact = m.pool, [m.pool[0]], True
    x = m.pick(arithmetic_chain, ramp, dense, window)(m, m.pool[0]) or m.pool[0]
    m.pool.append(x)
    x = m.grow(x, m.pick(0, 1, 2, 6))
    m.pool, m.is_exact = outer, False
    kind = m.pick("Floor", "Ceil", "Sign", "Greater", "Less", *["Round", "Equal"] * (m.opset >= 11), "Cast")
    if kind == "Cast":
        name = m.op("Cast", m.clip(x.name, -1000.0, 1000.0), to=TensorProto.INT32)
    else:
        name = m.op(kind, x.name, *[m.real(m.pick(0, 1, 0.5, 3))] * (kind in ("Greater", "Less", "Equal")))
    return Tensor(m.op("Cast", name, to=TensorProto.FLOAT), x.shape)


class WildMaker(Maker):
    moves: ClassVar = [
        *MOVES,
        *map(shown, [arithmetic_chain, step] * 8 + [guard_against_zero, ramp, layer_norm, dense, window] * 3),
    ]

    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = np.float16 if self.chance(0.25) else np.float32
        self.offset = self.pick(1000, 1e5, 1.7e9) if self.dtype == np.float32 else 1000
        self.is_exact = False

    def op(self, op, *inputs, **attributes):
        result = super().op(op, *inputs, **attributes)
        if self.is_exact:
            self.nodes[-1].doc_string = "exact"
        return result

    def number(self):
        return self.pick(*self.pick(ROUND_NUMBERS, ROUND_NUMBERS, EXTREMES[self.dtype])) * self.pick(1, 1, 1, -1)

    def weights(self, *shape, low=-1.0):
        is_layer = low < 0
        if self.chance(0.3) or (is_layer and self.is_exact):
            choices = self.pick([1], [1, -1], [0, 1, 2, -3], [0.5, 1, -0.25]) if is_layer else [abs(self.number())]
            return self.real(self.numbers.choice(choices, shape))
        scale = self.pick(*EXTREMES[self.dtype]) if self.chance(0.25) else 1
        return self.real(self.numbers.uniform(low, 1, shape) * scale)

    def feed(self, shape):
        uniform = self.numbers.uniform(-2, 2, shape)
        whole = np.round(uniform * 3)
        kinds = [uniform, whole, whole / 2, whole * 41, np.ones(shape), uniform * 20, uniform + self.offset]
        kinds += [self.offset + whole * 128, uniform * self.pick(*EXTREMES[self.dtype][:-1])]
        values = self.pick(*kinds)
        if self.chance(0.1):
            values = np.where(self.numbers.random(shape) < 0.1, self.pick(np.inf, -np.inf), values)
        return values.astype(self.dtype).astype(np.float32)


def _narrow(graph):
    tensors = list(graph.initializer)
    for node in graph.node:
        if node.op_type == "SequenceEmpty":
            node.attribute.append(helper.make_attribute("dtype", TensorProto.FLOAT16))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _narrow(attribute.g)
            elif attribute.HasField("t"):
                tensors.append(attribute.t)
            elif attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.FLOAT16
    for tensor in tensors:
        if tensor.data_type == TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name))
    for info in (*graph.input, *graph.output):
        if info.type.tensor_type.elem_type == TensorProto.FLOAT:
            info.type.tensor_type.elem_type = TensorProto.FLOAT16


def wild_model(seed):
    """Returns the model and two sets of inputs. They are float32 even for a float16 model, which is run emulated."""
    maker = WildMaker(seed)
    model, feeds = random_model(seed, maker)
    if maker.dtype == np.float16:
        _narrow(model.graph)
    return model, feeds
