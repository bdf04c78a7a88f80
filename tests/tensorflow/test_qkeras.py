"""QKeras's layers and quantisers. It works only where tf.keras is Keras 2, so it runs in a process of its own."""

import os
import subprocess
import sys

import numpy as np
import pytest

from harness.program import assert_same, convert, refusal, run

WRITER = """
import numpy as np, tf_keras
from qkeras import *

x = tf_keras.Input((5, 5, 3))
weights = ["quantized_bits(4, 0, 1)", "quantized_bits(5, 1, alpha=1)", "quantized_bits(4, 1, 1, alpha='auto')",
           "ternary", "ternary(alpha=1, threshold=0.2)", "ternary(alpha='auto')", "binary", "binary(alpha=0.5)",
           "quantized_po2(4)"]
results = ["quantized_relu(4, 1)", "quantized_bits(3, 1, keep_negative=False)", "quantized_tanh(4)",
           "binary(use_01=True)", "quantized_sigmoid(3)", "quantized_tanh(4, use_real_tanh=True)", "ternary",
           "quantized_po2(4, max_value=1)", "quantized_bits(1)", quantized_relu(3), quantized_bits(6, 2, 1), "relu"]
ys = [QDense(4, kernel_quantizer=kind, bias_quantizer="quantized_bits(4)")(x) for kind in weights]
ys += [QActivation(kind)(x) for kind in results]
bits = "quantized_bits(4, 0, 1)"
ys += [QConv2D(2, 3, kernel_quantizer=bits, bias_quantizer=bits, activation="quantized_relu(4, 2)")(x),
       QConv1D(2, 2, kernel_quantizer=bits, use_bias=False, bias_quantizer=bits)(tf_keras.layers.Reshape((25, 3))(x)),
       QDepthwiseConv2D(3, depthwise_quantizer=bits)(x),
       QSeparableConv2D(2, 3, depthwise_quantizer=bits, pointwise_quantizer="ternary", bias_quantizer=bits)(x)]
model, random = tf_keras.Model(x, ys), np.random.default_rng(0)
model.set_weights([random.uniform(-1, 1, weight.shape) for weight in model.weights])
data = random.uniform(-2, 2, (2, 5, 5, 3)).astype("float32")
model.save("m.h5")
np.savez("values.npz", data, *model(data))
tf_keras.Model(x, QActivation("quantized_relu(4, negative_slope=0.25)")(x)).save("leaky.h5")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qkeras")
    subprocess.run(
        [sys.executable, "-c", WRITER], cwd=folder, env=os.environ | {"TF_USE_LEGACY_KERAS": "1"}, check=True
    )
    return folder


def test_layers_and_quantisers(folder):
    x, *expected = np.load(folder / "values.npz").values()
    assert_same(run(convert(folder / "m.h5", folder / "m.onnx"), [x]), expected)


def test_a_setting_that_is_not_translated_is_refused(folder):
    assert "negative_slope" in refusal(folder / "leaky.h5", folder / "leaky.onnx")
