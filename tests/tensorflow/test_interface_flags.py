"""The flags that choose, shape and name a result's inputs and outputs."""

import numpy as np
import pytest
import tensorflow as tf

from harness.program import assert_same, convert, netgraft, netgraft_json, operators_of, refusal, run, shape_of
from harness.saved_models import graph_mode, sample, v1

KERNEL = sample(3, 3, 3, 2)


def features_of(image):
    return tf.nn.conv2d(image, KERNEL, 2, "SAME", name="features")


@pytest.fixture
def source(tmp_path):
    with graph_mode() as session:
        scale = v1.placeholder(tf.float32, [], "scale")
        tf.multiply(features_of(v1.placeholder(tf.float32, [None, None, None, 3], "image")), scale, "scaled")
        (tmp_path / "graph.pb").write_bytes(session.graph_def.SerializeToString())
    return tmp_path / "graph.pb"


def interface(source, *flags):
    graph = convert(source, source.with_suffix(".onnx"), *flags).graph
    return {info.name: shape_of(info) for info in [*graph.input, *graph.output]}


@pytest.mark.parametrize(
    ("flags", "image", "scaled"),
    [
        (["--batch-size", 8, "--input-size", 9], [8, 9, 9, 3], [8, 5, 5, 2]),
        (["--batch-size", "N", "--input-size", 4], ["N", 4, 4, 3], ["N", 2, 2, 2]),
        (["--input-shapes", "image:[1,6,8,3]"], [1, 6, 8, 3], [1, 3, 4, 2]),
        (["--input-shapes", "image:0:[B, 6, 8, 3]", "scale:[]"], ["B", 6, 8, 3], ["B", 3, 4, 2]),
        (["--input-shapes", "[]", "[2,6,8,3]"], [2, 6, 8, 3], [2, 3, 4, 2]),
        (["--input-shapes", "image:[1,6,8,3]", "--layout", "nchw"], [1, 3, 6, 8], [1, 2, 3, 4]),
        (["--batch-size=2", "--input-size", 2], [2, 2, 2, 3], [2, 1, 1, 2]),
    ],
)
def test_shapes(source, flags, image, scaled):
    assert interface(source, *flags) == {"scale:0": [], "image:0": image, "scaled:0": scaled}


def test_channels_first_needs_no_transpose(source):
    model = convert(source, source.with_suffix(".onnx"), "--layout", "nchw", "--set", "scale=2")
    image = sample(2, 6, 7, 3)
    assert "Transpose" not in operators_of(model)
    assert_same(run(model, [image.transpose(0, 3, 1, 2)]), [np.transpose(features_of(image) * 2, (0, 3, 1, 2))])


@pytest.mark.parametrize(
    ("stated", "layout", "sized"),
    [
        ([1, None, None, None], "NCHW", [1, "image_dim1", 8, 8]),
        ([1, None, None, None], "NHWC", [1, 8, 8, "image_dim3"]),
        ([1, 64, 32, 32], "NHWC", [1, 8, 8, 32]),
    ],
)
def test_the_layers_tell_the_layout_where_the_shape_does_not(tmp_path, stated, layout, sized):
    with graph_mode() as session:
        tf.nn.max_pool2d(v1.placeholder(tf.float32, stated, "image"), 2, 2, "VALID", layout)
        (tmp_path / "graph.pb").write_bytes(session.graph_def.SerializeToString())
    assert interface(tmp_path / "graph.pb", "--input-size", 8)["image:0"] == sized


@pytest.mark.parametrize("target", [[1, -1], [1, 12]])
def test_a_batch_size_that_a_reshape_holds_is_repaired(tmp_path, target):
    with graph_mode() as session:
        tf.nn.softmax(tf.reshape(v1.placeholder(tf.float32, [1, 3, 4], "x"), target))
        (tmp_path / "graph.pb").write_bytes(session.graph_def.SerializeToString())
    x = sample(5, 3, 4)
    model = convert(tmp_path / "graph.pb", tmp_path / "m.onnx", "--batch-size", 5)
    assert_same(run(model, [x]), [tf.nn.softmax(x.reshape(5, 12)).numpy()])


def test_cutting_and_renaming(source):
    assert list(interface(source, "--outputs", "features")) == ["image:0", "features:0"]
    cut = interface(source, "--inputs", "features", "scale", "--rename", "features=x", "scaled:0=y")
    assert list(cut) == ["x", "scale:0", "y"]
    assert cut["x"][3] == 2


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--outputs", "featurs"], 1, "features"),
        (["--input-shapes", "img:[1]"], 1, "'image:0'"),
        (["--input-shapes", "image:[1,2]"], 1, "can't have the shape"),
        (["--input-shapes", "image:[1,8,8,5]"], 1, "features"),
        (["--set", "scale=fast"], 1, "'fast' is not of type float32"),
        (["--rename", "image=scaled:0"], 1, "scaled:0"),
        (["--input-shapes", "image:[1,"], 2, "--input-shapes"),
        (["--batch-size", "0"], 2, "at least 1"),
        (["--opset", "99"], 2, "--opset"),
        (["--input", "x"], 2, "write it out"),
        (["--frobnicate"], 2, "no flag"),
    ],
)
def test_mistakes(source, flags, status, cause):
    assert cause in refusal(source, source.with_suffix(".onnx"), *flags, status=status)


def test_unsupported_operators_are_listed_at_once_and_can_be_cut_off(tmp_path):
    with graph_mode() as session:
        x = tf.negative(v1.placeholder(tf.float32, [2, 2], "x"), "before")
        tf.math.bessel_i0e(tf.linalg.sqrtm(tf.linalg.sqrtm(x, "first")))
        (tmp_path / "graph.pb").write_bytes(session.graph_def.SerializeToString())
    failure = netgraft_json("convert", tmp_path / "graph.pb", "-o", tmp_path / "m.onnx", status=1)
    listed = {entry["op"]: (entry["count"], entry["example"]) for entry in failure["unsupported"]}
    assert listed["MatrixSquareRoot"] == (2, "first")
    assert listed["BesselI0e"][0] == 1
    assert all(word in failure["error"] for word in ("graph.pb", "MatrixSquareRoot", "BesselI0e", "first"))
    netgraft("convert", tmp_path / "graph.pb", "-o", tmp_path / "m.onnx", "--outputs", "before")
