"""Random valid graphs, rich in what the simplifier looks for. Each runs at two settings of its free sizes."""

from dataclasses import dataclass
from itertools import count, pairwise
from math import prod
from random import Random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

END = 2**63 - 1
LARGEST = 3000
ONE = (1, 1)
MOVES = []
FREE = {"n": (2, 3), "h": (4, 7), "w": (6, 5), "once": (1, 2), "none": (0, 2)}


@dataclass
class Tensor:
    """A float value. Each size is a pair: what it is in the first run, and in the second."""

    name: str
    shape: list

    @property
    def rank(self):
        return len(self.shape)

    def at(self, run):
        return [size[run] for size in self.shape]

    def is_empty(self):
        return any(0 in size for size in self.shape)

    def resized(self, name, axis, size):
        return Tensor(name, [*self.shape[:axis], size, *self.shape[axis + 1 :]])


def fixed(*sizes):
    return [(size, size) for size in sizes]


def is_fixed(size):
    return size[0] == size[1]


def each(function, *sizes):
    return tuple(function(*(size[run] for size in sizes)) for run in range(2))


def total(sizes):
    return each(lambda *factors: prod(factors), *sizes)


class Maker:
    """Emits nodes in the form that the opset has."""

    moves = MOVES

    def __init__(self, seed):
        self.random = Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.random.choice([9, 10, 11, 12, 13, 14, 15, 17, 18, 20, 21, 23])
        self.names = (f"v{i}" for i in count())
        self.nodes, self.initializers, self.pool = [], [], []
        self.shared = {}
        self.outputs = []
        self.depth = 0

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def op(self, op, *inputs, outputs=None, **attributes):
        names = [next(self.names) for _ in range(outputs or 1)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names if outputs else names[0]

    def listed(self, op, x, attribute, values, since, **rest):
        if self.opset >= since:
            return self.op(op, x, self.constant(values), **rest)
        return self.op(op, x, **{attribute: values}, **rest)

    def constant(self, value, dtype=np.int64):
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if self.chance(0.2):
            return self.op("Constant", value=numpy_helper.from_array(array))
        if key not in self.shared or self.chance(0.3):
            self.shared[key] = next(self.names)
            self.initializers.append(numpy_helper.from_array(array, self.shared[key]))
        return self.shared[key]

    def real(self, value):
        return self.constant(value, np.float32)

    def weights(self, *shape, low=-1.0):
        """Two requests for one shape often get the same numbers."""
        return self.real(np.random.default_rng(self.pick(0, 1)).uniform(low, 1, shape))

    def feed(self, shape):
        return self.numbers.uniform(-2, 2, shape).astype(np.float32)

    def spell(self, axis, rank):
        return axis - rank if self.opset >= 11 and self.chance() else axis

    def unsqueeze(self, x, axes):
        return self.listed("Unsqueeze", x, "axes", axes, 13)

    def squeeze(self, x, axes):
        return self.listed("Squeeze", x, "axes", axes, 13)

    def reduce(self, op, x, axes, keep):
        return self.listed(op, x, "axes", axes, 13 if op == "ReduceSum" else 18, keepdims=int(keep))

    def slice(self, x, axis, start, end, step=1):
        if self.opset < 10:
            return self.op("Slice", x, starts=[start], ends=[end], axes=[axis])
        return self.op("Slice", x, *(self.constant([number]) for number in (start, end, axis, step)))

    def pad(self, x, pads, value=0.0):
        if self.opset < 11:
            return self.op("Pad", x, pads=pads, value=value)
        return self.op("Pad", x, self.constant(pads), self.real(value))

    def clip(self, x, low, high):
        if self.opset < 11:
            return self.op("Clip", x, min=low, max=high)
        return self.op("Clip", x, self.real(low), self.real(high))

    def size(self, size):
        """An int64 scalar, read from any tensor that has this size, in one of the ways that exporters do."""
        holders = [(x, axis) for x in self.pool for axis in range(x.rank) if x.shape[axis] == size]
        if is_fixed(size) and (not holders or self.chance()):
            return self.constant(size[0])
        x, axis = self.pick(*holders)
        shape = self.op("Shape", x.name)
        if self.chance(0.6):
            return self.op("Gather", shape, self.constant(self.spell(axis, x.rank)))
        narrow = self.slice(self.op("Cast", shape, to=TensorProto.INT32), 0, axis, axis + 1)
        return self.op("Cast", self.squeeze(narrow, [0]), to=TensorProto.INT64)

    def vector(self, scalars):
        return self.op("Concat", *(self.unsqueeze(scalar, [0]) for scalar in scalars), axis=0)

    def region(self, build, inputs=()):
        """`build` returns the names and types of the results."""
        outer = self.nodes, self.pool
        self.nodes, self.pool, self.depth = [], list(self.pool), self.depth + 1
        results = [helper.make_tensor_value_info(self.op("Identity", name), dtype, None) for name, dtype in build()]
        graph = helper.make_graph(self.nodes, next(self.names), list(inputs), results)
        (self.nodes, self.pool), self.depth = outer, self.depth - 1
        return graph

    def grow(self, x, steps):
        """Applies random moves, mostly to the latest result, so that chains form."""
        move = None
        for _ in range(steps):
            move = move if move and self.chance(0.35) else self.pick(*self.moves)
            source = x if self.chance(0.8) else self.pick(*self.pool)
            if result := move(self, source):
                self.pool.append(result)
                if max(total(result.shape)) <= LARGEST and result.rank <= 5:
                    x = result
                else:
                    self.pool.pop()
        return x


def move(least_rank=0, empty=True, opset=9, times=1):
    """Registers a function that extends a tensor. It may return nothing, where it doesn't apply."""

    def register(function):
        def guarded(m, x):
            applies = x.rank >= least_rank and m.opset >= opset and (empty or not x.is_empty())
            return function(m, x) if applies else None

        MOVES.extend([guarded] * times)
        return guarded

    return register


@move()
def unary(m, x):
    return Tensor(m.op(m.pick("Relu", "Neg", "Abs", "Tanh", "Identity", "Dropout", "Sum"), x.name), x.shape)


@move(times=3)
def arithmetic(m, x):
    shape = [size[0] if is_fixed(size) and m.chance() else 1 for size in x.shape[m.random.randint(0, x.rank) :]]
    if len(shape) == x.rank and m.chance(0.3):
        shape.insert(0, m.pick(1, 2))
    op = m.pick("Add", "Sub", "Mul", "Div")
    neutral = np.full(shape, float(op in ("Mul", "Div")))
    operands = [x.name, m.real(neutral) if m.chance(0.3) else m.weights(*shape, low=0.5)]
    if op != "Div" and m.chance():
        operands.reverse()
    return Tensor(m.op(op, *operands), fixed(*shape[: max(len(shape) - x.rank, 0)]) + x.shape)


@move(times=2)
def combine(m, x):
    for other in m.random.sample(m.pool, len(m.pool)):
        try:
            shapes = [np.broadcast_shapes(x.at(run), other.at(run)) for run in range(2)]
        except ValueError:
            continue
        return Tensor(m.op(m.pick("Add", "Sub", "Add"), x.name, other.name), list(zip(*shapes, strict=True)))
    return None


@move(1, empty=False, times=4)
def reshape(m, x):
    entries, shape, rest = [], [], list(x.shape)
    if m.chance(0.2):
        m.random.shuffle(rest)
    while rest:
        size = rest.pop(0)
        if m.chance(0.15):
            entries.append(m.constant(1))
            shape.append(ONE)
        if rest and m.chance(0.3):
            entries.append(m.op("Mul", m.size(size), m.size(rest[0])))
            shape.append(total([size, rest.pop(0)]))
        elif size[0] % 2 == size[1] % 2 == 0 and m.chance(0.3):
            entries += [m.op("Div", m.size(size), m.constant(2)), m.constant(2)]
            shape += [each(lambda n: n // 2, size), (2, 2)]
        else:
            stays = x.shape[len(shape) : len(shape) + 1] == [size]
            entries.append(m.constant(0) if stays and m.chance(0.3) else m.size(size))
            shape.append(size)
    if m.chance():
        entries[m.random.randrange(len(entries))] = m.constant(-1)
    return Tensor(m.op("Reshape", x.name, m.vector(entries)), shape)


@move(1)
def flatten(m, x):
    axis = m.random.randrange(x.rank)
    name = m.op("Flatten", x.name, axis=m.spell(axis, x.rank))
    return Tensor(name, [total(x.shape[:axis]), total(x.shape[axis:])])


@move(times=2)
def unit_axis(m, x):
    if ONE in x.shape and m.chance(0.7):
        axis = m.pick(*(axis for axis in range(x.rank) if x.shape[axis] == ONE))
        return Tensor(m.squeeze(x.name, [m.spell(axis, x.rank)]), x.shape[:axis] + x.shape[axis + 1 :])
    axis = m.random.randint(0, x.rank)
    return Tensor(m.unsqueeze(x.name, [m.spell(axis, x.rank + 1)]), [*x.shape[:axis], ONE, *x.shape[axis:]])


@move(2, times=3)
def transpose(m, x):
    order = m.random.sample(range(x.rank), x.rank)
    return Tensor(m.op("Transpose", x.name, perm=order), [x.shape[axis] for axis in order])


@move(1, times=3)
def cut(m, x):
    axis = m.pick(x.rank - 1, m.random.randrange(x.rank))
    start, end, step = m.pick(0, 0, 1, 2, -1, -3), m.pick(END, END, 2**31 - 1, 1, 2, 4, 100, -1, -2), 1
    if m.opset >= 10 and m.chance(0.4):
        step = m.pick(2, 3)
    elif m.opset >= 10 and not x.is_empty() and m.chance(0.3):
        start, end, step = m.pick(-1, 2, END), m.pick(-END, 0, -3), m.pick(-1, -2)
    size = each(lambda n: len(range(n)[start:end:step]), x.shape[axis])
    return x.resized(m.slice(x.name, m.spell(axis, x.rank), start, end, step), axis, size)


@move(1, opset=10)
def cut_by_size(m, x):
    axis = m.random.randrange(x.rank)
    basis = m.pick(x.shape[axis], x.shape[axis], *m.pool[0].shape)
    shift = m.pick(0, 1, 2, 3, 5, -1)
    bound = m.vector([m.op("Sub", m.size(basis), m.constant(shift))])
    if m.chance():
        bounds, size = (m.constant([0]), bound), each(lambda n, b: len(range(n)[: b - shift]), x.shape[axis], basis)
    else:
        bounds, size = (bound, m.constant([END])), each(lambda n, b: len(range(n)[b - shift :]), x.shape[axis], basis)
    return x.resized(m.op("Slice", x.name, *bounds, m.constant([axis])), axis, size)


@move(1, empty=False, times=2)
def share_out(m, x):
    axis = m.random.randrange(x.rank)
    if not is_fixed(x.shape[axis]) or (size := x.shape[axis][0]) < 2:
        return None
    edges = list(pairwise(sorted({0, size, m.random.randrange(size), m.random.randrange(size)})))
    sizes = [end - start for start, end in edges]
    if m.chance():
        parts = m.listed("Split", x.name, "split", sizes, 13, axis=m.spell(axis, x.rank), outputs=len(sizes))
    elif m.opset >= 11 and m.chance(0.4):
        sequence = m.op("SplitToSequence", x.name, m.constant(sizes), axis=axis)
        parts = [m.op("SequenceAt", sequence, m.constant(m.spell(i, len(sizes)))) for i in range(len(sizes))]
    else:
        parts = [m.slice(x.name, axis, start, end) for start, end in reversed(edges)][::-1]
    m.pool += [x.resized(part, axis, (size, size)) for part, size in zip(parts, sizes, strict=True)]
    return Tensor(m.op("Concat", *parts[:: m.pick(1, -1)], axis=axis), x.shape)


@move(1, times=2)
def join(m, x):
    axis = m.pick(0, m.random.randrange(x.rank))
    fitting = [y for y in m.pool if y.rank == x.rank and y.resized("", axis, x.shape[axis]).shape == x.shape]
    parts = [x, *m.random.choices(fitting or [x], k=m.pick(0, 1, 2))]
    if m.chance(0.3):
        parts.append(x.resized(m.slice(x.name, axis, 0, 0), axis, (0, 0)))
    m.random.shuffle(parts)
    names, size = [part.name for part in parts], each(lambda *n: sum(n), *(part.shape[axis] for part in parts))
    if m.opset < 11 or m.chance(0.8):
        return x.resized(m.op("Concat", *names, axis=m.spell(axis, x.rank)), axis, size)
    sequence = m.op("SequenceEmpty")
    for name in names:
        sequence = m.op("SequenceInsert", sequence, name, *m.pick([], [m.constant(0)]))
    return x.resized(m.op("ConcatFromSequence", sequence, axis=axis), axis, size)


@move(1, empty=False)
def index(m, x):
    axis = m.random.randrange(x.rank)
    position, rest = m.pick(0, -1, min(x.shape[axis]) - 1), x.shape[:axis] + x.shape[axis + 1 :]
    if m.chance():
        return Tensor(m.op("Gather", x.name, m.constant(position), axis=m.spell(axis, x.rank)), rest)
    return Tensor(m.squeeze(m.slice(x.name, axis, position, position + 1 or END), [axis]), rest)


@move(1, empty=False)
def pad(m, x):
    pads = [m.pick(0, 0, 0, 1) for _ in range(2 * x.rank)]
    shape = [tuple(n + pads[axis] + pads[axis + x.rank] for n in size) for axis, size in enumerate(x.shape)]
    return Tensor(m.pad(x.name, pads, m.pick(0.0, 0.0, 1.5)), shape)


@move(1, times=2)
def repeat(m, x):
    if m.chance(0.3):
        repeats = [m.pick(1, 1, 1, 2) for _ in x.shape]
        shape = [total(pair) for pair in zip(x.shape, fixed(*repeats), strict=True)]
        return Tensor(m.op("Tile", x.name, m.constant(repeats)), shape)
    others = [size for size in m.pool[0].shape if 0 not in size]
    shape = [m.pick(ONE, (2, 2), *others) if size == ONE else size for size in [ONE] * m.pick(0, 0, 1) + x.shape]
    return Tensor(m.op("Expand", x.name, m.vector([m.size(size) for size in shape])), shape)


@move(1)
def fill(m, x):
    value = numpy_helper.from_array(np.float32([m.pick(0, 1, 0.5)]))
    filled = m.op("ConstantOfShape", m.vector([m.size(size) for size in x.shape]), value=value)
    return Tensor(filled if m.chance(0.3) else m.op(m.pick("Add", "Mul"), x.name, filled), x.shape)


@move(1, empty=False, times=2)
def reduce(m, x):
    axes, keep = m.random.sample(range(x.rank), m.random.randint(1, min(x.rank, 2))), m.chance()
    name = m.reduce(m.pick("ReduceSum", "ReduceMean", "ReduceMax"), x.name, [m.spell(a, x.rank) for a in axes], keep)
    return Tensor(name, [ONE if a in axes else size for a, size in enumerate(x.shape) if keep or a not in axes])


@move()
def cast(m, _):
    """Of an input, because rounding would magnify the last bit of anything computed."""
    x = m.pool[0]
    name = x.name
    for _ in range(m.pick(1, 2, 3)):
        name = m.op("Cast", name, to=getattr(TensorProto, m.pick("DOUBLE", "FLOAT16", "INT32", "INT64", "BOOL")))
    name = m.op("CastLike", name, x.name) if m.opset >= 15 else m.op("Cast", name, to=TensorProto.FLOAT)
    return Tensor(name, x.shape)


def integer(m, depth):
    """Arithmetic on sizes, which may well go below zero."""
    if depth == 0:
        return m.size(m.pick(*m.pick(*m.pool).shape, (2, 2), (5, 5)))
    op = m.pick("Add", "Sub", "Sub", "Mul", "Div", *["Mod"] * (m.opset >= 10), *["Min", "Max"] * (m.opset >= 12))
    right = m.constant(m.pick(2, 3, 4, -2)) if op in ("Div", "Mod") else integer(m, m.random.randrange(depth))
    return m.op(op, integer(m, depth - 1), right)


def condition(m):
    if m.chance(0.3):
        return m.constant(m.chance(), bool)
    test = m.op(m.pick("Less", "Greater", "Equal"), integer(m, m.pick(0, 1)), integer(m, 0))
    return m.op("Not", test) if m.chance(0.3) else test


@move(times=2)
def sizes_as_data(m, _):
    scalars = [integer(m, m.pick(0, 1, 2, 3)) for _ in range(m.pick(1, 2, 3))]
    return Tensor(m.op("Cast", m.vector(scalars), to=TensorProto.FLOAT), fixed(len(scalars)))


@move()
def where(m, x):
    sides = [x.name, m.pick(m.real(0.5), m.op("Neg", x.name))]
    return Tensor(m.op("Where", condition(m), *sides[:: m.pick(1, -1)]), x.shape)


def like(m, x):
    """A value of the same shape, which depends on a few random moves."""
    m.grow(x, m.pick(1, 2, 4))
    return [y for y in [x, *m.pool] if y.shape == x.shape][-1].name, TensorProto.FLOAT


@move()
def branch(m, x):
    if m.depth > 1:
        return None
    branches = {name: m.region(lambda: [like(m, x), like(m, x)]) for name in ("then_branch", "else_branch")}
    return Tensor(m.pick(*m.op("If", condition(m), outputs=2, **branches)), x.shape)


@move(1, empty=False)
def loop(m, x):
    if m.depth > 1:
        return None
    step, running, kept, changed, growing = (next(m.names) for _ in range(5))

    def body():
        m.pool += [Tensor(kept, x.shape), Tensor(changed, x.shape)]
        length = m.op("Cast", m.op("Gather", m.op("Shape", growing), m.constant(0)), to=TensorProto.FLOAT)
        results = [kept, m.op("Add", like(m, m.pool[-1])[0], length), m.op("Concat", growing, x.name, axis=0)]
        return [(running, TensorProto.BOOL)] + [(name, TensorProto.FLOAT) for name in results]

    inputs = [helper.make_tensor_value_info(step, TensorProto.INT64, [])]
    inputs.append(helper.make_tensor_value_info(running, TensorProto.BOOL, []))
    inputs += [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * x.rank) for name in (kept, changed, growing)
    ]
    turns = m.pick(0, 1, 2, 2)
    results = m.op(
        "Loop", m.constant(turns), m.constant(True, bool), *[x.name] * 3, outputs=3, body=m.region(body, inputs)
    )
    grown = x.resized(results[2], 0, each(lambda n: n * (turns + 1), x.shape[0]))
    return m.pick(Tensor(results[0], x.shape), Tensor(results[1], x.shape), grown)


def after_layer(m, name, channels, trailing):
    """What follows a convolution or a dense layer, with `trailing` axes behind the channels."""
    for _ in range(m.pick(0, 1, 2, 3)):
        kind = m.pick("BatchNormalization", "Add", "Mul", "Sub", "Div", "Relu")
        if kind == "BatchNormalization":
            name = m.op(kind, name, *(m.weights(channels) for _ in range(3)), m.weights(channels, low=0.5))
        elif kind == "Relu":
            name = m.op(kind, name)
        else:
            operands = [name, m.weights(*m.pick([], [channels] + [1] * trailing), low=0.5)]
            name = m.op(kind, *operands[:: 1 if kind == "Div" else m.pick(1, -1)])
    return name


@move(4, empty=False, times=8)
def window(m, x):
    last = m.chance()
    if x.rank != 4 or not is_fixed(x.shape[3 if last else 1]):
        return None
    name = m.op("Transpose", x.name, perm=[0, 3, 1, 2]) if last else x.name
    batch, (channels, _), *space = [x.shape[axis] for axis in ([0, 3, 1, 2] if last else range(4))]
    if m.chance(0.4):
        name, space = (
            m.pad(name, [0, 0, 1, 0, 0, 0, 0, 1], m.pick(0.0, 0.0, 1.0)),
            [each(lambda n: n + 1, s) for s in space],
        )
    op, stride, margin = m.pick("Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"), m.pick(1, 2), m.pick(0, 1)
    kernel = 3 if margin else m.pick(1, min(*space[0], *space[1], 2))
    attributes = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [margin] * 4}
    if op.endswith("Pool"):
        name = m.op(op, name, **attributes)
    else:
        group, each_group = m.pick(1, channels), m.pick(1, 2)
        shape = [group * each_group, channels // group] if op == "Conv" else [channels, each_group]
        channels = group * each_group
        bias = m.pick([], [m.weights(channels)])
        name = m.op(op, name, m.weights(*shape, kernel, kernel), *bias, group=group, **attributes)
    if op == "ConvTranspose":
        space = [each(lambda n: (n - 1) * stride + kernel - 2 * margin, size) for size in space]
    else:
        space = [each(lambda n: (n + 2 * margin - kernel) // stride + 1, size) for size in space]
    if m.chance(0.2):
        m.pool.append(Tensor(name, [batch, (channels, channels), *space]))
    name = after_layer(m, name, channels, 2)
    if last:
        return Tensor(m.op("Transpose", name, perm=[0, 2, 3, 1]), [batch, *space, (channels, channels)])
    return Tensor(name, [batch, (channels, channels), *space])


@move(2, empty=False, times=2)
def dense(m, x):
    if not is_fixed(x.shape[-1]) or (inner := x.shape[-1][0]) > 16:
        return None
    units = m.pick(1, 3, inner)
    shape = x.shape[:-1] + fixed(units)
    if x.rank == 2:
        gemm = m.chance()
        operands = x.name, m.weights(inner, units)
        name = m.op("Gemm", *operands, m.weights(units), alpha=0.5, beta=2.0) if gemm else m.op("MatMul", *operands)
        return Tensor(after_layer(m, name, units, 0), shape)
    name = m.op("MatMul", m.op("Reshape", x.name, m.constant([-1, inner])), m.weights(inner, units))
    return Tensor(m.op("Reshape", name, m.vector([m.size(size) for size in shape])), shape)


@move(1, empty=False, times=2)
def spelled_out_activation(m, x):
    """Now and then with a wrong constant, which must stop the fusion."""

    def near(value):
        return m.real(value * m.pick(1, 1, 1, 1, 1, 1.25))

    name, kind = x.name, m.pick("gelu", "hard_swish", "leaky", "norm")
    if kind == "gelu":
        gate = m.op("Add", m.op("Erf", m.op("Div", name, near(2**0.5))), near(1))
        return Tensor(m.op("Mul", m.op("Mul", name, gate), near(0.5)), x.shape)
    if kind == "hard_swish":
        return Tensor(m.op("Div", m.op("Mul", name, m.clip(m.op("Add", name, near(3)), 0.0, 6.0)), near(6)), x.shape)
    if kind == "leaky":
        return Tensor(m.op("Max", name, m.op("Mul", name, m.real(m.pick(0.2, 1.5)))), x.shape)
    axes = [m.pick(x.rank - 1, x.rank - 1, 0)]
    centred = m.op("Sub", name, m.reduce("ReduceMean", name, axes, True))
    variance = m.reduce("ReduceMean", m.op("Pow", centred, m.real(2)), axes, True)
    name = m.op("Div", centred, m.op("Sqrt", m.op("Add", variance, m.real(0.1))))
    width = [x.shape[-1][0]] if is_fixed(x.shape[-1]) else []
    return Tensor(m.op("Add", m.op("Mul", name, m.weights(*width)), m.weights(*width)), x.shape)


@move(4, empty=False, opset=13)
def resize(m, x):
    if x.rank != 4:
        return None
    factor, divisor = m.pick((1, 1), (2, 1), (3, 2))
    scaled = [m.op("Div", m.op("Mul", m.size(size), m.constant(factor)), m.constant(divisor)) for size in x.shape[2:]]
    sizes = m.vector([*map(m.size, x.shape[:2]), *scaled])
    mode = m.pick("half_pixel", "align_corners", "asymmetric")
    name = m.op("Resize", x.name, "", "", sizes, mode="linear", coordinate_transformation_mode=mode)
    return Tensor(name, x.shape[:2] + [each(lambda n: n * factor // divisor, size) for size in x.shape[2:]])


def random_model(seed, maker=None):
    """Returns the model and two sets of inputs."""
    m = maker or Maker(seed)
    infos, feeds = [], [{}, {}]
    for name in ["x", "y"][: m.pick(1, 2)]:
        symbols = [m.pick("n", "n", "n", 1, 2, "once", "none"), m.pick("h", 4, 3), m.pick("w", 6, 1), m.pick(2, 4)]
        symbols = symbols[: m.pick(2, 3, 4, 4, 4)]
        m.pool.append(Tensor(name, [FREE.get(symbol, (symbol, symbol)) for symbol in symbols]))
        declared = [None if symbol in FREE and m.chance(0.15) else symbol for symbol in symbols]
        infos.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, declared))
        for run, feed in enumerate(feeds):
            feed[name] = m.feed(m.pool[-1].at(run))
    last = m.grow(m.pool[0], m.random.randint(4, 24))
    outputs = {y.name: y for y in [last, *m.outputs, *m.random.choices(m.pool, k=2)]}.values()
    results = [helper.make_tensor_value_info(y.name, TensorProto.FLOAT, [None] * y.rank) for y in outputs]
    imports = [helper.make_opsetid("", m.opset)]
    graph = helper.make_graph(m.nodes, "random", infos, results, m.initializers)
    return helper.make_model(graph, opset_imports=imports, ir_version=helper.find_min_ir_version_for(imports)), feeds
