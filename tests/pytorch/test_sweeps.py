"""Operators whose translation depends on sizes: converted once with dynamic ones, and run at many."""

import pytest
import torch
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

from harness.sweeps import image, signal, sweep, values, volume
from harness.torch_cases import Function, as_arrays, check, converted


def scaled(mode, *factors, **options):
    return lambda x: [F.interpolate(x, scale_factor=factor, mode=mode, **options) for factor in factors]


def sized(mode, size, **options):
    """To a fixed size, and from a nearly fixed one to the dynamic one."""
    return lambda x: [
        F.interpolate(y, to, mode=mode, **options) for y, to in ((x, size), (x[..., :3, :7], x.shape[2:]))
    ]


def pools(pool, *windows, **options):
    return lambda x: [pool(x, *window, **options) for window in windows]


def dilated(x):
    """The place of the maximum of nothing is not defined."""
    found = pools(F.max_pool1d, (2, 3, 1, 3), (3, 4, 1, 2), ceil_mode=True, return_indices=True)(x)
    return [(y, places * y.isfinite()) for y, places in found]


def centred(x):
    return x + 3.5


def edge_phases(spectrum, last):
    return spectrum[..., 0].angle(), spectrum[..., last].angle()


def sampled(x):
    theta = torch.tensor([[[1.3, 0.2, 0.1013], [-0.3, 1.4, 0.2071]]])
    results = []
    for aligns in (False, True):
        results.append(F.affine_grid(theta, x.shape, aligns))
        for padding in ("zeros", "border", "reflection"):
            results += [F.grid_sample(x + 9, FEW_POINTS, mode, padding, aligns) for mode in MODES]
    return results


FEW_POINTS = torch.linspace(-1.73217, 1.91043, 30).reshape(1, 3, 5, 2)
MODES = ("bilinear", "nearest", "bicubic")
WINDOWS = [(2, 2, 0), (3, 2, 1), (3, 3, 1), (2, 3, 0), (4, 3, 2), (1, 2, 0)]
CASES = {
    **{f"{mode} down": (image, scaled(mode, (1, 0.7), (1.3, 0.29), (2, 0.5))) for mode in (*MODES, "nearest-exact")},
    **{f"{mode} up": (image, scaled(mode, 1.1, 1.5, 1.7, 2.2, 3)) for mode in (*MODES, "nearest-exact")},
    **{f"{mode} to sizes": (image, sized(mode, (5, 12))) for mode in (*MODES, "nearest-exact", "area")},
    **{f"{mode} aligned": (image, sized(mode, (1, 12), align_corners=True)) for mode in ("bilinear", "bicubic")},
    **{f"{mode} antialiased": (image, scaled(mode, (1.1, 0.7), antialias=True)) for mode in ("bilinear", "bicubic")},
    "area by scale": (image, scaled("area", (1.5, 0.7))),
    "linear": (signal, scaled("linear", 0.7, 1.1, 2.3)),
    "nearest signal": (signal, scaled("nearest", 0.7, 1.1, 2.2, 7)),
    "trilinear": (volume, scaled("trilinear", 1.1, 1.7)),
    "nearest volume": (volume, scaled("nearest", 1.1, 2.2)),
    "grids": (image, sampled),
    "max pool": (image, pools(F.max_pool2d, *WINDOWS, ceil_mode=True, return_indices=True)),
    "max pool of little": (image, pools(F.max_pool2d, (3, 2, 1), (3, 3, 1), (1, 2, 0), ceil_mode=True)),
    "dilated max pool": (signal, dilated),
    "average": (image, pools(F.avg_pool2d, *WINDOWS, ceil_mode=True)),
    "average inside": (image, pools(F.avg_pool2d, *WINDOWS, ceil_mode=True, count_include_pad=False)),
    "average with divisor": (image, pools(F.avg_pool2d, *WINDOWS, ceil_mode=True, divisor_override=5)),
    "adaptive average": (image, pools(F.adaptive_avg_pool2d, [(3, 7)], [(None, 2)], [1])),
    "adaptive maximum": (image, pools(F.adaptive_max_pool2d, [(3, 7)], [1], return_indices=True)),
    "unfold and fold": (image, lambda x: F.fold(F.unfold(x, 3, 1, 1, 2), x.shape[2:], 3, 1, 1, 2)),
    "same convolution": (image, lambda x: F.conv2d(x, torch.ones(1, 2, 2, 4), padding="same", dilation=(1, 2))),
    "transposed": (image, lambda x: F.conv_transpose2d(x, torch.ones(2, 1, 3, 3), None, 2, 1, (1, 2), 1, (1, 3))),
    "pads": (signal, lambda x: [F.pad(x, (1, 1), "circular"), F.pad(x, (3, -1), "replicate"), F.pad(x, (2, -1))]),
    "rfft": (signal, lambda x: torch.view_as_real(torch.fft.rfft(centred(x), norm="ortho"))),
    "irfft": (signal, lambda x: torch.fft.irfft(torch.complex(centred(x), x.flip(-1) + 3))),
    "fft of a length": (signal, lambda x: torch.view_as_real(torch.fft.ifft(torch.fft.fft(centred(x), 16), 11))),
    "edge phases": (signal, lambda x: edge_phases(torch.fft.rfft(centred(torch.cat([x, x.flip(0)], -1))), -1)),
    "shifts": (signal, lambda x: [torch.fft.fftshift(x), torch.fft.ifftshift(x), x.roll(5, -1), x.flip(-1)]),
    "scans": (signal, lambda x: [x.cummax(-1), x.cummin(-1), (x / x.roll(1, -1)).cumprod(-1), x.diff()]),
    "order": (signal, lambda x: [x.sort(stable=True), x.median(-1)[0], x.argmax(-1)]),
    "moments": (signal, lambda x: [x.var(-1), x.std(-1, correction=0), x.mean(-1), x.logsumexp(-1)]),
    "slices": (signal, lambda x: [x[..., -5:], x[..., 3:-2:2], x[..., 7:], x.tensor_split(3, -1), x.repeat(1, 1, 2)]),
    "diagonals": (image, lambda x: [x.diagonal(2, -2, -1), x.diagonal(-3, -2, -1), x.tril(2), x.triu(-1)]),
    "ranges": (
        signal,
        lambda x: [torch.linspace(1, 2, x.size(-1)), torch.hann_window(x.size(-1)), torch.arange(1, x.size(-1), 0.7)],
    ),
    "selection": (signal, lambda x: [x[x > -3.01].mean(), x[x > -3.1].sum(), x[x > -3.1].var()]),
}


