"""What each of TensorRT's layers computes, in numpy, as NvInfer.h documents it.

A function takes the layer and its inputs, with None for one that is missing. The caller gives the results their types.
"""

import math
from typing import Any

import numpy as np

from . import layer_windows
from .layer_windows import Array, Layer, padded, stored


def axes_of(layer: Layer, x: Array) -> tuple[int, ...]:
    return tuple(axis for axis in range(x.ndim) if layer.axes >> axis & 1)


def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


ACTIVATIONS: dict[str, Any] = {
    "RELU": lambda x, a, b: np.maximum(x, 0),
    "SIGMOID": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "TANH": lambda x, a, b: np.tanh(x),
    "LEAKY_RELU": lambda x, a, b: np.where(x >= 0, x, a * x),
    "ELU": lambda x, a, b: np.where(x >= 0, x, a * np.expm1(x)),
    "SELU": lambda x, a, b: b * np.where(x > 0, x, a * np.expm1(x)),
    "SOFTSIGN": lambda x, a, b: x / (1 + np.abs(x)),
    "SOFTPLUS": lambda x, a, b: a * np.logaddexp(b * x, 0),
    "CLIP": lambda x, a, b: np.maximum(a, np.minimum(b, x)),
    "HARD_SIGMOID": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "SCALED_TANH": lambda x, a, b: a * np.tanh(b * x),
    "THRESHOLDED_RELU": lambda x, a, b: np.where(x > a, x, 0),
    "GELU_ERF": lambda x, a, b: x / 2 * (1 + erf(x / math.sqrt(2))),
    "GELU_TANH": lambda x, a, b: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}
