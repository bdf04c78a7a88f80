"""The files that hold a SavedModel's variables."""

import struct

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.internal.decoder import _DecodeVarint as take_varint
from google.protobuf.internal.encoder import _VarintBytes as varint

from harness.program import refusal
from harness.saved_models import check_saved_model, graph_mode, sample, save, save_session, signature, v1

X = {"x": sample(2, 6)}


def partitioned(folder, axis=0, devices=1):
    with graph_mode(devices) as session:
        y = x = v1.placeholder(tf.float32, [None, 6])
        for device in range(devices):
            with tf.device(f"/cpu:{device}"):
                y @= v1.get_variable(f"w{device}", [6, 6], partitioner=v1.fixed_size_partitioner(4, axis))
        return save_session(folder, session, {"serving_default": signature({"x": x}, {"y": y})})


def plain(folder):
    weight = tf.Variable(sample(6, 600))
    return save(folder, lambda x: {"y": x @ weight}, tf.TensorSpec([None, 6], name="x"), weight=weight)


@pytest.mark.parametrize("axis", [0, 1])
def test_slices(axis, tmp_path):
    check_saved_model(partitioned(tmp_path / "m", axis), X)


def test_shards(tmp_path):
    folder = partitioned(tmp_path / "m", devices=2)
    assert len(list(folder.glob("variables/*.data-*"))) == 2
    check_saved_model(folder, X)


def test_types(tmp_path):
    values = {name: tf.Variable(np.array([0, 1, 100]).astype(name)) for name in ("float16", "float64", "int64", "bool")}
    values["text"] = tf.Variable(["", "größe"])

    def read(x):
        return {"x2": -x} | {name: value.read_value() for name, value in values.items()}

    folder = save(tmp_path / "m", read, tf.TensorSpec([None, 6], name="x"), **values)
    check_saved_model(folder, X)


def with_checksum(block):
    crc = 0xFFFFFFFF
    for byte in block:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return block + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def as_snappy(index):
    """Today's TensorFlow reads a compressed index but doesn't write one. This is for an index of one data block."""
    end_of_data = take_varint(index[-48:], 0)[0]
    content = index[: end_of_data - 5]
    data = with_checksum(varint(len(content)) + b"\xf4" + struct.pack("<H", len(content) - 1) + content + b"\1")
    restarts = struct.pack("<II", 0, 1)
    meta = with_checksum(restarts + b"\0")
    handle = varint(0) + varint(len(data) - 5)
    blocks = with_checksum(bytes([0, 1, len(handle)]) + b"\xff" + handle + restarts + b"\0")
    footer = b"".join(map(varint, (len(data), len(meta) - 5, len(data) + len(meta), len(blocks) - 5)))
    return data + meta + blocks + footer.ljust(40, b"\0") + index[-8:]


def test_snappy(tmp_path):
    index = plain(tmp_path / "m") / "variables/variables.index"
    index.write_bytes(as_snappy(index.read_bytes()))
    check_saved_model(tmp_path / "m", X)


def flipped(content):
    return content[:20] + bytes([content[20] ^ 1]) + content[21:]


@pytest.mark.parametrize("file", ["variables.index", "variables.data-00000-of-00001"])
@pytest.mark.parametrize(
    ("damage", "cause"), [(flipped, "checksum"), (lambda content: content[:100], "truncated"), (None, "No such file")]
)
def test_damage(file, damage, cause, tmp_path):
    path = plain(tmp_path / "m") / "variables" / file
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    message = refusal(tmp_path / "m", tmp_path / "m.onnx")
    assert file in message
    assert cause in message


def test_variables_of_another_model(tmp_path):
    (plain(tmp_path / "m") / "variables").rename(tmp_path / "own")
    (partitioned(tmp_path / "other") / "variables").rename(tmp_path / "m/variables")
    assert "another model" in refusal(tmp_path / "m", tmp_path / "m.onnx")