def sweep_trace(name, folder, *flags):
    shape_at, function = CASES[name]
    example = torch.from_numpy(values(shape_at(23)))
    trace = torch.jit.trace(Function(lambda x: tuple(tree_leaves(function(x)))), example, check_trace=False)
    trace.save(str(folder / "model.pt"))

    def reference(x):
        try:
            with torch.jit.optimized_execution(False):
                return as_arrays(trace(torch.from_numpy(x)))
        except RuntimeError:
            return None

    shape = ",".join([*map(str, example.shape[:2]), *"DHW"[5 - example.dim() :]])
    sweep(
        converted(folder / "model.pt", "--input-shapes", f"[{shape}]", "--keep-constants", *flags), reference, shape_at
    )


@pytest.mark.parametrize("name", CASES)
def test_dynamic_sizes(name, tmp_path):
    sweep_trace(name, tmp_path)


@pytest.mark.parametrize("opset", [11, 25])
@pytest.mark.parametrize("name", ["bilinear down", "bilinear up", "average", "average inside", "max pool of little"])
def test_dynamic_sizes_in_other_opsets(name, opset, tmp_path):
    sweep_trace(name, tmp_path, "--opset", opset)


@pytest.mark.parametrize("mode", MODES)
def test_fixed_sizes_that_a_scale_keeps_or_rounds(mode, tmp_path):
    shapes = [(5, 5), (10, 4), (1, 9), (2, 90), (3, 170), (130, 4)]
    inputs = [torch.from_numpy(values((1, 2, *shape))) for shape in shapes]
    resize = scaled(mode, 1.1, (1.2, 0.7), 2.2)
    check(lambda *images: [y for x in images for y in resize(x)], inputs, "traced", tmp_path)
