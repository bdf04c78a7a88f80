"""Pooling and resizing of integers, which must match to the last bit."""

import pytest
import torch
import torch.nn.functional as F

from harness.torch_cases import Function, check


@pytest.mark.parametrize("size", [(5, 7), (13, 30), (40, 11), (2, 3)])
def test_bytes_are_resized_in_fixed_point(size, tmp_path):
    x = torch.randint(0, 256, (2, 3, 13, 11), dtype=torch.uint8)
    x[0, 0] = 255
    check(Function(lambda x: F.interpolate(x, size, mode="bilinear", antialias=True)), [x], "traced", tmp_path)


def test_averages_round_towards_zero(tmp_path):
    def program(x):
        return F.avg_pool1d(x[0], 2), F.avg_pool2d(x, (3, 2), (2, 1)), F.avg_pool2d(x[0], 2, divisor_override=3)

    check(Function(program), [torch.randint(-(2**40), 2**40, (1, 2, 8, 7))], "traced", tmp_path)
