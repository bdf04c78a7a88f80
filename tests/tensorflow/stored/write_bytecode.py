"""Adds this Python's bytecode for LANGUAGE to bytecode.json. Run it with each version, from 2.7 on, after a change."""

import base64
import json
import marshal
import os
import sys

# Each defines f, which takes x of shape [batch, 3, 4].
LANGUAGE = {
    "arithmetic": "f = lambda x: (-x + 2) * x / 4.0 - x ** 2 + (x * 3) // 2"
    " + (x * 5) % 3 + 7 // 2 + 2 ** -1 + (1 << 2)",
    "comparisons": "f = lambda x: K.cast(((x > 0) & ~(x >= 1)) | (x < -1) ^ (x <= -1.5)"
    " & (x != 0) | (x == 9), 'float32')",
    "subscripts": "f = lambda x: x[:, 1:, ::2] + x[..., :2, -1:] * x[:, 0, None, 1:3] + x[:][0:][:9][0:9][:, :2, :2]",
    "keywords": "f = lambda x: K.sum(x, axis=-1, keepdims=True) + tf.math.reduce_max(x, 1, keepdims=True)",
    "unpacked": "f = lambda x: K.mean(*[x], **{'axis': 1}) + K.max(x, *(1,))"
    " + K.min(x, **{'axis': 1, 'keepdims': False})",
    "locals": """
def f(x):
    a, b = x[:, 0], x[:, 1]
    a, b = b, a
    a += b
    a *= 2
    shape = [-1, 1, 2]
    shape[1] += 1
    return K.reshape(a - b, shape)
""",
    "branches": """
def f(x):
    mode, other = 'b', None
    if other is None and mode in ('a', 'b') and not 0 < len(x.shape) < 3 or mode == 'c':
        x = x + 1
    if mode != 'b':
        return missing(x)
    elif other is not None or mode not in ['b']:
        return -x
    return x * (other or 3) * (2 if x.shape[2] >= 4 else 5)
""",
    "loops": """
def f(x):
    parts = []
    for i, scale in enumerate([1, 2, 3]):
        if i == 1:
            continue
        parts.append(x[:, i] * scale)
    count = 0
    while count < 2:
        parts += [parts[-1] + 1]
        count += 1
    return K.concatenate(parts)
""",
    "comprehensions": """
def f(x):
    rows = [x[:, i] * j for i in range(3) for j in (1, 2) if i != j]
    return tf.stack(rows, 1) + sum(row * row for row in rows)[:, None]
""",
    "functions": """
def f(x):
    offset = 2
    def scaled(y, factor=3, shift=1):
        return y * factor + offset + shift + x
    offset = 5
    return scaled(x) - scaled(x, shift=4) * (lambda *ys: ys[1])(x, -x)
""",
    "imports": """
def f(x):
    import tensorflow
    import tensorflow as library
    from tensorflow import nn
    from math import pi
    return tensorflow.abs(x) + library.math.sin(x * pi) + nn.relu(x)
""",
    "shapes": """
def f(x):
    batch, rows, columns = K.int_shape(x)
    flat = K.reshape(x, (K.shape(x)[0],) + (rows * columns,))
    return flat / float(columns) ** 0.5 + x.get_shape().as_list()[1]
""",
    "constants": "f = lambda x: x + [x, " + ", ".join(map(str, range(260))) + "][259] * 0.5",
}
NEWER = {
    "starred": """
def f(x):
    first, *others = tf.unstack(x, axis=1)
    return K.reshape(tf.stack([*others, first], 1) @ tf.ones((4, 2)), (-1, *(2, 3)))
""",
}


def function_of(source, names):
    exec(compile(source, "<test>", "exec"), names)
    return names["f"]


if __name__ == "__main__":
    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bytecode.json")
    sources = dict(LANGUAGE, **(NEWER if sys.version_info[0] > 2 else {}))
    with open(path) as file:
        stored = json.load(file)
    stored[".".join(map(str, sys.version_info[:2]))] = {
        name: base64.b64encode(marshal.dumps(function_of(source, {}).__code__)).decode()
        for name, source in sources.items()
    }
    with open(path, "w") as file:
        json.dump(stored, file, indent=1, sort_keys=True)
