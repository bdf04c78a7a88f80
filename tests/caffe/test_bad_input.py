"""Files as people save them, and files that are broken."""

import random

import numpy as np
import pytest

from harness.caffe_cases import layer_text, saved_net
from harness.caffemodel import caffemodel, field, shape_field
from harness.cases import weights
from harness.program import convert, netgraft, refusal, run

CLEAN = """\
name: "net"
input: "data"
input_shape { dim: 1 dim: 2 dim: 5 dim: 5 }
layer {
  name: "conv1"
  type: "Convolution"
  bottom: "data"
  top: "conv1"
  convolution_param {
    num_output: 3
    kernel_size: 3
    bias_term: true
  }
}
layer {
  name: "relu1"
  type: "ReLU"
  bottom: "conv1"
  top: "conv1"
  relu_param { negative_slope: 0.25 }
}
"""
KERNELS, BIAS = weights(3, 2, 3, 3), weights(3)
WEIGHTS = {"conv1": [KERNELS, BIAS]}

SPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace("  ", "\t"),
    "comments": "# сеть {\n" + CLEAN.replace("\n", ' # 卷积层 " }\n'),
    "comments that aren't UTF-8": "# 卷积层\n".encode("gbk") + CLEAN.encode() + b"# caf\xe9",
    "colons": CLEAN.replace(" {", ": {"),
    "one line": " ".join(CLEAN.split()).replace(": ", ":"),
    "angle brackets": CLEAN.replace("{", "<").replace("}", ">"),
    "single quotes": CLEAN.replace('"', "'"),
    "separators": CLEAN.replace('"\n', '",\n').replace("3\n", "3;\n"),
    "lists": CLEAN.replace("dim: 1 dim: 2 dim: 5 dim: 5", "dim: [1, 2, 5, 5]")
    .replace("layer {", "layer [{", 1)
    .replace("}\nlayer {", "}, {")
    + "]",
    "joined and escaped strings": CLEAN.replace('name: "conv1"', r'name: "co" "nv\061"'),
    "numbers": CLEAN.replace("0.25", "25e-2f").replace("num_output: 3", "num_output: 0x3").replace("true", "True"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling_changes_nothing(spelling, tmp_path):
    expected = convert(saved_net(tmp_path, CLEAN, WEIGHTS), tmp_path / "clean.onnx")
    assert convert(saved_net(tmp_path, SPELLINGS[spelling]), tmp_path / "other.onnx") == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_output: 3", "num_output 3", "line 10, column 16: expected ':' or '{' after 'num_output'"),
        ("num_output: 3", "num_output = 3", "line 10, column 16"),
        ("num_output: 3", "num_output\uff1a3", "line 10, column 15"),
        ('top: "conv1"\n  conv', 'top: "conv1\n  conv', "line 8, column 14"),
        ('name: "net"', 'name: "net" }', "line 1, column 13"),
        ("0.25 }", "0.25", "the '}' that ends 'layer' of line 15"),
        ("0.25", "", "line 20, column 33: expected a value for 'negative_slope'"),
        ("relu_param", "} layer_param", "line 21, column 1"),
        ("num_output: 3", "num_output: 3.5", "'num_output' should be an integer"),
        ("num_output: 3", "num_output: 3 num_output: 4", "'num_output' is given 2 times"),
        ("num_output: 3", "", "it needs 'num_output'"),
        ("kernel_size: 3", "kernel_size: 3 strid: 2", "strid"),
        ("true", "yes", "'bias_term' should be true or false"),
        ('bottom: "data"', 'bottom: "dat"', "layer 'conv1' (Convolution, line 4): its bottom 'dat' is neither"),
        ('bottom: "conv1"', 'bottom: "data"', "its top 'conv1' was already made"),
        ('bottom: "data"', "", "it has 0 bottoms, but needs 1"),
        ('type: "ReLU"', "", "line 15: layer 'relu1' has no type"),
        ('type: "ReLU"', 'type: "Region"', "Region (1 node, such as 'relu1')"),
        ("input_shape { dim: 1 dim: 2 dim: 5 dim: 5 }", "input_dim: [2, 5, 5]", "each takes four"),
    ],
)
def test_a_mistake_in_the_prototxt_is_located(old, new, message, tmp_path):
    assert old in CLEAN
    error = refusal(saved_net(tmp_path, CLEAN.replace(old, new), WEIGHTS), tmp_path / "net.onnx")
    assert "net.prototxt" in error
    assert message in error


