"""Whole networks as paddle.jit.save writes them, with a free batch."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.static import InputSpec
from paddle.vision import models

from harness.cases import weights
from harness.paddle_cases import SUFFIX
from harness.program import assert_same, convert, count_attentions, run, runtime_session, shape_of

#: The smallest of each family, and an image size that it accepts.
FAMILIES = {
    "LeNet": 28,
    "alexnet": 224,
    "densenet121": 64,
    "googlenet": 224,
    "inception_v3": 192,
    "mobilenet_v1": 64,
    "mobilenet_v2": 64,
    "mobilenet_v3_small": 64,
    "resnet18": 64,
    "resnext50_32x4d": 64,
    "shufflenet_v2_swish": 64,
    "squeezenet1_1": 64,
    "vgg11": 32,
    "wide_resnet50_2": 64,
}
LARGE = ("alexnet", "inception_v3", "vgg11", "wide_resnet50_2")


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 8)
        self.lstm = nn.LSTM(8, 6, num_layers=2, direction="bidirect")

    def forward(self, tokens):
        sequence, (hidden, cell) = self.lstm(self.embedding(tokens))
        return sequence, hidden.transpose([1, 0, 2]), cell.transpose([1, 0, 2])


def adapt_statistics(network, x):
    """With its initial statistics, a deep network gives the same for every input."""
    for layer in network.sublayers():
        if hasattr(layer, "_momentum"):
            layer._momentum = 0.0
    with paddle.no_grad():
        network(paddle.to_tensor(x))


def assert_matches(network, x, free_axes, folder):
    network.eval()
    with paddle.no_grad():
        expected = [y.numpy() for y in paddle.utils.flatten(network(paddle.to_tensor(x)))]
    shape = [None] * free_axes + list(x.shape[free_axes:])
    paddle.jit.save(network, str(folder / "net"), [InputSpec(shape, x.dtype.name, "x")])
    model = convert(folder / f"net{SUFFIX}", folder / "net.onnx")
    assert isinstance(shape_of(model.graph.input[0])[0], str)
    for rows in (len(x), 1):
        for got, wanted in zip(run(model, [x[:rows]]), expected, strict=True):
            tolerance = 1e-3 * np.abs(wanted).max()
            assert np.abs(wanted[0] - wanted[1]).max() > 5 * tolerance, "the result should depend on the input"
            assert got.shape == wanted[:rows].shape
            np.testing.assert_allclose(got, wanted[:rows], rtol=0, atol=tolerance)


@pytest.fixture(autouse=True)
def seed():
    paddle.seed(0)


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.long] * (name in LARGE)) for name in FAMILIES])
def test_vision_family(name, tmp_path):
    size = FAMILIES[name]
    network = getattr(models, name)(num_classes=10)
    x = weights(3, 1 if name == "LeNet" else 3, size, size) * np.float32([0.5, 1, 2]).reshape(3, 1, 1, 1)
    adapt_statistics(network, x)
    assert_matches(network, x, 1, tmp_path)


def test_every_family_is_tested():
    def family(name):
        return getattr(models, name).__module__

    assert set(map(family, FAMILIES)) == set(map(family, models.__all__))


def test_transformer_encoder(tmp_path):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 4, 32, activation="gelu"), 2)
    assert_matches(encoder, weights(3, 5, 16), 2, tmp_path)


def test_a_transformers_attentions_are_fused(tmp_path):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 4, 32), 2)
    encoder.eval()
    specs = [InputSpec([None, None, 16]), InputSpec([None, 1, 1, None])]
    paddle.jit.save(encoder, str(tmp_path / "model"), input_spec=specs)
    result = convert(tmp_path / f"model{SUFFIX}", tmp_path / "fused.onnx", "--target", "onnxruntime")
    assert count_attentions(result) == (2, 0)
    for batch, length in ((1, 1), (2, 5), (3, 9)):
        inputs = [weights(batch, length, 16), np.zeros((batch, 1, 1, length), np.float32)]
        inputs[1][0, ..., length // 2 + 1 :] = -1e9
        expected = encoder(*map(paddle.to_tensor, inputs)).numpy()
        assert_same(run(runtime_session(tmp_path / "fused.onnx"), inputs), [expected])


def test_lstm(tmp_path):
    assert_matches(Recurrent(), weights(3, 7, low=0, high=20).astype(np.int64), 2, tmp_path)
