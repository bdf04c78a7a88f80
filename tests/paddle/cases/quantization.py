"""Quantised models."""

import numpy as np
from paddle import _C_ops

from harness.cases import Fixed, floats, ints
from harness.paddle_cases import api, old, renamed

ONE, EACH = np.float32([1.5]), np.float32([0.5, 1.5, 3])
X = floats(2, Fixed(3), 4)
LEVELS = ints(2, Fixed(3), 4, low=-127, high=127, dtype=np.float32)


def linear(name, x, scale, axis=-1, bits=8, rounding=0, observes=False):
    def call(x, scale, zero, state):
        highest = 2 ** (bits - 1) - 1
        return getattr(_C_ops, name)(
            x, scale, zero, state, state, axis, bits, -highest - 1, highest, rounding, True, observes
        )[0]

    return api(f"{name}/", call, x, scale, np.zeros_like(scale), ONE)


def dequantized(x, scale, axis=-1):
    """Paddle 3's executor runs this operator with the kernel that quantises."""
    return linear("dequantize_linear", x, scale, axis).defined_as(lambda x: x * scale[:, None] / np.float32(127))


def old_linear(name, x, scale, **attributes):
    return old(name, "Y", X=x, Scale=scale, ZeroPoint=np.zeros_like(scale), is_test=True, **attributes)


def in_place(name, case):
    case = case.edited(renamed(name, f"{name}_"))
    case.ops = [f"{op}_" for op in case.ops]
    return case


CASES = [
    linear("quantize_linear", X, ONE),
    linear("quantize_linear", X, ONE, bits=4, rounding=1),
    linear("quantize_linear", X, EACH, axis=1),
    linear("quantize_linear", X, ONE, observes=True),
    linear("quantize_linear", X, ONE, bits=16).refused("16 bits are not supported"),
    in_place("quantize_linear", linear("quantize_linear", X, ONE)),
    dequantized(LEVELS, ONE),
    dequantized(LEVELS, EACH, axis=1),
    in_place("dequantize_linear", dequantized(LEVELS, ONE)),
    old_linear("quantize_linear", X, ONE, quant_axis=-1),
    old_linear("quantize_linear", X, EACH, quant_axis=1, bit_length=4),
    old_linear("dequantize_linear", LEVELS, ONE, quant_axis=-1),
    old_linear("dequantize_linear", LEVELS, EACH, quant_axis=1),
    api("fake_quantize_dequantize_abs_max/", lambda x: _C_ops.fake_quantize_dequantize_abs_max(x, 8, 1), X),
    old("fake_quantize_dequantize_abs_max", "Out OutScale", X=X, bit_length=6),
    api(
        "fake_channel_wise_quantize_dequantize_abs_max/",
        lambda x: _C_ops.fake_channel_wise_quantize_dequantize_abs_max(x, 8, 1, 1),
        X,
    ),
    old("fake_channel_wise_quantize_dequantize_abs_max", "Out OutScale", X=floats(Fixed(3), 4, 2)),
    old("fake_quantize_dequantize_moving_average_abs_max", X=X, InScale=ONE, is_test=True),
    old("moving_average_abs_max_scale", X=X, is_test=True),
]
