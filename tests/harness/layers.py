"""Models in ONNX's text, with weights that look trained."""

import numpy as np
from onnx import numpy_helper

from harness.onnx_text import parse


def with_weights(text, opset=18, **weights):
    """A weight is an array, or a shape to fill with normal numbers. Operators of `com.microsoft` are allowed."""
    rng = np.random.default_rng(0)
    model = parse(text, opset)
    if "com.microsoft" in text:
        model.opset_import.add(domain="com.microsoft", version=1)
    for name, value in weights.items():
        array = (rng.normal(size=value) / np.sqrt(value[0])).astype(np.float32) if isinstance(value, tuple) else value
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def relative_error(actual, expected):
    assert actual.shape == expected.shape and actual.dtype == expected.dtype
    return np.sqrt(np.mean((actual.astype(float) - expected) ** 2)) / expected.astype(float).std()