MISFITS = {
    "no file": (
        None,
        "there is no 'net.caffemodel' beside the prototxt, nor another caffemodel that fits; "
        "name the file with --weights",
    ),
    "another name": (
        {"conv_1": [KERNELS, BIAS]},
        "'net.caffemodel' has none under that name (it has unused ones under 'conv_1')",
    ),
    "no bias": ({"conv1": [KERNELS]}, "its weights lack blob 1"),
    "another shape": ({"conv1": [KERNELS.reshape(2, 3, 3, 3), BIAS]}, "blob 0 of its weights has shape [2,3,3,3]"),
}


@pytest.mark.parametrize("misfit", MISFITS)
def test_weights_that_do_not_fit_are_named_and_filled_in_only_on_request(misfit, tmp_path):
    blobs, message = MISFITS[misfit]
    source = saved_net(tmp_path, CLEAN, blobs)
    error = refusal(source, tmp_path / "net.onnx")
    assert "'conv1'" in error
    assert message in error

    model = convert(source, tmp_path / "net.onnx", "--random-weights")
    assert "netgraft.random_weights" in [entry.key for entry in model.metadata_props]
    assert convert(source, tmp_path / "again.onnx", "--random-weights") == model
    assert np.ptp(run(model, [weights(1, 2, 5, 5)])[0][0, 0]) > 0


def test_only_the_layers_that_are_converted_need_weights(tmp_path):
    source = saved_net(tmp_path, CLEAN + layer_text("InnerProduct", "num_output: 2", "conv1", "new_head"), WEIGHTS)
    assert "new_head" in refusal(source, tmp_path / "net.onnx")
    convert(source, tmp_path / "net.onnx", "--outputs", "conv1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (caffemodel(WEIGHTS)[:-20], "truncated"),
        (caffemodel({"conv1": [field(5, bytes(8)) + shape_field([3])]}), "blob 0 of layer 'conv1'"),
        (caffemodel({"conv1": [shape_field([2**40, 2**40])]}), "not a possible shape"),
        (caffemodel(WEIGHTS) * 2, "can't be paired"),
        (field(1, "just a name"), "not a caffemodel"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
    ],
    ids=["cut", "short blob", "huge blob", "twice", "no layers", "pointer", "hdf5"],
)
def test_a_broken_caffemodel_is_refused(content, message, tmp_path):
    assert message in refusal(saved_net(tmp_path, CLEAN, content), tmp_path / "net.onnx")


def test_absent_weights_are_named(tmp_path):
    assert "typo.caffemodel" in refusal(
        saved_net(tmp_path, CLEAN), tmp_path / "net.onnx", "--weights", "typo.caffemodel"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [(CLEAN.encode("utf-16"), "save it as UTF-8"), ('net: "train.prototxt"\nbase_lr: 0.01\n', "a Caffe solver")],
    ids=["utf-16", "solver"],
)
def test_what_is_mistaken_for_a_net_is_told_apart(content, message, tmp_path):
    assert message in refusal(saved_net(tmp_path, content), tmp_path / "net.onnx")


def test_a_folder_is_not_taken_for_the_net_in_it(tmp_path):
    saved_net(tmp_path, CLEAN, WEIGHTS)
    assert "name that file" in refusal(tmp_path, tmp_path / "net.onnx")


def test_damage_never_crashes(tmp_path):
    rng = random.Random(0)
    for attempt in range(60):
        files = [bytearray(CLEAN.encode()), bytearray(caffemodel(WEIGHTS))]
        damaged = files[attempt % 2]
        damaged[rng.randrange(len(damaged) if attempt % 2 == 0 else 24)] = rng.choice(b'09-{}":\x00\xff')
        source = saved_net(tmp_path, *map(bytes, files))
        done = netgraft("convert", source, "-o", tmp_path / "net.onnx", status=None)
        assert done.returncode in (0, 1)
        assert "internal" not in done.stderr.lower()