UNARY: dict[str, Any] = {
    **{name.upper(): getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "ceil", "floor", "sign")},
    **{name.upper(): getattr(np, name) for name in ("isinf", "isnan", "sin", "cos", "tan", "sinh", "cosh")},
    **{"A" + name.upper(): getattr(np, "arc" + name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "RECIP": np.reciprocal,
    "NEG": np.negative,
    "ERF": erf,
    "NOT": np.logical_not,
    "ROUND": np.rint,
}
BINARY: dict[str, Any] = {
    "SUM": np.add,
    "SUB": np.subtract,
    "PROD": np.multiply,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "AND": np.logical_and,
    "OR": np.logical_or,
    "XOR": np.logical_xor,
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "LESS": np.less,
    "POW": np.power,
    "DIV": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "FLOOR_DIV": lambda a, b: np.floor(a / b) if a.dtype.kind == "f" else a // b,
}


def reduce(layer: Layer, x: Array) -> Array:
    if layer.op.name in ("MAX", "MIN"):
        lowest, highest = (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        function, start = (np.maximum, lowest) if layer.op.name == "MAX" else (np.minimum, highest)
        return function.reduce(x, axes_of(layer, x), keepdims=layer.keep_dims, initial=start)
    method = {"SUM": x.sum, "PROD": x.prod, "AVG": x.mean}[layer.op.name]
    return method(axes_of(layer, x), np.float64 if x.dtype.kind == "f" else None, keepdims=layer.keep_dims)


def softmax(x: Array, axes: Any) -> Array:
    powers = np.exp(x - x.max(axes, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axes, keepdims=True)


def scale(layer: Layer, x: Array) -> Array:
    axis = layer.channel_axis
    shape = {"UNIFORM": (), "CHANNEL": (-1, *[1] * (x.ndim - axis - 1)), "ELEMENTWISE": x.shape[axis:]}[layer.mode.name]
    for function, weights in ((np.multiply, layer.scale), (np.add, layer.shift), (np.power, layer.power)):
        x = x if stored(weights) is None else function(x, stored(weights).reshape(shape))
    return x


def normalization(layer: Layer, x: Array, gain: Array, bias: Array) -> Array:
    groups, axes = layer.num_groups, axes_of(layer, x)
    rows = x.astype(np.float64)
    if groups > 1:
        rows, axes = rows.reshape(len(x), groups, -1), (2,)
        gain, bias = (np.repeat(term, x.shape[1] // term.shape[1], 1) for term in (gain, bias))
    rows = (rows - rows.mean(axes, keepdims=True)) / np.sqrt(rows.var(axes, keepdims=True) + layer.epsilon)
    return rows.reshape(x.shape) * gain + bias


def matrix_multiply(layer: Layer, a: Array, b: Array) -> Array:
    a = {"NONE": a, "TRANSPOSE": a.swapaxes(-1, -min(a.ndim, 2)), "VECTOR": a[..., None, :]}[layer.op0.name]
    b = {"NONE": b, "TRANSPOSE": b.swapaxes(-1, -min(b.ndim, 2)), "VECTOR": b[..., None]}[layer.op1.name]
    return (a @ b).squeeze(tuple(axis for axis, op in ((-2, layer.op0), (-1, layer.op1)) if op.name == "VECTOR"))


def shuffle(layer: Layer, x: Array, shape: Array = None) -> Array:
    x = x.transpose(list(layer.first_transpose)[: x.ndim])
    shape = layer.reshape_dims if shape is None else shape
    if shape is not None:
        x = x.reshape([x.shape[i] if n == 0 and layer.zero_is_placeholder else n for i, n in enumerate(shape)])
    return x.transpose(list(layer.second_transpose)[: x.ndim])


def take_slice(layer: Layer, x: Array, *given: Array) -> Array:
    starts, counts, strides, filler, axes = [*given, *[None] * 5][:5]
    starts, counts = layer.start if starts is None else starts, layer.shape if counts is None else counts
    strides = layer.stride if strides is None else strides
    if axes is None:
        axes = getattr(layer, "axes", None) or range(x.ndim)
    mode = layer.mode.name
    for axis, start, count, stride in zip(axes, starts, counts, strides, strict=True):
        size, places = x.shape[axis], start + stride * np.arange(count)
        is_outside = (places < 0) | (places >= size)
        if mode == "STRICT_BOUNDS" and is_outside.any():
            raise ValueError("it reads past the end of its input")
        if mode == "FILL":
            x = np.insert(x, size, 0 if filler is None else filler.item(), axis)
            places[is_outside] = size
        if mode == "REFLECT":
            places = layer_windows.reflected(places, 0, size - 1)
        x = x.take(places, axis, mode="wrap" if mode == "WRAP" else "clip")
    return x


def coordinates_along(indices: Array, axis: int) -> list[Array]:
    coordinates = list(np.indices(indices.shape, sparse=True))
    coordinates[axis] = indices
    return coordinates


def gather(layer: Layer, x: Array, indices: Array) -> Array:
    """An index that is out of bounds gives 0."""
    mode, axis, batch = layer.mode.name, layer.axis, layer.num_elementwise_dims
    axes = list(range(batch, batch + indices.shape[-1])) if mode == "ND" else [axis]
    is_dynamic = np.array([layer.get_input(0).shape[i] < 0 for i in axes])
    if ((indices < 0) & is_dynamic).any():
        raise ValueError("a negative index into a dynamic dimension is undefined")
    sizes = np.array([x.shape[i] for i in axes]).reshape(-1 if mode == "ND" else ())
    is_outside = (indices < -sizes) | (indices >= sizes)
    indices = np.where(is_outside, sizes, indices + sizes * (indices < 0))
    if is_outside.any():
        x = np.pad(x, [(0, int(i in axes)) for i in range(x.ndim)])
    if mode == "ELEMENT":
        return x[tuple(coordinates_along(indices, axis))]
    if mode == "ND":
        return x[(*np.indices(indices.shape[:-1], sparse=True)[:batch], *np.moveaxis(indices, -1, 0))]
    if batch:
        return np.stack([row.take(indices[i % len(indices)], axis - 1) for i, row in enumerate(x)])
    return x.take(indices, axis)


def scatter(layer: Layer, x: Array, indices: Array, updates: Array) -> Array:
    if (indices < 0).any():
        raise ValueError("a negative index is undefined")
    y = x.copy()
    y[tuple(np.moveaxis(indices, -1, 0) if layer.mode.name == "ND" else coordinates_along(indices, layer.axis))] = (
        updates
    )
    return y


def fill(layer: Layer, shape: Array = None, alpha: Array = None, beta: Array = None) -> Array:
    shape = tuple(layer.shape if shape is None else shape)
    alpha, beta = layer.alpha if alpha is None else alpha, layer.beta if beta is None else beta
    if layer.operation.name == "LINSPACE":
        steps = np.broadcast_to(beta, len(shape))
        return alpha + sum(step * places for step, places in zip(steps, np.indices(shape), strict=True))
    random = np.random.default_rng()
    return (random.uniform if layer.operation.name == "RANDOM_UNIFORM" else random.normal)(alpha, beta, shape)


def top_k(layer: Layer, x: Array, k: Array = None) -> list[Array]:
    """Of equal elements the earlier comes first."""
    (axis,) = axes_of(layer, x)
    keys = x if layer.op.name == "MIN" else -x if x.dtype.kind == "f" else ~x
    order = keys.argsort(axis, kind="stable").take(np.arange(layer.k if k is None else k.item()), axis)
    return [np.take_along_axis(x, order, axis), order]


def spread(layer: Layer, parameter: Array, x: Array) -> Array:
    """A scale or a zero point, for each element."""
    if parameter is None or parameter.size == 1:
        return 0 if parameter is None else parameter.reshape(())
    if parameter.ndim == 1:
        return parameter.reshape(-1, *[1] * (x.ndim - 1 - layer.axis % x.ndim))
    for axis, size in enumerate(x.shape):
        parameter = np.repeat(parameter, size // parameter.shape[axis], axis)
    return parameter


def quantize(layer: Layer, x: Array, step: Array, zero: Array = None) -> Array:
    return np.clip(np.rint(x / spread(layer, step, x)) + spread(layer, zero, x), -128, 127)


def dequantize(layer: Layer, x: Array, step: Array, zero: Array = None) -> Array:
    return (x.astype(np.float32) - spread(layer, zero, x)) * spread(layer, step, x)


def one_hot(layer: Layer, indices: Array, values: Array, depth: Array) -> Array:
    places = np.where(indices < 0, indices + depth, indices)
    return np.moveaxis(np.where(places[..., None] == np.arange(depth.item()), values[1], values[0]), -1, layer.axis)


def reverse_sequence(layer: Layer, x: Array, lengths: Array) -> Array:
    y = x.copy()
    rows = np.moveaxis(y, (layer.batch_axis, layer.sequence_axis), (0, 1))
    for row, length in zip(rows, lengths, strict=True):
        row[:length] = row[:length][::-1].copy()
    return y


def cumulative(layer: Layer, x: Array, axis: Array) -> Array:
    rows = np.moveaxis(x, axis.item(), -1)[..., :: -1 if layer.reverse else 1]
    sums = np.cumsum(padded(rows, [1], [-1]) if layer.exclusive else rows, -1)
    return np.moveaxis(sums[..., :: -1 if layer.reverse else 1], -1, axis.item())


def suppress(layer: Layer, boxes: Array, scores: Array, most: Array, *limits: Array) -> list[Array]:
    overlap, threshold = (0 if limit is None else limit for limit in (*limits, None, None)[:2])
    first, second = boxes[..., :2], boxes[..., 2:]
    if layer.bounding_box_format.name == "CENTER_SIZES":
        first, second = first - second / 2, first + second / 2
    selected = []
    for image, (lows, highs) in enumerate(zip(np.minimum(first, second), np.maximum(first, second), strict=True)):
        areas = (highs - lows).prod(-1)
        order = np.argsort(-scores[image], None, kind="stable")
        kept: list[list[int]] = [[] for _ in range(scores.shape[2])]
        for place in order[scores[image].ravel()[order] > threshold][: layer.topk_box_limit]:
            box, kind = divmod(int(place), scores.shape[2])
            others = kept[kind]
            shared = (np.minimum(highs[others], highs[box]) - np.maximum(lows[others], lows[box])).clip(0).prod(-1)
            if len(others) < most and not (shared / (areas[others] + areas[box] - shared) > overlap).any():
                others.append(box)
                selected.append((image, kind, box))
    return [np.reshape(selected, (-1, 3)), len(selected)]


def rotary_embedding(layer: Layer, x: Array, cosines: Array, sines: Array, positions: Array = None) -> Array:
    if positions is not None:
        cosines, sines = cosines[positions], sines[positions]
    size = layer.rotary_embedding_dim or x.shape[-1]
    first = slice(0, size, 2) if layer.interleaved else slice(size // 2)
    second = slice(1, size, 2) if layer.interleaved else slice(size // 2, size)
    y = x.copy()
    y[..., first] = cosines[:, None] * x[..., first] - sines[:, None] * x[..., second]
    y[..., second] = sines[:, None] * x[..., first] + cosines[:, None] * x[..., second]
    return y


def update_cache(_: Layer, cache: Array, update: Array, starts: Array) -> Array:
    y = cache.copy()
    for row, start in enumerate(starts):
        y[row, :, start : start + update.shape[2]] = update[row]
    return y


FUNCTIONS: dict[str, Any] = {
    "ACTIVATION": lambda layer, x: ACTIVATIONS[layer.type.name](x, layer.alpha, layer.beta),
    "CAST": lambda _, x: x,
    "CONCATENATION": lambda layer, *parts: np.concatenate(parts, layer.axis),
    "CONDITIONAL_INPUT": lambda _, x: x,
    "CONSTANT": lambda layer: np.reshape(layer.weights if layer.weights.size else [], tuple(layer.shape)),
    "CONVOLUTION": layer_windows.convolution,
    "CUMULATIVE": cumulative,
    "DECONVOLUTION": layer_windows.deconvolution,
    "DEQUANTIZE": dequantize,
    "EINSUM": lambda layer, *operands: np.einsum(layer.equation, *operands, optimize=True),
    "ELEMENTWISE": lambda layer, a, b: BINARY[layer.op.name](a, b),
    "FILL": fill,
    "GATHER": gather,
    "GRID_SAMPLE": layer_windows.grid_sample,
    "IDENTITY": lambda _, x: x,
    "KV_CACHE_UPDATE": update_cache,
    "LRN": layer_windows.local_response_norm,
    "MATRIX_MULTIPLY": matrix_multiply,
    "NMS": suppress,
    "NON_ZERO": lambda _, x: np.argwhere(x).T,
    "NORMALIZATION": normalization,
    "ONE_HOT": one_hot,
    "PADDING": lambda layer, x: padded(x, layer.pre_padding_nd, layer.post_padding_nd),
    "PARAMETRIC_RELU": lambda _, x, slopes: np.where(x < 0, x * slopes, x),
    "POOLING": layer_windows.pooling,
    "QUANTIZE": quantize,
    "REDUCE": reduce,
    "RESIZE": layer_windows.resize,
    "REVERSE_SEQUENCE": reverse_sequence,
    "ROTARY_EMBEDDING": rotary_embedding,
    "SCALE": scale,
    "SCATTER": scatter,
    "SELECT": lambda _, *operands: np.where(*operands),
    "SHAPE": lambda _, x: np.array(x.shape, np.int64),
    "SHUFFLE": shuffle,
    "SLICE": take_slice,
    "SOFTMAX": lambda layer, x: softmax(x, axes_of(layer, x)),
    "SQUEEZE": lambda _, x, axes: x.squeeze(tuple(axes.ravel())),
    "TOPK": top_k,
    "UNARY": lambda layer, x: UNARY[layer.op.name](x),
    "UNSQUEEZE": lambda _, x, axes: np.expand_dims(x, tuple(axes.ravel())),
}
