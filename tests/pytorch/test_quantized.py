"""Quantised models in each of their forms. A result may be one step from PyTorch's, whose kernels round otherwise."""

import re

import numpy as np
import onnx
import pytest
import torch
import torch.ao.nn.intrinsic.quantized.dynamic as fused_dynamic
import torch.ao.nn.quantized as quantized
import torch.ao.quantization as ao
import torch.ao.quantization.fx._decomposed  # Registers quantized_decomposed.
import torch.nn.functional as F
from torch import nn
from torchao.quantization import Int8WeightOnlyConfig, quantize_

from harness.program import assert_same, operators_of, run
from harness.torch_cases import Refused, check, converted, matched_operators, operators_in_code, shape_flags

pytestmark = pytest.mark.filterwarnings("ignore")
OPS = torch.ops.quantized


@pytest.fixture(autouse=True)
def _default_engine():
    torch.backends.quantized.engine = "x86"


def within(step):
    def compare(actual, expected):
        for got, wanted in zip(actual, expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape) and np.ptp(wanted) > 2 * step
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1.01 * step)

    return compare


def check_script(module, x, form, folder, compare):
    """Quantised modules can't all be copied, which check() does."""
    program = torch.jit.trace(module, x) if form == "traced" else torch.jit.script(module)
    program.save(str(folder / "m.pt"))
    target = converted(folder / "m.pt", *shape_flags([x.numpy()]))
    compare(run(target, [x.numpy()]), [y.detach().numpy() for y in torch.utils._pytree.tree_leaves(module(x))])
    matched_operators.update(operators_in_code(folder / "m.pt"), re.findall(r"\w+::\w+", str(program.inlined_graph)))
    return onnx.load(target)


def assert_keeps_integers(model, count):
    """At least `count` elements of weights are int8."""
    assert sum(np.prod(w.dims) for w in model.graph.initializer if w.data_type == onnx.TensorProto.INT8) >= count


def statically(layers, x, fused=()):
    model = nn.Sequential(ao.QuantStub(), *layers, ao.DeQuantStub()).eval()
    model.qconfig = ao.default_qconfig if isinstance(layers[0], nn.ConvTranspose2d) else ao.get_default_qconfig("x86")
    if fused:
        ao.fuse_modules(model, [["1", "2"]], inplace=True)
    ao.prepare(model, inplace=True)(x)
    return ao.convert(model)


LAYERS = {
    "linear": (lambda: nn.Linear(6, 5), (4, 6)),
    "conv1d": (lambda: nn.Conv1d(4, 6, 3, 2, 1, groups=2), (2, 4, 9)),
    "conv2d": (lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), bias=False), (2, 4, 7, 8)),
    "conv3d": (lambda: nn.Conv3d(2, 3, 2), (1, 2, 4, 4, 4)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 3, 3, 2, 1, 1), (2, 4, 5, 5)),
}


@pytest.mark.parametrize("form", ["traced", "scripted"])
@pytest.mark.parametrize(
    ("name", "fused"), [(name, fused) for name in LAYERS for fused in (0, 1) if name != "transposed" or not fused]
)
def test_static_layers(name, fused, form, tmp_path):
    make, shape = LAYERS[name]
    layer, x = make(), torch.randn(shape)
    model = statically([layer, nn.ReLU()][: 1 + fused], x, fused)
    assert_keeps_integers(check_script(model, x, form, tmp_path, within(model[1].scale)), layer.weight.numel())


