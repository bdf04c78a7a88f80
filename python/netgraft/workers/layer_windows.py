"""TensorRT's layers that slide over an image or sample it, in numpy, by the formulas of NvInfer.h."""

import itertools
import math
from typing import Any

import numpy as np

Layer = Any
Array = Any


def stored(weights: Any) -> Array:
    """A layer's own weights, or None if it has none."""
    return weights.astype(np.float32) if isinstance(weights, np.ndarray) and weights.size else None


def padded(x: Array, before: Any, after: Any, value: float = 0) -> Array:
    """Along the last axes. A negative amount cuts."""
    amounts = [(0, 0)] * (x.ndim - len(before)) + list(zip(before, after, strict=True))
    x = np.pad(x, [(max(first, 0), max(last, 0)) for first, last in amounts], constant_values=value)
    return x[tuple(slice(max(-first, 0), min(last, 0) or None) for first, last in amounts)]


def halves(layer: Layer, total: Array) -> tuple[Array, Array]:
    lesser = total // 2
    return (lesser, total - lesser) if layer.padding_mode.name == "SAME_UPPER" else (total - lesser, lesser)


class Window:
    def __init__(self, layer: Layer, x: Array, kernel: Any, dilations: Any) -> None:
        self.kernel, self.dilations, self.strides = np.array(kernel), np.array(dilations), np.array(layer.stride_nd)
        self.extents = (self.kernel - 1) * self.dilations + 1
        self.sizes = np.array(x.shape[-len(kernel) :])
        self.before, self.after = np.array(layer.pre_padding), np.array(layer.post_padding)
        self.is_same = layer.padding_mode.name.startswith("SAME")
        if self.is_same:
            total = (self.sizes - 1) // self.strides * self.strides + self.extents - self.sizes
            self.before, self.after = halves(layer, np.maximum(total, 0))
        room = self.before + self.sizes + self.after - self.extents
        self.overhang = -room % self.strides * (layer.padding_mode.name == "EXPLICIT_ROUND_UP")
        self.counts = (room + self.overhang) // self.strides + 1

    def taps(self, x: Array, counts: Array) -> Any:
        """Each place in the kernel, with a view of the elements that it meets."""
        for tap in np.ndindex(*self.kernel):
            starts = tap * self.dilations
            yield tap, x[(..., *map(slice, starts, starts + (counts - 1) * self.strides + 1, self.strides))]


def with_bias(layer: Layer, y: Array, bias: Array, rank: int) -> Array:
    bias = stored(layer.bias) if bias is None else bias
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def grouped_product(weights: Array, x: Array, rank: int) -> Array:
    """Of [groups, outputs, inputs] and an image."""
    groups, outputs, inputs = weights.shape
    batch, sizes = x.shape[: -rank - 1], x.shape[-rank:]
    columns = x.reshape(*batch, groups, inputs, math.prod(sizes))
    y = weights * columns if inputs == 1 else np.ascontiguousarray(weights) @ columns
    return y.reshape(*batch, groups * outputs, *sizes)


