"""Random graphs aimed at Paddle Inference: what its passes fuse, and what oneDNN's kernels take for granted.

All their arithmetic is well conditioned, so that two right runtimes agree to a few roundings.
"""

from math import prod

import numpy as np
from onnx import TensorProto, helper

from harness.random_graphs import END, ONE, Maker, Tensor, each, fixed, is_fixed, total

LARGEST = 4000
DYNAMIC = [(2, 3), (4, 7), (6, 5), (1, 2), (3, 1)]
ALL_RANKS = range(6)
ACTIVATIONS = ["Sigmoid", "Tanh", "Abs", "HardSwish", "Mish", "Softplus", "Elu", "LeakyRelu", "HardSigmoid", "Gelu"]
MOVES = []


class Grower(Maker):
    def __init__(self, seed):
        super().__init__(seed)
        self.opset = 20
        self.inputs, self.feeds, self.filters = [], [{}, {}, {}], []

    def fed(self, shape, draw):
        """The third run has the sizes of the first and other values, which shows what a kernel has cached."""
        x = Tensor(next(self.names), list(shape))
        for run, feed in enumerate(self.feeds):
            feed[x.name] = np.asarray(draw(run % 2, x.at(run % 2)))
        sizes = [size[0] if is_fixed(size) else self.pick(None, *["d{}_{}".format(*size)] * 5) for size in shape]
        dtype = helper.np_dtype_to_tensor_dtype(self.feeds[0][x.name].dtype)
        self.inputs.append(helper.make_tensor_value_info(x.name, dtype, sizes))
        return x

    def input(self, shape, low=-1.0, high=1.0):
        return self.fed(shape, lambda _, sizes: self.numbers.uniform(low, high, sizes).astype(np.float32))

    def stored(self, shape, low=-1.0, high=1.0):
        return self.constant(self.numbers.uniform(low, high, shape), np.float32)

    def operand(self, shape, low=-1.0, high=1.0, computed=0.4):
        """A weight, an input, or the result of a oneDNN kernel."""
        if all(map(is_fixed, shape)) and not self.chance(computed):
            return self.stored([size[0] for size in shape], low, high)
        name = self.input(shape, low, high).name
        return self.op("Tanh", name) if self.chance() else name

    def extend(self, x, steps):
        for _ in range(steps):
            source = x if self.chance(0.85) else self.pick(*self.pool)
            usable = [function for function, ranks in MOVES if source.rank in ranks]
            result = self.pick(*usable)(self, source)
            if result and max(total(result.shape)) <= LARGEST and result.rank <= 5:
                self.pool.append(x := result)
        return x


def move(ranks=ALL_RANKS, times=1):
    def register(function):
        MOVES.extend([(function, ranks)] * times)
        return function

    return register


def broadcast(first, second):
    shapes = [np.broadcast_shapes(*([size[run] for size in shape] for shape in (first, second))) for run in range(2)]
    return list(zip(*shapes, strict=True))


def partner(m, shape):
    """A shape that broadcasts with this one: either may be the larger, and at run time only."""
    kind = m.pick("same", "same", "channels", "last", "scalar", "any", "any", "any")
    if kind == "same" or not shape:
        return list(shape)
    if kind in ("channels", "last"):
        kept = min(1, len(shape) - 1) if kind == "channels" else len(shape) - 1
        return [size if axis == kept else ONE for axis, size in enumerate(shape)][m.pick(0, kept) :]
    if kind == "scalar":
        return [ONE] * m.pick(0, 1)
    other = [m.pick(ONE, (2, 2), (2, 3)) if size == ONE else m.pick(size, size, ONE, (size[0], 1)) for size in shape]
    other = [m.pick(size, (3, 2)) if size == (1, 2) else size for size in other]
    return [(2, 2), *other] if m.chance(0.15) else other[m.pick(0, 0, m.random.randrange(len(shape))) :]


