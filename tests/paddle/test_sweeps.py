"""Operators whose translation depends on sizes: converted once with dynamic ones, and run at many."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from harness.cases import Input
from harness.paddle_cases import IS_PIR, api, static_mode
from harness.program import convert
from harness.sweeps import image, signal, sweep, values, volume

LAYOUTS = {3: "NCW", 4: "NCHW", 5: "NCDHW"}


def scaled(mode, *factors, **options):
    return lambda x: [F.interpolate(x, None, by, mode, data_format=LAYOUTS[x.ndim], **options) for by in factors]


def sized(mode, **options):
    """To fixed sizes, and from a nearly fixed one to the dynamic one."""

    def resize(x):
        pairs = (x, [5, 12]), (x, [1, 3]), (x[:, :, :3, :7], paddle.shape(x)[2:].astype("int32"))
        return [F.interpolate(y, size, mode=mode, **options) for y, size in pairs]

    return resize


def pools(pool, *windows, **options):
    return lambda x: [pool(x, *window, **options) for window in windows]


def ones(*shape):
    return paddle.ones(shape)


def sampled(x):
    points = paddle.assign(np.linspace(-1.73217, 1.91043, 30, dtype="f").reshape(1, 3, 5, 2))
    return [
        F.grid_sample(x + 9, points, mode, padding, aligns)
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
        for aligns in (False, True)
    ]


def edge_phases(x):
    spectrum = paddle.fft.rfft(paddle.concat([x, x.flip(0)], -1) + 3.5)
    return paddle.atan2(paddle.imag(spectrum), paddle.real(spectrum))[:, :, -1]


def halved(x):
    return F.adaptive_avg_pool2d(x, [paddle.shape(x)[2] // 2 + 1, paddle.shape(x)[3] // 2 + 1])


MODES = ("bilinear", "nearest", "bicubic")
WINDOWS = [(2, 2, 0), (3, 2, 1), (3, 3, 1), (2, 5, 0), (2, 3, [0, 1, 1, 3]), (1, 2, 0)]
CASES = {
    **{f"{mode} down": (image, scaled(mode, [1.0, 0.7], [1.3, 0.29], [2.0, 0.5])) for mode in MODES},
    **{f"{mode} up": (image, scaled(mode, 1.1, 1.5, 1.7, [1.1, 2.2], 3)) for mode in MODES},
    **{f"{mode} to sizes": (image, sized(mode)) for mode in MODES},
    **{f"{mode} aligned": (image, sized(mode, align_corners=True)) for mode in ("bilinear", "bicubic")},
    "bilinear from corners": (image, scaled("bilinear", [1.0, 0.7], 1.1, 1.7, align_mode=1)),
    "linear": (signal, scaled("linear", 0.7, 1.1, 2.3)),
    "trilinear": (volume, scaled("trilinear", 1.1, 1.7)),
    "nearest volume": (volume, scaled("nearest", 1.1, 2.2)),
    "grids": (image, sampled),
    "max pool": (image, pools(F.max_pool2d, *WINDOWS, ceil_mode=True)),
    "max pool rounded down": (image, pools(F.max_pool2d, (2, 2, 0), (3, 3, 0), (3, 2, 1))),
    "max pool with places": (image, pools(F.max_pool2d, (3, 2, 1), (3, 3, 1), ceil_mode=IS_PIR, return_mask=True)),
    "average": (image, pools(F.avg_pool2d, *WINDOWS, ceil_mode=True)),
    "average rounded down": (image, pools(F.avg_pool2d, (2, 2, 0), (3, 3, 0), (3, 2, 1))),
    "average with padding": (image, pools(F.avg_pool2d, *WINDOWS, ceil_mode=True, exclusive=False)),
    "padded average rounded down": (image, pools(F.avg_pool2d, (3, 3, 0), (4, 3, 1), exclusive=False)),
    "same pools": (image, lambda x: [p(x, k, 3, "SAME") for p in (F.max_pool2d, F.avg_pool2d) for k in (2, 3, 4)]),
    "adaptive": (image, lambda x: [F.adaptive_avg_pool2d(x, [3, 7]), *F.adaptive_max_pool2d(x, [3, 7], True)]),
    **({"adaptive to dynamic sizes": (image, halved)} if IS_PIR else {}),
    "same convolution": (image, lambda x: [F.conv2d(x, ones(1, 2, 2, 4), None, s, "SAME") for s in (1, 2, 3)]),
    "transposed": (image, lambda x: [F.conv2d_transpose(x, ones(2, 1, 3, 4), None, 2, p) for p in ("SAME", 1)]),
    "rfft": (signal, lambda x: paddle.as_real(paddle.fft.rfft(x + 3.5, norm="ortho"))),
    "edge phases": (signal, edge_phases),
    "rearranged": (signal, lambda x: [x.roll(5, -1), x.flip(-1), x[:, :, -5:], x[:, :, ::-2], x.cumsum(-1)]),
    "squeezed": (signal, lambda x: x.squeeze(2).sum(-1)),
}


@pytest.mark.parametrize("name", CASES)
def test_dynamic_sizes(name, tmp_path):
    shape_at, function = CASES[name]
    source, _ = api("", function, Input(values(shape_at(23)), fixed_axes=(0, 1))).save(tmp_path, True, False)
    model = convert(source, tmp_path / "model.onnx")
    executor = paddle.static.Executor(paddle.CPUPlace())
    with static_mode():
        program, (feed,), fetches = paddle.static.load_inference_model(str(source.with_suffix("")), executor)

        def reference(x):
            try:
                results = executor.run(program, {feed: x}, fetches)
            except (RuntimeError, ValueError):
                return None
            return results if all(y.size for y in results) else None

        sweep(model, reference, shape_at)
