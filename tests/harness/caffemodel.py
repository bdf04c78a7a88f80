"""Writes caffemodels that Caffe 1.0 can't: those of older generations, and of forks."""

import numpy as np


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def shape_field(shape):
    return field(7, field(1, b"".join(map(varint, shape))))


def blob(array):
    """Doubles stay doubles, and halves go where NVIDIA's fork and OpenCV put them."""
    array = np.asarray(array, np.float32 if isinstance(array, list) else None)
    data = {"float16": field(10, 2) + field(12, array.tobytes()), "float64": field(8, array.tobytes())}
    return data.get(array.dtype.name, field(5, array.tobytes())) + shape_field(array.shape)


def old_blob(array):
    sizes = (1,) * (4 - array.ndim) + array.shape
    return b"".join(field(axis + 1, size) for axis, size in enumerate(sizes)) + field(5, array.tobytes())


def stored_layer(name, blobs, generation=2):
    """`blobs` are arrays, or messages that are already encoded."""
    encode = blob if generation == 2 else old_blob
    messages = [item if isinstance(item, bytes) else encode(item) for item in blobs]
    name_number, blob_number = [(1, 50), (4, 6), (1, 7)][generation]
    layer = field(name_number, name) + b"".join(field(blob_number, message) for message in messages)
    if generation == 0:
        layer = field(1, layer + field(2, "conv"))  # Caffe's upgrade insists on a type, and then never looks at it.
    return field(100 if generation == 2 else 2, layer)


def caffemodel(layers, generation=2):
    return b"".join(stored_layer(name, blobs, generation) for name, blobs in layers.items())