@move(times=6)
def activation(m, x):
    op = m.pick(*["Relu"] * 3, *ACTIVATIONS, "")
    if op:
        attributes = {"LeakyRelu": {"alpha": m.pick(0.1, -0.5, 2.0)}, "HardSigmoid": {"alpha": 0.7, "beta": 0.3}}
        attributes["Gelu"] = {"approximate": m.pick("none", "tanh")}
        return Tensor(m.op(op, x.name, **attributes.get(op, {})), x.shape)
    return m.pick(clip, swish, root)(m, x)


@move(times=2)
def read_again(m, x):
    """One of Paddle's own kernels, which may work in place, and then a second reader."""
    first = m.op(
        m.pick("Sin", "Erf", "HardSigmoid", "Atan"), m.pick(x.name, m.op("Div", x.name, m.stored([], low=0.5)))
    )
    return Tensor(m.op(m.pick("Add", "Mul", "Max"), first, x.name), x.shape)


@move()
def clip(m, x):
    return Tensor(m.op("Clip", x.name, *(m.constant(b, np.float32) for b in m.pick((0, 6), (-0.2, 0.4)))), x.shape)


def swish(m, x):
    return Tensor(m.op("Mul", x.name, m.op("Sigmoid", x.name)), x.shape)


def root(m, x):
    return Tensor(m.op("Sqrt", m.op("Add", m.op("Abs", x.name), m.stored([], low=0.5))), x.shape)


@move(times=7)
def arithmetic(m, x, op=None):
    op = op or m.pick("Add", "Add", "Add", "Sub", "Mul", "Div", "Max")
    shape = partner(m, x.shape)
    names = [x.name, m.operand(shape, low=0.5 if op == "Div" else -1)]
    if op != "Div" and m.chance(0.25):
        other = m.pick(*(y for y in [x, *m.pool] if y.shape == x.shape))
        names[1], shape = other.name, other.shape
    if m.chance(0.4):
        names = [names[1], root(m, x).name if op == "Div" else x.name]
    return Tensor(m.op(op, *names), broadcast(x.shape, shape))


def followed(m, x):
    """By what Paddle fuses into a convolution or a product."""
    for _ in range(m.pick(0, 0, 1, 1, 2)):
        x = arithmetic(m, x, "Add") if m.chance(0.8) or x.rank < 2 else batch_norm(m, x) or x
    return activation(m, x) if m.chance(0.4) else x


