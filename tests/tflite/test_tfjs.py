"""TF.js models, written here as its converter writes them, against TensorFlow and Keras."""

import base64
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from google.protobuf.json_format import MessageToDict

from harness.cases import weights
from harness.program import assert_same, convert, netgraft, operators_of, refusal, run

SHARD_BYTES = 150


def stored(name, array, quantization):
    """A manifest's entry, its bytes, and the values that those stand for."""
    array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
    entry = {"name": name, "shape": list(array.shape), "dtype": array.dtype.name}
    if quantization is None or array.dtype.kind != "f":
        return entry, array.tobytes(), array
    if quantization == "float16":
        halves = array.astype(np.float16)
        return entry | {"quantization": {"dtype": "float16"}}, halves.tobytes(), halves.astype(np.float32)
    low, scale = float(array.min()), float(np.ptp(array)) / np.iinfo(quantization).max or 1.0
    codes = np.round((array - low) / scale).astype(quantization)
    entry["quantization"] = {"dtype": quantization, "min": low, "scale": scale}
    return entry, codes.tobytes(), (codes * scale + low).astype(np.float32)


def save(folder, topology, arrays, quantization=None, **fields):
    """Returns the values of the weights. Shards are so small that tensors span them."""
    entries, contents, values = zip(*(stored(*item, quantization) for item in arrays.items()), strict=True)
    content = b"".join(contents)
    shards = {
        f"shard{start}.bin": content[start : start + SHARD_BYTES] for start in range(0, len(content), SHARD_BYTES)
    }
    for name, shard in shards.items():
        (folder / name).write_bytes(shard)
    manifest = [{"paths": list(shards), "weights": entries}]
    (folder / "model.json").write_text(json.dumps({"modelTopology": topology, "weightsManifest": manifest} | fields))
    return list(values)


def graph_of(function, *shapes):
    graph = tf.function(function).get_concrete_function(*map(tf.TensorSpec, shapes)).graph.as_graph_def()
    arrays = {}
    for node in graph.node:
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            arrays[node.name] = tf.make_ndarray(tensor)
            for field in ("tensor_content", "float_val", "int_val", "int64_val"):
                tensor.ClearField(field)
    return MessageToDict(graph), arrays


def test_a_graph_model_with_a_signature(tmp_path):
    kernel = weights(3, 3, 2, 5)

    def function(x):
        y = tf.nn.conv2d(x, kernel, 2, "SAME")
        return tf.gather(tf.reduce_mean(y, [1, 2]), np.int64([4, 0]), axis=1)

    signature = {"inputs": {"image": {"name": "x:0"}}, "outputs": {"scores": {"name": "Identity:0"}}}
    save(tmp_path, *graph_of(function, [None, None, None, 2]), signature=signature, format="graph-model")
    for source in (tmp_path, tmp_path / "model.json"):
        model, x = convert(source, tmp_path / "model.onnx"), weights(2, 7, 6, 2)
        assert model.graph.output[0].name == "scores"
        assert_same(run(model, {"image": x}), [function(x).numpy()])
    netgraft("compat", "tf2onnx", "--tfjs", tmp_path / "model.json", "--output", tmp_path / "old.onnx")
    assert_same(run(tmp_path / "old.onnx", [x]), [function(x).numpy()])


def text(value):
    return base64.b64encode(value.encode()).decode()


