"""Graphs, signatures and functions of SavedModels and GraphDefs."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from google.protobuf.internal.encoder import _VarintBytes
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import op_def_registry

from harness.program import ROOT, assert_same, convert, netgraft, operators_of, refusal, run, shape_of
from harness.saved_models import check_saved_model, graph_mode, sample, save, save_session, signature, v1

ROWS = tf.TensorSpec([None, 3], name="x")
X = {"x": sample(2, 3)}


def names_of(infos):
    return [info.name for info in infos]


def test_the_example(tmp_path):
    (tmp_path / "digits").symlink_to(ROOT / "examples/digits")
    model = check_saved_model(tmp_path / "digits", {"image": sample(2, 28, 28, 1)})
    assert operators_of(model).count("Conv") == 2
    assert not {"Mul", "Add", "BatchNormalization"} & set(operators_of(model))


def test_names_are_the_signature_s_in_natural_order(tmp_path):
    def detect(b, a):
        return {"scores": a - b, "boxes": a * b, "output_10": a + 10, "output_2": a + 2}

    folder = save(tmp_path / "m", detect, tf.TensorSpec([2], name="b"), tf.TensorSpec([2], name="a"))
    model = check_saved_model(folder, {"a": sample(2), "b": sample(2, seed=1)})
    assert names_of(model.graph.input) == ["a", "b"]
    assert names_of(model.graph.output) == ["boxes", "output_2", "output_10", "scores"]


def test_outputs_that_are_an_input_a_constant_or_each_other(tmp_path):
    folder = save(tmp_path / "m", lambda x: {"same": x, "one": tf.constant(1), "a": -x, "b": -x}, ROWS)
    check_saved_model(folder, X)


def test_nested_calls_are_inlined(tmp_path):
    weight = tf.Variable(sample(3, 3))
    stateless = tf.function(lambda x: tf.split(tf.tanh(x), [1, 2], 1))
    stateful = tf.function(lambda x: tf.concat(stateless(x @ weight)[::-1], 1))
    model = check_saved_model(save(tmp_path / "m", lambda x: {"y": stateful(stateful(x))}, ROWS, weight=weight), X)
    assert {node.domain for node in model.graph.node} == {""}
    assert not model.functions


def test_variables_of_one_name_keep_their_own_values(tmp_path):
    first, second = (tf.Variable(sample(3, seed=seed), name="kernel") for seed in (1, 2))
    check_saved_model(save(tmp_path / "m", lambda x: {"y": x * first + second}, ROWS, z=first, a=second), X)


def test_variables_inside_control_flow(tmp_path):
    weight = tf.Variable(sample(3, 3))

    def model(x):
        _, y = tf.while_loop(lambda i, _: i < tf.shape(x)[0], lambda i, y: (i + 1, tf.tanh(y @ weight)), (0, x))
        return {"y": tf.cond(tf.reduce_sum(x) > 0, lambda: y @ weight, lambda: -y)}

    folder = save(tmp_path / "m", model, ROWS, weight=weight)
    for x in (np.abs(X["x"]), -np.abs(sample(4, 3))):
        assert {"If", "Loop"} <= set(operators_of(check_saved_model(folder, {"x": x})))


@pytest.mark.parametrize("as_text", [False, True])
def test_tensorflow_1(as_text, tmp_path):
    with graph_mode() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        y = x @ v1.get_variable("w", initializer=sample(3, 2))
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y))
        save_session(tmp_path / "m", session, {"serving_default": signature({"x": x}, {"y": y})}, as_text=as_text)
    check_saved_model(tmp_path / "m", X)


def test_a_signature_may_feed_an_inner_tensor(tmp_path):
    with graph_mode() as session:
        x = tf.io.parse_example(v1.placeholder(tf.string, [None]), {"x": tf.io.FixedLenFeature([3], tf.float32)})["x"]
        save_session(tmp_path / "m", session, {"predict": signature({"x": x}, {"y": x * 2})})
    check_saved_model(tmp_path / "m", X, key="predict")


def test_tags_and_signatures(tmp_path):
    builder = v1.saved_model.Builder(str(tmp_path / "m"))
    for tags, factor in ((["serve", "gpu"], 2.0), (["train"], 3.0)):
        with graph_mode() as session:
            x = v1.placeholder(tf.float32, [None, 3])
            both = {"times": signature({"x": x}, {"y": x * factor}), "plus": signature({"x": x}, {"y": x + factor})}
            if factor == 2:
                builder.add_meta_graph_and_variables(session, tags, both)
            else:
                builder.add_meta_graph(tags, both)
    builder.save()
    folder, target = tmp_path / "m", tmp_path / "m.onnx"
    assert "'train'" in refusal(folder, target)
    assert "'plus'" in refusal(folder, target, "--tag", "train")
    check_saved_model(folder, X, "--tag", "train", "--signature", "plus", key="plus", tags=["train"])
    check_saved_model(folder, X, "--tag", "gpu,serve", "--signature", "times", key="times", tags=["serve", "gpu"])


def test_a_model_that_trains_on_a_device_is_read_for_inference(tmp_path):
    functions = {"train": lambda x: {"loss": x * x}, "infer": lambda x: {"y": -x}}
    signatures = {name: tf.function(function).get_concrete_function(ROWS) for name, function in functions.items()}
    tf.saved_model.save(tf.Module(), str(tmp_path / "m"), signatures)
    check_saved_model(tmp_path / "m", X, key="infer")


def test_fields_may_come_in_any_order(tmp_path):
    path = save(tmp_path / "m", lambda x: {"y": -x}, ROWS) / "saved_model.pb"
    (graph,) = saved_model_pb2.SavedModel.FromString(path.read_bytes()).meta_graphs
    parts = [type(graph)(**{field.name: value}).SerializeToString() for field, value in graph.ListFields()]
    path.write_bytes(b"\x12" + _VarintBytes(sum(map(len, parts))) + b"".join(reversed(parts)) + b"\x08\x01")
    check_saved_model(tmp_path / "m", X)


def frozen_graph():
    with graph_mode() as session:
        tf.nn.relu(v1.placeholder(tf.float32, [None, 3], "x") @ sample(3, 2), "y")
        return session.graph_def


@pytest.mark.parametrize(
    "encode",
    [
        lambda graph: graph.SerializeToString(),
        lambda graph: text_format.MessageToString(graph).encode(),
        lambda graph: f"# модель\n{text_format.MessageToString(graph)}".replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["binary", "text", "text from Windows"],
)
def test_graph_def(encode, tmp_path):
    (tmp_path / "graph").write_bytes(encode(frozen_graph()))
    model = convert(tmp_path / "graph", tmp_path / "m.onnx")
    assert (names_of(model.graph.input), names_of(model.graph.output)) == (["x:0"], ["y:0"])
    assert_same(run(model, [X["x"]]), [np.maximum(X["x"] @ sample(3, 2), 0)])


@pytest.mark.parametrize(("producer", "shape"), [(21, ["batch", "x_dim1"]), (22, None)])
def test_an_empty_shape_was_once_any_shape(producer, shape, tmp_path):
    graph = frozen_graph()
    graph.versions.producer = producer
    del graph.node[0].attr["shape"].shape.dim[:]
    (tmp_path / "graph.pb").write_bytes(graph.SerializeToString())
    if shape is None:
        refusal(tmp_path / "graph.pb", tmp_path / "m.onnx")
    else:
        assert shape_of(convert(tmp_path / "graph.pb", tmp_path / "m.onnx").graph.input[0]) == shape


def test_the_outputs_of_every_operator_are_named_as_in_tensorflow():
    """A GraphDef's functions use these names, and it doesn't carry the definitions."""
    source = (ROOT / "src/formats/tensorflow/read/output_names.cpp").read_text()
    table = dict(re.findall(r'\{"(\w+)",\s+"([\w ]+)"\}', source))
    definitions = filter(None, map(op_def_registry.get, netgraft("ops", "--from", "tensorflow").stdout.split()))
    wanted = {op.name: " ".join(names_of(op.output_arg)) for op in definitions if len(op.output_arg) > 1}
    assert wanted
    assert {op: table.get(op) for op in wanted} == wanted


def varied(network):
    """Initial statistics and biases are 0 and 1, with which a wrong fusion would pass."""
    for seed, weight in enumerate(network.weights):
        if weight.ndim == 1:
            weight.assign(sample(*weight.shape, seed=seed) / 2 + 1)
    return network


@pytest.mark.parametrize("opset", [11, 18])
def test_an_image_network_has_one_transpose_and_no_batch_norm(opset, tmp_path):
    layers = keras.layers
    image = keras.Input((None, None, 3), name="image")
    x = layers.Conv2D(4, 3, strides=2, use_bias=False)(layers.ZeroPadding2D(((0, 1), (0, 1)))(image))
    x = layers.ReLU(6.0)(layers.BatchNormalization()(x))
    y = layers.Activation("hard_swish")(layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x)))
    gate = layers.Conv2D(4, 1, activation="sigmoid")(layers.Reshape((1, 1, 4))(layers.GlobalAveragePooling2D()(y)))
    x = layers.Concatenate()([x + y * gate, x])
    varied(keras.Model(image, layers.Dense(2)(layers.GlobalMaxPooling2D()(x)))).export(tmp_path / "m", verbose=False)

    flags = ["--batch-size", 8, "--input-size", 12, "--opset", opset]
    model = check_saved_model(tmp_path / "m", {"image": sample(8, 12, 12, 3)}, *flags)
    operators = operators_of(model)
    assert (operators.count("Transpose"), operators.count("Add"), operators.count("Clip")) == (1, 1, 1)
    assert operators.count("HardSwish") == (opset >= 14)
    assert not {"BatchNormalization", "Pad", "Shape"} & set(operators)
    typed = {info.name: shape_of(info) for info in [*model.graph.value_info, *model.graph.output]}
    assert all(isinstance(size, int) for node in model.graph.node for size in typed[node.output[0]])


def test_a_transformer_block_gets_its_fused_operators(tmp_path):
    tokens = keras.Input((None, 8), name="tokens")
    x = keras.layers.Dense(8)(tokens)
    x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(2, 4)(x, x))
    varied(keras.Model(tokens, keras.layers.Dense(8, "gelu")(x))).export(tmp_path / "m", verbose=False)
    operators = operators_of(check_saved_model(tmp_path / "m", {"tokens": sample(2, 5, 8)}, "--opset", 20))
    assert (operators.count("LayerNormalization"), operators.count("Gelu")) == (1, 1)