def convolved(m, x, units, keeps_size=False):
    channels, axes = x.shape[1][0], x.rank - 2
    group = channels if units % channels == 0 and m.chance(0.3) else 1
    kernel, stride, dilation = m.pick(1, 3), 1 if keeps_size else m.pick(1, 1, 2), m.pick(1, 1, 1, 2)
    shape = fixed(units, channels // group, *[kernel] * axes)
    known = [name for name, other in m.filters if other == shape]
    bound = 1.5 / prod(size[0] for size in shape[1:]) ** 0.5
    weights = known[-1] if known and m.chance() else m.operand(shape, -bound, bound, computed=0.12)
    if m.depth == 0:
        m.filters.append((weights, shape))
    reach = (kernel - 1) * dilation
    before = m.pick(reach // 2, reach // 2, 0)
    attributes = {"strides": [stride] * axes, "dilations": [dilation] * axes, "group": group}
    if dilation == 1 and m.chance(0.2):
        attributes["auto_pad"] = "SAME_UPPER"
    else:
        attributes["pads"] = [before] * axes + [reach - before] * axes
    bias = [m.operand(fixed(units), computed=0.1)] if m.chance(0.6) else []
    space = [each(lambda n: (n - 1) // stride + 1, size) for size in x.shape[2:]]
    return Tensor(m.op("Conv", x.name, weights, *bias, **attributes), [x.shape[0], (units, units), *space])


def is_image(x):
    """Only its batch may be empty."""
    return is_fixed(x.shape[1]) and x.shape[1][0] <= 16 and 0 not in total(x.shape[1:])


@move([3, 4, 5], times=2)
@move([4], times=7)
def convolution(m, x):
    return followed(m, convolved(m, x, m.pick(1, 3, 8, 16, x.shape[1][0]))) if is_image(x) else None


@move([3, 4, 5])
@move([4])
def transposed_convolution(m, x):
    if not is_image(x):
        return None
    channels, axes, stride, kernel = x.shape[1][0], x.rank - 2, m.pick(1, 2), m.pick(1, 2, 3)
    group, units = m.pick(1, 1, channels), m.pick(1, 2)
    weights = m.operand(fixed(channels, units, *[kernel] * axes), -0.4, 0.4, computed=0.12)
    bias = m.pick([], [m.stored([group * units])])
    name = m.op("ConvTranspose", x.name, weights, *bias, strides=[stride] * axes, group=group)
    space = [each(lambda n: (n - 1) * stride + kernel, size) for size in x.shape[2:]]
    return followed(m, Tensor(name, [x.shape[0], *fixed(group * units), *space]))


@move([4], times=3)
def parallel_convolutions(m, x):
    if not is_image(x):
        return None
    units = m.pick(2, 8, x.shape[1][0])
    parts = [convolved(m, x, units, keeps_size=True) for _ in range(m.pick(2, 2, 3))]
    if m.chance(0.3):
        parts[0] = activation(m, parts[0])
    if units == x.shape[1][0] and m.chance():
        parts[m.pick(0, 1)] = x
    if m.chance(0.2):
        m.pool.append(parts[0])
    if m.chance():
        y = parts[0].resized(m.op("Concat", *(p.name for p in parts), axis=1), 1, (units * len(parts),) * 2)
    else:
        y = Tensor(m.op("Add", parts[0].name, parts[1].name), parts[0].shape)
    return activation(m, y) if m.chance(0.7) else y


@move(range(1, 6), times=7)
def product(m, x):
    is_left = m.chance(0.8)
    inner, outer = x.shape[-1 if is_left or x.rank == 1 else -2], m.pick(ONE, (3, 3), (3, 3), (8, 8), (2, 3))
    bound = 1.5 / max(*inner, 1) ** 0.5
    kept = x.shape[:-1] if is_left else x.shape[:-2] + x.shape[-1:] * (x.rank > 1)
    if x.is_empty() and x.rank > 2 and not is_left:
        # ONNX Runtime doesn't broadcast over an empty batch.
        return None
    if m.chance(0.1):
        other, shape = m.operand([inner], -bound, bound), kept
    else:
        batch = partner(m, x.shape[:-2]) if m.chance(0.4) and not x.is_empty() else []
        matrix = [inner, outer] if is_left else [outer, inner]
        if m.chance(0.2):
            order = [*range(len(batch)), len(batch) + 1, len(batch)]
            other = m.op("Transpose", m.operand(batch + matrix[::-1], -bound, bound), perm=order)
        else:
            other = m.operand(batch + matrix, -bound, bound, computed=0.25)
        own = kept[-1:]
        shape = broadcast(x.shape[:-2], batch) + ([*own, outer] if is_left else [outer, *own])
    return followed(m, Tensor(m.op("MatMul", *[x.name, other][:: 1 if is_left else -1]), shape))


@move([2, 3, 4], times=2)
def dense_layers(m, x):
    for _ in range(m.pick(1, 2, 3)):
        if not is_fixed(x.shape[-1]):
            return None
        inner, units = x.shape[-1][0], m.pick(2, 4)
        name = m.op("MatMul", x.name, m.operand(fixed(inner, units), -(inner**-0.5), inner**-0.5, computed=0.15))
        x = x.resized(m.op("Add", name, m.stored([units])), x.rank - 1, (units, units))
        x = m.pick(x, *[Tensor(m.op("Relu", x.name), x.shape)] * 2)
    return m.pick(followed, reshape, unit_axis)(m, x)


def permuted(m, x, order):
    return Tensor(m.op("Transpose", x.name, perm=order), [x.shape[axis] for axis in order])


@move(range(2, 6), times=3)
def transpose(m, x):
    return permuted(m, x, m.random.sample(range(x.rank), x.rank))


def reshaped(m, x, shape):
    """With a constant target, which is what Paddle fuses, if there is one."""
    target = [0 if x.shape[axis : axis + 1] == [size] else -1 for axis, size in enumerate(shape)]
    target = [size[0] if is_fixed(size) else entry for size, entry in zip(shape, target, strict=True)]
    is_ambiguous = target.count(-1) > 1 or x.is_empty()
    if is_ambiguous or m.chance(0.15):
        sizes = m.fed(fixed(len(shape)), lambda run, _: np.int64([size[run] for size in shape])).name
        return Tensor(m.op("Reshape", x.name, sizes, allowzero=1), shape)
    return Tensor(m.op("Reshape", x.name, m.constant(target)), shape)


@move(range(1, 6), times=3)
def reshape(m, x):
    axis = m.random.randrange(x.rank)
    if x.shape[axis][0] % 2 == x.shape[axis][1] % 2 == 0 and m.chance():
        halves = [(2, 2), each(lambda n: n // 2, x.shape[axis])][:: m.pick(1, -1)]
        return reshaped(m, x, x.shape[:axis] + halves + x.shape[axis + 1 :])
    if m.chance(0.3):
        return Tensor(m.op("Flatten", x.name, axis=1), [x.shape[0], total(x.shape[1:])])
    return reshaped(m, x, [*x.shape[:axis], total(x.shape[axis : axis + 2]), *x.shape[axis + 2 :]])


@move(times=2)
def unit_axis(m, x):
    if ONE in x.shape and m.chance(0.7):
        axes = [axis for axis in range(x.rank) if x.shape[axis] == ONE][-m.pick(1, 2) :]
        return Tensor(m.squeeze(x.name, axes), [size for axis, size in enumerate(x.shape) if axis not in axes])
    axis = m.random.randint(0, x.rank)
    return Tensor(m.unsqueeze(x.name, [axis]), [*x.shape[:axis], ONE, *x.shape[axis:]])


@move([3, 4], times=3)
def heads(m, x):
    """Attention's way into a product and out of it, and near misses."""
    if x.is_empty():
        return None
    if x.rank == 3:
        count = 2 if x.shape[2][0] % 2 == x.shape[2][1] % 2 == 0 else 1
        x = reshaped(m, x, [*x.shape[:2], (count, count), each(lambda n: n // count, x.shape[2])])
    x = permuted(m, x, m.pick([0, 2, 1, 3], [0, 2, 1, 3], [0, 2, 3, 1], [1, 0, 2, 3]))
    batch = m.pick(x.shape[:2], x.shape[:2], [], partner(m, x.shape[:2])[-2:])
    other = m.operand([*batch, x.shape[3], (4, 4)], -0.6, 0.6, computed=0.7)
    y = Tensor(m.op("MatMul", x.name, other), [*broadcast(x.shape[:2], batch), x.shape[2], (4, 4)])
    if m.chance(0.3):
        return followed(m, y)
    y = permuted(m, y, m.pick([0, 2, 1, 3], [0, 2, 1, 3], [0, 3, 1, 2], [2, 0, 1, 3]))
    merged = m.pick([*y.shape[:2], total(y.shape[2:])], [y.shape[0], total(y.shape[1:3]), y.shape[3]])
    return followed(m, reshaped(m, y, merged))


@move([4])
def shuffle(m, x):
    """Of channels, and near misses."""
    if not is_image(x) or x.shape[1][0] % 2:
        return None
    split = reshaped(m, x, [x.shape[0], *fixed(2, x.shape[1][0] // 2), *x.shape[2:][:: m.pick(1, 1, -1)]])
    y = permuted(m, split, m.pick([0, 2, 1, 3, 4], [0, 2, 1, 3, 4], [0, 2, 1, 4, 3], [0, 1, 3, 2, 4]))
    return reshaped(m, y, [*x.shape[:2], *x.shape[2:][:: m.pick(1, 1, -1)]])


@move(range(1, 6), times=3)
def cut(m, x):
    axis = m.random.randrange(x.rank)
    start, end = m.pick(0, 0, 1, 2, 5, -1, -3, -100), m.pick(END, END, END, 1, 3, 100, -1, -4)
    step = m.pick(1, 1, 1, 2)
    size = each(lambda n: len(range(n)[start:end:step]), x.shape[axis])
    return x.resized(m.slice(x.name, axis, start, end, step), axis, size) if size != (0, 0) else None


@move(range(1, 6), times=2)
def select(m, x):
    """As a detector does, which may find nothing."""
    axis = m.pick(0, 0, m.random.randrange(x.rank))
    counts = each(min, x.shape[axis], m.pick((0, 2), (2, 0), (1, 2)))
    mask = m.fed([x.shape[axis]], lambda run, sizes: m.numbers.permutation(np.arange(sizes[0]) < counts[run]))
    return x.resized(m.op("Compress", x.name, mask.name, axis=axis), axis, counts) if counts != (0, 0) else None


@move(range(1, 6), times=2)
def split_or_join(m, x):
    axis = m.random.randrange(x.rank)
    if is_fixed(x.shape[axis]) and (size := x.shape[axis][0]) > 1 and m.chance():
        sizes = [size // 2, size - size // 2]
        names = m.op("Split", x.name, m.constant(sizes), axis=axis, outputs=2)
        m.pool.append(x.resized(names[0], axis, (sizes[0],) * 2))
        return x.resized(names[1], axis, (sizes[1],) * 2)
    size = m.pick(ONE, (2, 2), x.shape[axis])
    other = x.name if size == x.shape[axis] else m.operand(x.resized("", axis, size).shape)
    name = m.op("Concat", *[x.name, other][:: m.pick(1, -1)], axis=axis)
    return x.resized(name, axis, each(lambda a, b: a + b, x.shape[axis], size))


@move(range(1, 6), times=2)
def reduce(m, x):
    axes, keep = m.random.sample(range(x.rank), m.random.randint(1, min(x.rank, 3))), m.chance()
    is_empty = any(0 in x.shape[axis] for axis in axes)
    op = "ReduceSum" if is_empty else m.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
    # Sums of magnitudes don't cancel.
    name = m.reduce(op, m.op("Abs", x.name) if op == "ReduceSum" else x.name, axes, keep)
    y = Tensor(name, [ONE if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes])
    return Tensor(m.op("Log", m.op("Add", name, m.stored([], low=0.9))), y.shape) if op == "ReduceSum" else y


@move(range(2, 6))
def batch_norm(m, x):
    if not is_fixed(x.shape[1]):
        return None
    count = [x.shape[1][0]]
    statistics = [m.stored(count), m.stored(count), m.stored(count), m.stored(count, low=0.5)]
    return Tensor(m.op("BatchNormalization", x.name, *statistics), x.shape)


@move(range(1, 6), times=3)
def normalize(m, x):
    axis = m.pick(x.rank - 1, m.random.randrange(x.rank))
    kind = m.pick("Softmax", "LayerNormalization", "InstanceNormalization", "PRelu")
    if kind == "Softmax":
        return Tensor(m.op(kind, x.name, axis=axis), x.shape)
    if kind == "LayerNormalization" and all(map(is_fixed, x.shape[axis:])):
        weights = [m.operand(x.shape[axis:], computed=0.1) for _ in range(m.pick(1, 2))]
        # An epsilon that Paddle's layer takes, and a spread that keeps the variance away from it.
        spread = m.constant(8 * np.arange(total(x.shape[axis:])[0]).reshape(x.at(0)[axis:]), np.float32)
        return Tensor(m.op(kind, m.op("Add", x.name, spread), *weights, axis=axis), x.shape)
    if kind == "PRelu" and x.rank > 1:
        return Tensor(m.op(kind, x.name, m.operand([m.pick(ONE, x.shape[1])] + [ONE] * (x.rank - 2))), x.shape)
    if x.rank < 3 or not is_image(x):
        return None
    weights = [m.stored([x.shape[1][0]], -0.1, 0.1), m.stored([x.shape[1][0]], low=0.5)]
    return Tensor(m.op("InstanceNormalization", x.name, *weights, epsilon=0.0009), x.shape)


@move([3, 4, 5])
@move([4], times=2)
def pool(m, x):
    if 0 in total(x.shape[1:]):
        return None
    axes, op = x.rank - 2, m.pick("MaxPool", "AveragePool", "GlobalAveragePool")
    if op == "GlobalAveragePool":
        return Tensor(m.op(op, x.name), x.shape[:2] + [ONE] * axes)
    kernel, stride = m.pick(2, 3), m.pick(1, 2)
    before = m.pick(0, 1, kernel - 1)
    attributes = {"count_include_pad": m.pick(0, 1)} if op == "AveragePool" else {}
    pads = [before] * axes + [kernel - 1 - before] * axes
    name = m.op(op, x.name, kernel_shape=[kernel] * axes, strides=[stride] * axes, pads=pads, **attributes)
    return Tensor(name, x.shape[:2] + [each(lambda n: (n - 1) // stride + 1, size) for size in x.shape[2:]])


@move([4], times=2)
def resize(m, x):
    if x.is_empty():
        return None
    mode = m.pick("nearest", "linear")
    sampling = m.pick("half_pixel", "asymmetric", "align_corners") if mode == "linear" else "half_pixel"
    scales = m.constant([1, 1, 2, 2], np.float32)
    name = m.op("Resize", x.name, "", scales, mode=mode, coordinate_transformation_mode=sampling)
    return Tensor(name, x.shape[:2] + [each(lambda n: 2 * n, size) for size in x.shape[2:]])


@move(range(1, 6), times=2)
def spread(m, x):
    axis, kind = m.random.randrange(x.rank), m.pick("Expand", "Tile", "Pad", "Gather")
    if kind == "Expand":
        shape = [size if is_fixed(size) else ONE for size in partner(m, x.shape)]
        return Tensor(m.op(kind, x.name, m.constant([size[0] for size in shape])), broadcast(x.shape, shape))
    marks = [int(other == axis) for other in range(x.rank)]
    if kind == "Tile":
        return x.resized(m.op(kind, x.name, m.constant(np.add(marks, 1))), axis, each(lambda n: 2 * n, x.shape[axis]))
    if kind == "Pad":
        return x.resized(m.op(kind, x.name, m.constant(marks * 2)), axis, each(lambda n: n + 2, x.shape[axis]))
    if 0 in x.shape[axis]:
        return None
    count = m.pick((2, 2), (3, 1), (2, 0))
    places = m.fed([count], lambda run, sizes: m.numbers.integers(-x.shape[axis][run], x.shape[axis][run], sizes))
    return x.resized(m.op(kind, x.name, places.name, axis=axis), axis, count)


@move()
def other_type(m, x):
    """The fusions look at no type, and their kernels take only float32."""
    dtype = m.pick(np.int32, np.int64, np.float64)

    def numbers(shape):
        return m.fed(shape, lambda _, sizes: m.numbers.integers(-2, 3, sizes).astype(dtype))

    y = numbers(x.shape)
    for _ in range(m.pick(2, 3, 4)):
        kind = m.pick("Add", "Mul", "Sub", "Abs", "Clip", "MatMul", "layout", "layout")
        if kind == "layout":
            y = m.pick(unit_axis, *[reshape] * (y.rank > 0), *[transpose] * (y.rank > 1))(m, y)
        elif kind == "MatMul" and y.rank > 0 and is_fixed(y.shape[-1]):
            weights = m.constant(m.numbers.integers(-1, 2, (y.shape[-1][0], 2)), dtype)
            name = m.op("Add", m.op(kind, y.name, weights), m.constant([1, -1], dtype))
            y = y.resized(name, y.rank - 1, (2, 2))
        elif kind in ("Add", "Mul", "Sub"):
            y = Tensor(m.op(kind, y.name, numbers(y.shape[m.pick(0, 1) :]).name), y.shape)
        else:
            bounds = [m.constant(0, dtype), m.constant(6, dtype)] if kind == "Clip" else []
            y = Tensor(m.op("Clip" if bounds else "Abs", y.name, *bounds), y.shape)
    return Tensor(m.op("Cast", y.name, to=TensorProto.FLOAT), y.shape)


def alike(m, x):
    """A value of the same shape, which depends on a few moves."""
    known = len(m.pool)
    m.extend(x, m.pick(1, 2, 3))
    return [y for y in [x, *m.pool[known:]] if y.shape == x.shape][-1].name, TensorProto.FLOAT


@move()
def branch(m, x):
    if m.depth > 1:
        return None
    first = m.chance()
    condition = m.fed([], lambda run, _: first == (run == 0))
    branches = {name: m.region(lambda: [alike(m, x)]) for name in ("then_branch", "else_branch")}
    return Tensor(m.op("If", condition.name, **branches), x.shape)


@move()
def loop(m, x):
    if m.depth > 0:
        return None
    step, running, state = (next(m.names) for _ in range(3))

    def body():
        m.pool.append(Tensor(state, x.shape))
        return [(running, TensorProto.BOOL), (m.op("Tanh", alike(m, m.pool[-1])[0]), TensorProto.FLOAT)]

    inputs = [
        helper.make_tensor_value_info(step, TensorProto.INT64, []),
        helper.make_tensor_value_info(running, TensorProto.BOOL, []),
        helper.make_tensor_value_info(state, TensorProto.FLOAT, [s[0] if is_fixed(s) else None for s in x.shape]),
    ]
    turns = m.pick((2, 3), (0, 2), (2, 1))
    count = m.fed([], lambda run, _: np.int64(turns[run]))
    return Tensor(m.op("Loop", count.name, "", x.name, body=m.region(body, inputs)), x.shape)


def without_dead_code(graph):
    """Returns the names that the graph reads."""
    needed, kept = {info.name for info in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(node.input, *(without_dead_code(a.g) for a in node.attribute if a.HasField("g")))
    graph.CopyFrom(
        helper.make_graph(
            kept[::-1], graph.name, graph.input, graph.output, [t for t in graph.initializer if t.name in needed]
        )
    )
    return needed


def fusible_model(seed):
    """Returns the model and three sets of inputs."""
    m = Grower(seed)
    share = m.pick(0, 0.3, 0.7)
    shape = [
        m.pick(*DYNAMIC) if m.chance(share) else (m.pick(1, 2, 3, 4, 6),) * 2
        for _ in range(m.pick(1, 2, 3, 3, 4, 4, 4, 4, 5))
    ]
    if len(shape) > 2 and m.chance(0.8):
        shape[1] = (m.pick(1, 3, 4, 8, 16) if len(shape) < 5 else 2,) * 2
    if m.chance(0.03):
        shape[0] = (2, 0)
    m.pool.append(m.input(shape))
    last = m.extend(m.pool[0], m.random.randint(2, 7))
    outputs = {y.name: y for y in [last, *m.random.choices(m.pool, k=m.pick(0, 1, 2))]}.values()
    results = [helper.make_tensor_value_info(y.name, TensorProto.FLOAT, [None] * y.rank) for y in outputs]
    graph = helper.make_graph(m.nodes, "fusible", m.inputs, results, m.initializers)
    needed = without_dead_code(graph)
    del graph.input[:]
    graph.input.extend(info for info in m.inputs if info.name in needed)
    feeds = [{name: value for name, value in feed.items() if name in needed} for feed in m.feeds]
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", m.opset)], ir_version=9), feeds
