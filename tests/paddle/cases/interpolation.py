import numpy as np
import paddle
import paddle.nn.functional as F

from harness.cases import fed, floats
from harness.paddle_cases import api, old

SHAPES = {"linear": (5,), "bilinear": (5, 7), "bicubic": (5, 7), "nearest": (5, 7), "trilinear": (3, 4, 5)}


def image(mode):
    return floats(2, 3, *SHAPES[mode])


def resize(mode, x=None, **options):
    x = x or image(mode)
    options.setdefault("data_format", {3: "NCW", 4: "NCHW", 5: "NCDHW"}[x.value.ndim])
    return api(f"{mode}_interp/{mode}_interp_v2", F.interpolate, x, mode=mode, **options)


def first_generation(mode, **arguments):
    return old(f"{mode}_interp", X=image(mode), interp_method=mode, **arguments)


def like(x, other):
    return F.interpolate(x, paddle.shape(other)[2:], mode="bilinear")


CASES = [
    # align_mode 0 samples at the centres of pixels, and 1 at their corners. Old opsets have only the second.
    *(resize("bilinear", size=[8, 4], align_mode=mode) for mode in (0, 1)),
    *(resize("bilinear", scale_factor=[1.5, 0.7], align_mode=mode) for mode in (0, 1)),
    resize("bilinear", scale_factor=2, data_format="NHWC"),
    resize("bilinear", scale_factor=1.5, align_corners=True),
    resize("bilinear", scale_factor=1.1),
    resize("bilinear", floats(1, 1, 10, 10), scale_factor=0.7),
    resize("bilinear", size=[1, 3]),
    resize("bilinear", size=fed([1, 9], np.int32)),
    resize("bilinear", size=[fed([6], np.int32), 9]),
    resize("bilinear", scale_factor=fed([1.5, 2.2])),
    api("bilinear_interp/bilinear_interp_v2", like, image("bilinear"), floats(1, 1, 9, 4)),
    resize("linear", size=[1]),
    resize("linear", scale_factor=1.7, data_format="NWC"),
    resize("trilinear", size=[1, 6, 3]),
    resize("trilinear", scale_factor=2, align_corners=True),
    resize("bicubic", scale_factor=1.5),
    resize("bicubic", size=[1, 9]),
    resize("bicubic", size=[8, 4], align_corners=True),
    resize("nearest", scale_factor=2),
    resize("nearest", scale_factor=0.5),
    resize("nearest", scale_factor=1.1),
    resize("nearest", floats(1, 1, 100, 30), scale_factor=[0.29, 1.7]),
    resize("nearest", scale_factor=fed([1.5])),
    resize("nearest", floats(1, 2, 14, 26), size=[46, 22]),
    resize("nearest", floats(1, 2, 3, 4, 5), scale_factor=3),
    old("nearest_interp_v2", X=image("nearest"), interp_method="nearest", out_h=9, out_w=5),
    old("bilinear_interp", X=image("bilinear"), out_h=8, out_w=4),
    first_generation("bilinear", scale=1.5, align_corners=False, align_mode=0),
    first_generation("bilinear", scale=2.0, OutSize=fed([6, 9], np.int32), align_corners=False),
    first_generation("nearest", scale=1.5, align_corners=False),
    first_generation("nearest", Scale=fed([2.0])),
    first_generation("bicubic", scale=1.5, align_corners=False),
    first_generation("linear", out_w=8, align_corners=False, align_mode=0),
    first_generation("trilinear", out_d=2, out_h=6, out_w=7),
    first_generation("bilinear").refused("neither a scale nor an output size"),
]