def convolution(layer: Layer, x: Array, kernel: Array = None, bias: Array = None) -> Array:
    window, groups = Window(layer, x, layer.kernel_size_nd, layer.dilation_nd), layer.num_groups
    rank = len(window.kernel)
    kernel = stored(layer.kernel) if kernel is None else kernel
    kernel = kernel.reshape(groups, layer.num_output_maps // groups, -1, *window.kernel)
    taps = window.taps(padded(x, window.before, window.after + window.overhang), window.counts)
    return with_bias(layer, sum(grouped_product(kernel[(..., *tap)], part, rank) for tap, part in taps), bias, rank)


def deconvolution(layer: Layer, x: Array, kernel: Array = None, bias: Array = None) -> Array:
    window, groups = Window(layer, x, layer.kernel_size_nd, layer.dilation_nd), layer.num_groups
    rank = len(window.kernel)
    kernel = stored(layer.kernel) if kernel is None else kernel
    kernel = kernel.reshape(groups, -1, layer.num_output_maps // groups, *window.kernel).swapaxes(1, 2)
    sizes = (window.sizes - 1) * window.strides + window.extents
    y = np.zeros((*x.shape[: -rank - 1], layer.num_output_maps, *sizes), x.dtype)
    for tap, part in window.taps(y, window.sizes):
        part += grouped_product(kernel[(..., *tap)], x, rank)
    before, after = window.before, window.after
    if window.is_same:
        before, after = halves(layer, np.maximum(window.extents - window.strides, 0))
    return with_bias(layer, padded(y, -before, -after), bias, rank)


def pooling(layer: Layer, x: Array) -> Array:
    window = Window(layer, x, layer.window_size_nd, 1)
    before, after = window.before, window.after + window.overhang

    def pooled(combine: Any, image: Array) -> Array:
        taps = (part for _, part in window.taps(image, window.counts))
        y = next(taps).copy()
        for part in taps:
            combine(y, part, out=y)
        return y

    if layer.type.name == "MAX":
        return pooled(np.maximum, padded(x, before, after, -np.inf))
    counted = padded(np.ones(window.sizes, x.dtype), before, window.after, not layer.average_count_excludes_padding)
    return pooled(np.add, padded(x, before, after)) / pooled(np.add, padded(counted, 0 * before, window.overhang))


def local_response_norm(layer: Layer, x: Array) -> Array:
    size, channels = layer.window_size, x.shape[-3]
    squares = padded(x * x, [size // 2, 0, 0], [size // 2, 0, 0])
    total = sum(squares[..., start : start + channels, :, :] for start in range(size))
    return x / (layer.k + layer.alpha / size * total) ** layer.beta


def neighbours(mode: str, places: Array, coefficient: float) -> list[tuple[Array, Array]]:
    """The indices and weights that interpolate at these places."""
    start = np.floor(places).astype(np.int64)
    if mode == "LINEAR":
        return [(start, 1 - (places - start)), (start + 1, places - start)]

    def cubic(distance: Array) -> Array:
        near = ((coefficient + 2) * distance - (coefficient + 3)) * distance**2 + 1
        return np.where(distance <= 1, near, coefficient * (((distance - 5) * distance + 8) * distance - 4))

    return [(start + offset, cubic(np.abs(places - start - offset))) for offset in (-1, 0, 1, 2)]


ROUNDINGS: dict[str, Any] = {
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "HALF_UP": lambda x: np.floor(x + 0.5),
    "HALF_DOWN": lambda x: np.ceil(x - 0.5),
}


def resize_axis(layer: Layer, x: Array, axis: int, count: int) -> Array:
    size, steps = x.shape[axis], np.arange(count)
    places = {
        "ALIGN_CORNERS": steps * (size - 1) / max(count - 1, 1),
        "ASYMMETRIC": steps * size / count,
        "HALF_PIXEL": (steps + 0.5) * size / count - 0.5,
    }[layer.coordinate_transformation.name]
    if count == 1 and layer.selector_for_single_pixel.name == "UPPER":
        places = np.zeros(1)
    if layer.resize_mode.name == "NEAREST":
        return x.take(ROUNDINGS[layer.nearest_rounding.name](places).astype(np.int64), axis, mode="clip")
    terms = neighbours(layer.resize_mode.name, places, layer.cubic_coeff)
    if layer.exclude_outside:
        terms = [(index, weight * (index >= 0) * (index < size)) for index, weight in terms]
    total, shape = sum(weight for _, weight in terms), [-1] + [1] * (x.ndim - axis - 1)
    return sum(x.take(index, axis, mode="clip") * (weight / total).reshape(shape) for index, weight in terms)


def resize(layer: Layer, x: Array, shape: Array = None) -> Array:
    if shape is None:
        shape = (
            np.floor(np.array(x.shape, np.float32) * np.array(layer.scales, np.float32))
            if layer.scales
            else layer.shape
        )
    for axis, count in enumerate(map(int, shape)):
        if count != x.shape[axis]:
            x = resize_axis(layer, x, axis, count)
    return x


def reflected(places: Array, low: float, high: float) -> Array:
    return high - np.abs((places - low) % (2 * (high - low)) - (high - low)) if high > low else 0 * places


def grid_sample(layer: Layer, x: Array, grid: Array) -> Array:
    mode, outside, margin = layer.interpolation_mode.name, layer.sample_mode.name, 0 if layer.align_corners else 0.5

    def inside(places: Array, size: int) -> Array:
        places = reflected(places, -margin, size - 1 + margin) if outside == "REFLECT" else places
        return places if outside == "FILL" else np.clip(places, 0, size - 1)

    along_axes = []
    for axis, size in enumerate(x.shape[2:]):
        places = (grid[..., -1 - axis] + 1) / 2 * (size - 1 + 2 * margin) - margin
        places = places if mode == "CUBIC" else inside(places, size)
        terms = [(np.rint(places), 1)] if mode == "NEAREST" else neighbours(mode, places, -0.75)
        terms = [(inside(index, size).astype(np.int64), weight) for index, weight in terms]
        along_axes.append([(index % size, weight * (index >= 0) * (index < size)) for index, weight in terms])
    batch = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2))
    pixels, y = np.moveaxis(x, 1, -1), np.zeros(1)
    for corner in itertools.product(*along_axes):
        indices, weights = zip(*corner, strict=True)
        y = y + pixels[(batch, *indices)] * np.prod(weights, axis=0)[..., None]
    return np.moveaxis(y, -1, 1)
