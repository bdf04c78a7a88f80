"""Caffe's pooling sizes and averages, for every small window, in every opset."""

import numpy as np
import pytest

from harness.caffe_cases import inputs_text, layer_text, run_caffe, saved_net
from harness.cases import weights
from harness.program import OPSETS, assert_same, convert, run, session_for, shape_of

# Caffe divides by zero where an average has no padding and a stride that is longer than its kernel.
WINDOWS = [
    (method, kernel, stride, pad)
    for method in ("MAX", "AVE")
    for kernel in range(1, 5)
    for stride in range(1, 5)
    for pad in range(kernel)
    if method == "MAX" or pad or stride <= kernel
]
LAYERS = "".join(
    layer_text("Pooling", f"pool: {method} kernel_size: {kernel} stride: {stride} pad: {pad}", tops=f"y{number}")
    for number, (method, kernel, stride, pad) in enumerate(WINDOWS)
)
# Between them they have every remainder of every stride.
IMAGES = [weights(1, 2, height, width) for height, width in ((4, 5), (6, 7))]


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pooling")
    source = saved_net(folder, inputs_text(x=IMAGES[0].shape) + LAYERS)
    return source, [run_caffe(folder, {"x": image}) for image in IMAGES]


@pytest.mark.parametrize("opset", OPSETS)
def test_fixed_sizes(opset, pooled, tmp_path):
    source, results = pooled
    for image, expected in zip(IMAGES, results, strict=True):
        model = convert(source, tmp_path / "net.onnx", "--opset", opset, "--input-shapes", f"x:{list(image.shape)}")
        assert [shape_of(output) for output in model.graph.output] == [list(np.shape(y)) for y in expected]
        assert_same(run(model, [image]), expected)


@pytest.mark.parametrize("opset", OPSETS)
def test_one_model_serves_every_size(opset, pooled, tmp_path):
    source, results = pooled
    session = session_for(convert(source, tmp_path / "net.onnx", "--opset", opset, "--input-shapes", "x:[1,2,H,W]"))
    for image, expected in zip(IMAGES, results, strict=True):
        assert_same(run(session, [image]), expected)