@pytest.mark.parametrize("op", ["_FusedConv2D", "FusedDepthwiseConv2dNative"])
def test_fused_operators_are_taken_apart(op, tmp_path):
    """Trap 27."""
    is_plain = op == "_FusedConv2D"
    arrays = {"kernel": weights(3, 3, 2, 2 if is_plain else 1), "bias": weights(2), "slopes": weights(1, 1, 2)}
    floats = {"dtype": {"type": "DT_FLOAT"}}
    shape = {"shape": {"dim": [{"size": str(size)} for size in (-1, 5, 5, 2)]}}
    attributes = {
        "T": {"type": 1},
        "padding": {"s": list(b"SAME")},
        "strides": {"list": {"i": ["1", "1", "1", "1"]}},
        "num_args": {"i": "2"},
        "fused_ops": {"list": {"s": [text("BiasAdd"), text("Prelu")]}},
    }
    nodes = [
        {"name": "x", "op": "Placeholder", "attr": floats | {"shape": shape}},
        *(
            {"name": name, "op": "Const", "attr": floats | {"value": {"tensor": {"dtype": "DT_FLOAT"}}}}
            for name in arrays
        ),
        {"name": "y", "op": op, "input": ["x", *arrays], "attr": attributes},
    ]
    save(tmp_path, {"node": nodes}, arrays)
    model, x = convert(tmp_path, tmp_path / "model.onnx", "--layout", "nchw"), weights(2, 5, 5, 2)
    y = (tf.nn.conv2d if is_plain else tf.nn.depthwise_conv2d)(x, arrays["kernel"], [1] * 4, "SAME") + arrays["bias"]
    expected = np.where(y > 0, y, y * arrays["slopes"])
    assert_same(run(model, [x.transpose(0, 3, 1, 2)]), [expected.transpose(0, 3, 1, 2)])
    assert operators_of(model) == ["Conv", "PRelu"]


def layers_model(package, folder, quantization=None, **gru):
    layers = package.layers
    stack = [layers.Conv1D(4, 2), layers.BatchNormalization(), layers.GRU(3, **gru), layers.Dense(2, "softmax")]
    network = package.Sequential([package.Input([None, 3]), *stack])
    arrays = {
        getattr(variable, "path", variable.name).removesuffix(":0"): weights(*variable.shape, low=0.1, high=0.9)
        for variable in network.weights
    }
    topology = {"keras_version": package.__version__, "model_config": json.loads(network.to_json())}
    network.set_weights(save(folder, topology, arrays, quantization))
    return network


# Trap 28: Keras 3 spells its config in another way.
@pytest.mark.parametrize("package", [tf_keras, keras])
@pytest.mark.parametrize("quantization", [None, "float16", "uint8", "uint16"])
def test_a_layers_model(package, quantization, tmp_path):
    network, x = layers_model(package, tmp_path, quantization), weights(2, 6, 3)
    assert_same(run(convert(tmp_path, tmp_path / "model.onnx"), [x]), [np.asarray(network(x))])


def test_a_model_that_tfjs_saved_itself_has_nulls_and_the_first_gru(tmp_path):
    network, x = layers_model(tf_keras, tmp_path, reset_after=False), weights(2, 6, 3)
    model = json.loads((tmp_path / "model.json").read_text())
    topology = model["modelTopology"] = model["modelTopology"]["model_config"] | {"keras_version": "tfjs-layers 4.22.0"}
    for layer in topology["config"]["layers"]:
        layer["config"].pop("reset_after", None)
        layer["config"] |= {key: None for key in ("recurrent_dropout", "dropout") if key in layer["config"]}
    (tmp_path / "model.json").write_text(json.dumps(model))
    assert_same(run(convert(tmp_path, tmp_path / "model.onnx"), [x]), [network(x).numpy()])


def replace_in_json(old, new):
    return lambda folder: (folder / "model.json").write_text((folder / "model.json").read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "shard150.bin").unlink(), "'shard150.bin' is missing"),
        (lambda folder: (folder / "shard150.bin").write_bytes(b"abc"), "cut off"),
        (lambda folder: (folder / "shard150.bin").write_bytes(bytes(200)), "more than its weights need"),
        (lambda folder: (folder / "model.json").write_text((folder / "model.json").read_text()[:900]), "JSON"),
        (replace_in_json("shard0.bin", "../shard0.bin"), "outside the model's folder"),
        (replace_in_json("/gamma", "/other"), "/other"),
    ],
)
def test_damage_is_named(damage, cause, tmp_path):
    layers_model(tf_keras, tmp_path)
    damage(tmp_path)
    assert cause in refusal(tmp_path, tmp_path / "model.onnx")
