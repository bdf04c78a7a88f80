"""Models in ONNX's text, with weights that look trained."""

import numpy as np

from harness.onnx_text import with_weights


def trained(text, opset=18, **weights):
    """As with_weights(), but a shape's numbers keep a product's size, and operators of `com.microsoft` are allowed."""
    rng = np.random.default_rng(0)
    for name, shape in weights.items():
        if isinstance(shape, tuple):
            weights[name] = (rng.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32)
    model = with_weights(text, opset, **weights)
    if "com.microsoft" in text:
        model.opset_import.add(domain="com.microsoft", version=1)
    return model


def relative_error(actual, expected):
    assert actual.shape == expected.shape and actual.dtype == expected.dtype
    return np.sqrt(np.mean((actual.astype(float) - expected) ** 2)) / expected.astype(float).std()