class OnQuantized(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(torch.quantize_per_tensor(x, 0.03, 120, torch.quint8)).dequantize()


ONES, WEIGHT = torch.ones(4), torch.linspace(0.5, 1.5, 4)
FUNCTIONS = {
    "add": lambda q: OPS.add_relu(OPS.add(q, q.transpose(2, 3), 0.05, 100), q, 0.06, 10),
    "mul": lambda q: OPS.mul(q, q.permute(0, 1, 3, 2), 0.05, 128),
    "matmul": lambda q: OPS.matmul(q, q, 0.1, 128),
    "add number": lambda q: OPS.add_scalar(OPS.add(OPS.add_scalar(q, 0.5), 7.0), -12.0),
    "mul number": lambda q: OPS.mul_scalar(OPS.mul(q, 1.5), -0.7),
    "cat": lambda q: torch.cat([OPS.cat([q, q[:, :1]], 1, 0.04, 100), q], 1),
    "hardswish": lambda q: OPS.hardswish(q, 0.02, 30),
    "sigmoid": lambda q: OPS.sigmoid(q, 0.005, 0),
    "softmax": lambda q: OPS.softmax(q, 1, 1 / 256, 0),
    "relu6": lambda q: OPS.relu6(OPS.mul_scalar(q, 3.0), False),
    "leaky_relu": lambda q: OPS.leaky_relu(q, 0.1, False, 0.02, 30),
    "layer_norm": lambda q: OPS.layer_norm(q, [6], torch.ones(6), torch.zeros(6), 1e-5, 0.03, 128),
    "group_norm": lambda q: OPS.group_norm(q, 2, WEIGHT, ONES, 1e-5, 0.04, 100),
    "batch_norm": lambda q: OPS.batch_norm2d(q, WEIGHT, ONES, WEIGHT - 1, WEIGHT, 1e-5, 0.04, 100),
    "batch_norm_relu": lambda q: OPS.batch_norm2d_relu(q, WEIGHT, ONES, WEIGHT - 1, WEIGHT, 1e-5, 0.04, 100),
    "dropout": lambda q: OPS.dropout(q, 0.03, 120, 0.5, False),
    "views": lambda q: torch.cat(q.reshape(2, 2, 2, 36).transpose(1, 2).contiguous().flatten(1).chunk(2, 1)[::-1], 1),
    "in place": lambda q: F.hardtanh(q.clone().relu_(), 0, 1, True),
    "pooling": lambda q: F.adaptive_avg_pool2d(F.max_pool2d(q, 2), 2),
    "averages": lambda q: F.avg_pool2d(q, 3).mean(3),
    "resizing": lambda q: F.pad(F.interpolate(F.interpolate(q, scale_factor=2), (7, 7), mode="bilinear"), (1, 1)),
    "own scales": torch.sigmoid,
    "tanh": torch.tanh,
    "hardsigmoid": F.hardsigmoid,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_quantised_tensors(name, tmp_path):
    x = torch.randn(2, 4, 6, 6)
    step = FUNCTIONS[name](torch.quantize_per_tensor(x, 0.03, 120, torch.quint8)).q_scale()
    check_script(OnQuantized(FUNCTIONS[name]), x, "traced", tmp_path, within(step))


class Questions(nn.Module):
    def forward(self, x):
        q = torch.quantize_per_tensor(x, 0.25, -3, torch.qint8)
        rows = torch.quantize_per_channel(x, torch.tensor([0.5, 0.125]), torch.tensor([1, 2]), 0, torch.quint8)
        number = q.q_scale() + q.q_zero_point() + int(q.is_quantized) + int(x.is_quantized) + q.size(1)
        return q.int_repr(), rows.dequantize() + number


def test_questions_about_quantised_tensors(tmp_path):
    check_script(Questions(), torch.randn(2, 5), "scripted", tmp_path, assert_same)


@pytest.mark.parametrize(
    ("function", "message"), [(lambda q: q.flip(0).sort()[0], "quantised tensor"), (None, "is quantised")]
)
def test_what_is_not_translated_is_refused(function, message, tmp_path):
    module = OnQuantized(function) if function else quantized.Quantize(0.1, 0, torch.quint8)
    with pytest.raises(Refused, match=message):
        check_script(module, torch.randn(2, 3), "traced", tmp_path, None)


@pytest.mark.parametrize("form", ["traced", "scripted"])
@pytest.mark.parametrize("scale", [0, 1e-4, 1, 1e4])
def test_dynamic_linear_layers(scale, form, tmp_path):
    settings = {"0": ao.default_dynamic_qconfig, "1": ao.per_channel_dynamic_qconfig, "2": ao.float16_dynamic_qconfig}
    model = ao.quantize_dynamic(nn.Sequential(nn.Linear(16, 8), nn.Linear(8, 8, bias=False), nn.Linear(8, 4)), settings)
    last = fused_dynamic.LinearReLU(4, 4)
    last.set_weight_bias(torch.quantize_per_tensor(torch.randn(4, 4), 0.03, 0, torch.qint8), torch.randn(4))
    result = check_script(model.append(last), torch.randn(2, 3, 16) * scale, form, tmp_path, assert_same)
    assert operators_of(result).count("MatMulInteger") == 3


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(8, 8, 2, batch_first=True, bidirectional=True), nn.GRU(8, 8)
        self.lstm_cell, self.gru_cell = nn.LSTMCell(8, 8), nn.GRUCell(8, 8)

    def forward(self, x):
        return self.lstm(x), self.gru(x), self.lstm_cell(x[0]), self.gru_cell(x[0])


@pytest.mark.parametrize("form", ["traced", "scripted"])
def test_dynamic_recurrent_layers_are_as_close_as_the_backends(form, tmp_path):
    model, x, results = Recurrent().eval(), torch.randn(3, 5, 8), []
    for engine in ("x86", "qnnpack"):
        torch.backends.quantized.engine = engine
        dynamic = ao.quantize_dynamic(model)
        results.append(torch.cat([y.flatten() for y in torch.utils._pytree.tree_leaves(dynamic(x))]))
    gap = (results[0] - results[1]).abs().max().item()
    assert_keeps_integers(check_script(dynamic, x, form, tmp_path, within(gap)), 2000)


@pytest.mark.parametrize("engine", ["x86", "qnnpack"])
def test_quantisation_aware_training(engine, tmp_path):
    model, x = nn.Sequential(ao.QuantStub(), nn.Conv2d(3, 4, 3), ao.DeQuantStub()), torch.randn(2, 3, 6, 6)
    model.qconfig = ao.get_default_qat_qconfig(engine)
    ao.prepare_qat(model, inplace=True)(x)
    with pytest.raises(Refused, match="--training-mode eval"):
        check(model, (x,), "traced", tmp_path)
    step = model[1].activation_post_process.scale.item()
    assert_keeps_integers(
        check(model.apply(ao.disable_observer), (x * 2,), "traced", tmp_path, compare=within(step)), 108
    )


def test_pt2e(tmp_path):
    ops = torch.ops.quantized_decomposed
    weight, scales, zeros = torch.randn(4, 8), torch.rand(4) / 50 + 0.01, torch.zeros(4).long()

    def linear(x):
        scale, zero = ops.choose_qparams.tensor(x, 0, 255, 1e-7, torch.uint8)
        x = ops.quantize_per_tensor.tensor(x, scale, zero, 0, 255, torch.uint8)
        x = ops.dequantize_per_tensor.tensor(x, scale, zero, 0, 255, torch.uint8)
        integers = ops.quantize_per_channel(weight, scales, zeros, 0, -127, 127, torch.int8)
        y = F.linear(x, ops.dequantize_per_channel(integers, scales, zeros, 0, -127, 127, torch.int8))
        return ops.dequantize_per_tensor(
            ops.quantize_per_tensor(y, 0.05, 60, 0, 127, torch.uint8), 0.05, 60, 0, 127, torch.uint8
        )

    assert_keeps_integers(check(linear, (torch.randn(3, 8),), "exported", tmp_path, compare=within(0.05)), 32)


def test_torchaos_int8_weights(tmp_path):
    model = nn.Sequential(nn.Linear(32, 32))
    quantize_(model, Int8WeightOnlyConfig())
    assert_keeps_integers(check(model, (torch.randn(2, 32),), "exported", tmp_path), 1024)
