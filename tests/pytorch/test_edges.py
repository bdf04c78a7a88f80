"""Values and sizes at which the obvious translation parts from PyTorch."""

import numpy as np
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from torch.nn import functional as F

from harness.program import operators_of, run
from harness.torch_cases import check, converted, save

NAN, INF = torch.nan, torch.inf


def identical(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def each_close(actual, expected):
    """A small element counts as much as a large one."""
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-3 if wanted.dtype == np.float16 else 1e-4, strict=True)


@pytest.mark.parametrize("length", [2, 64, 512, 400, 4100])
def test_the_phase_of_real_bins(length, tmp_path):
    def phases(x):
        planes = torch.fft.rfft2(x.reshape(4, 8, length))[:, ::4].angle()
        spectra = torch.fft.rfft(x), torch.fft.fft(x), torch.fft.fft(torch.complex(x, torch.zeros_like(x)))
        return *(y[..., :: length // 2].angle() for y in spectra), planes[..., :: length // 2]

    def same_angles(actual, expected):
        # PyTorch's own transform of complex numbers may leave a zero of either sign.
        identical([np.round(y, 4) for y in actual[:2]], [np.round(y, 4) for y in expected[:2]])
        if length in (64, 512):
            identical([np.round(y, 4) for y in actual[2:]], [np.round(abs(y), 4) for y in expected[2:]])

    check(phases, [torch.randn(32, length)], "traced", tmp_path, compare=same_angles)


def test_the_angle_of_real_numbers(tmp_path):
    check(torch.angle, [torch.tensor([-0.0, 0, -2, 3, NAN, -INF])], "traced", tmp_path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_nan_to_num_gives_the_limits_of_its_type(dtype, tmp_path):
    x = torch.tensor([NAN, INF, -INF, 1.5])
    check(lambda x: x.to(dtype).nan_to_num().double(), [x], "traced", tmp_path, compare=identical)


def quantized(x, scale=0.023):
    return torch.fake_quantize_per_tensor_affine(x, scale, 10, 0, 255)


HALVES = (torch.arange(-10, 246).reshape(1, 4, 8, 8) + 0.5) * 0.023
QUANTIZATIONS = {
    "an input": quantized,
    "by channel": lambda x: torch.fake_quantize_per_channel_affine(
        x, torch.full([4], 0.023), torch.zeros(4, dtype=torch.int32), 1, -128, 127
    ),
    "after pooling": lambda x: quantized(F.avg_pool2d(quantized(x * x.cos()), 2, 1)),
    "after padded pooling": lambda x: quantized(F.avg_pool2d(quantized(x * x.cos()), (2, 3), 1, 1, False, False)),
    "after a mean of two": lambda x: quantized((quantized(x) + quantized(x.flip(3) * 0.7)) / 2),
    "at twice the step": lambda x: quantized(quantized(x).relu(), 0.046),
    "weights": lambda x: x * quantized(HALVES),
    "float16": lambda x: quantized(x.half()),
}


@pytest.mark.parametrize("name", QUANTIZATIONS)
def test_fake_quantization_of_halves(name, tmp_path):
    check(QUANTIZATIONS[name], [HALVES], "traced", tmp_path, compare=identical)


def test_a_quantized_layer_stays_next_to_its_pair(tmp_path):
    weight = torch.randn(4, 4, 1, 1)
    model = check(lambda x: quantized(F.conv2d(x, weight).relu()), [HALVES], "traced", tmp_path)
    assert operators_of(model) == ["Conv", "Relu", "QuantizeLinear", "DequantizeLinear"]


EXTREMES = {
    "erfc": (torch.erfc, torch.linspace(-3, 9, 97)),
    "hypot": (lambda x: torch.hypot(x, x.roll(1)), torch.tensor([3e-30, 4e-30, 0, 0, 3e30, 4e30, INF, INF])),
    "lerp": (lambda x: (x.lerp(x.flip(0), 1.0), x.lerp(x.flip(0), x.clamp(0, 1))), torch.tensor([1e10, 0.25, 3])),
    "float16 by a tiny number": (lambda x: (x * 1e-8, x / 1e5), torch.tensor([6e4, 3e4]).half()),
    "float16 by a huge number": (lambda x: (x * 1e5, x / 1e-8), torch.tensor([1e-4, 0]).half()),
    "moments of many float16": (lambda x: (x.var(), x.nanmean()), torch.linspace(-2, 3, 70000).half()),
    "mean of nothing": (lambda x: x[x > 5].mean(), torch.ones(3)),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_values(name, tmp_path):
    function, x = EXTREMES[name]
    check(function, [x], "traced", tmp_path, compare=each_close)


@pytest.mark.parametrize("aligns", [False, True])
def test_points_between_two_pixels(aligns, tmp_path):
    points = torch.cartesian_prod(*[torch.arange(-24, 25) / 8] * 2)[None, None]
    paddings = "zeros", "border", "reflection"
    x = torch.randn(1, 1, 5, 4)
    check(lambda x: [F.grid_sample(x, points, "nearest", way, aligns) for way in paddings], [x], "traced", tmp_path)


def test_squeeze_of_a_size_that_depends_on_data(tmp_path):
    one, two = torch.tensor([[1.0, 2], [-1, 3]]), torch.tensor([[1.0, 2], [4, 3]])
    check(lambda x: x[x[:, 0] > 0].squeeze(0) * 2, [one], "traced", tmp_path, others=[[two]])


class LastPart(torch.nn.Module):
    def __init__(self, by_length):
        super().__init__()
        self.by_length = by_length

    def forward(self, x):
        if self.by_length:
            _, last = x.split(3)
            return last
        return x.chunk(3)[-1]


@pytest.mark.parametrize(("by_length", "fitting", "others"), [(True, [4, 6], [3, 7]), (False, [3, 5, 7], [2, 4])])
def test_the_runtime_stops_at_another_number_of_parts(by_length, fitting, others, tmp_path):
    save(LastPart(by_length), [], "scripted", tmp_path / "model.pt")
    model = converted(tmp_path / "model.pt", "--input-shapes", "[N]")
    for size in fitting:
        x = torch.randn(size)
        identical(run(model, [x.numpy()]), [LastPart(by_length)(x).numpy()])
    for size in others:
        with pytest.raises((Fail, InvalidArgument)):
            run(model, [np.ones(size, np.float32)])


def test_a_number_wraps_in_a_comparison_with_a_narrow_type(tmp_path):
    x = torch.tensor([0, 44, 255], dtype=torch.uint8)
    check(lambda x: (x != -1, x < 256, x == 300, x.to(torch.int8) >= 200), [x], "exported", tmp_path)


def test_logarithms_are_exact_at_powers(tmp_path):
    def program(x, y):
        return x.log2().floor(), x.log2().ceil(), y.log10().floor(), y.log10().ceil()

    twos = torch.tensor([0, torch.inf, 1e-40, 3e38, *(2.0**k for k in range(-100, 100))])
    check(program, [twos, torch.tensor([10.0**k for k in range(-20, 20)])], "exported", tmp_path)


def test_a_small_sigmoid_keeps_its_digits_before_a_logarithm(tmp_path):
    check(lambda x: (x.sigmoid() + 1e-12).log(), [torch.tensor([-100.0, -20, -17, -15, 0, 100])], "exported", tmp_path)
