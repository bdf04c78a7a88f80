"""Outputs and ranks that a file doesn't state are taken only where the graph leaves no doubt."""

import numpy as np
import pytest
import tensorflow as tf

from harness.program import convert, netgraft_json, refusal, shape_of
from harness.tensorflow_graphs import old_session, v1


def dense(x, name, width=2):
    with v1.variable_scope(name, reuse=v1.AUTO_REUSE, use_resource=False):
        return tf.add(x @ v1.get_variable("w", [x.shape[1], width]), v1.get_variable("b", [width]), "out")


def cross_entropy(logits):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(v1.placeholder(tf.int32, [None]), logits))


def checkpoint(folder, loss_of):
    with old_session() as session:
        v1.train.GradientDescentOptimizer(0.1).minimize(loss_of(v1.placeholder(tf.float32, [None, 2], "x")))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model.ckpt"))
    return folder


def abandoned_layer(x):
    dense(x, "abandoned")
    return cross_entropy(dense(x, "real"))


def two_heads(x):
    first, second = dense(x, "other"), dense(x, "real")
    tf.nn.softmax(first)
    return cross_entropy(first) + cross_entropy(second)


def no_labels(x):
    y = dense(x, "real")
    return tf.reduce_sum(tf.square(y - x)) + tf.reduce_sum(tf.abs(y))


def labels_that_meet_weights(x):
    error = tf.reduce_sum(tf.square(dense(x, "real") - v1.placeholder(tf.float32, [None, 2])))
    return tf.identity(error * v1.get_variable("confidence", []))


def fixed_filter(x):
    features = np.ones((2, 2), np.float32)
    return tf.reduce_sum(tf.square(dense(x, "real") @ features - v1.placeholder(tf.float32, [None, 2]) @ features))


@pytest.mark.parametrize("loss_of", [two_heads, no_labels, labels_that_meet_weights, fixed_filter])
def test_an_unclear_prediction_is_refused_and_listed(loss_of, tmp_path):
    message = refusal(checkpoint(tmp_path, loss_of), tmp_path / "model.onnx")
    assert "--outputs" in message and "'real/out' (AddV2) [?,2]" in message.replace("(Add)", "(AddV2)")


def two_towers(x):
    tf.nn.softmax(dense(dense(x, "first"), "last"), name="wanted")
    return cross_entropy(dense(tf.nn.dropout(dense(x, "first"), 0.5), "last"))


def moving_average(x):
    hidden = dense(x, "first")
    average = v1.get_variable("average", [2], trainable=False)
    average.assign_sub((average - tf.reduce_mean(hidden, 0)) * 0.1)
    v1.summary.scalar("sparsity", tf.nn.zero_fraction(hidden))
    wanted = tf.identity(dense(hidden, "last"), "wanted")
    return tf.reduce_mean(tf.square(wanted - v1.placeholder(tf.float32, [None, 2])))


def labels():
    return v1.placeholder(tf.float32, [None, 2])


def written_out_entropy(x):
    wanted = tf.nn.softmax(dense(x, "last"), name="wanted")
    tf.equal(tf.argmax(wanted, 1), tf.argmax(labels(), 1))
    return -tf.reduce_sum(labels() * tf.math.log(tf.clip_by_value(wanted + 1e-9, 0, 1)))


def sigmoid_entropy(x):
    logits = dense(x, "last")
    tf.round(tf.sigmoid(logits, "wanted"))
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels(), logits))


def autoencoder(x):
    return tf.reduce_mean(tf.square(tf.tanh(dense(dense(x, "first", 1), "last"), "wanted") - x))


def quantisation_training(x):
    low, high = (
        v1.get_variable(name, initializer=value, trainable=False) for name, value in [("low", -1.0), ("high", 1.0)]
    )
    wanted = tf.quantization.fake_quant_with_min_max_vars(dense(x, "last"), low, high, name="wanted")
    return tf.reduce_mean(tf.square(wanted - labels()))


@pytest.mark.parametrize(
    "loss_of", [two_towers, moving_average, written_out_entropy, sigmoid_entropy, autoencoder, quantisation_training]
)
def test_what_the_loss_judges_is_the_output(loss_of, tmp_path):
    model = convert(checkpoint(tmp_path, loss_of), tmp_path / "model.onnx")
    assert [info.name for info in model.graph.output] == ["wanted:0"]


def test_a_layer_that_no_loss_reads_is_no_output(tmp_path):
    model = convert(checkpoint(tmp_path, abandoned_layer), tmp_path / "model.onnx")
    assert [info.name for info in model.graph.output] == ["real/out:0"]


def frozen(folder, build):
    with old_session() as session:
        build()
        (folder / "graph.pb").write_bytes(session.graph_def.SerializeToString())
    return folder / "graph.pb"


def test_every_result_of_an_unread_node_is_an_output(tmp_path):
    def build():
        x = v1.placeholder(tf.int32, [3])
        tf.dynamic_partition(x, x, 3, "parts")
        tf.shape_n([x, x], name="shapes")

    model = convert(frozen(tmp_path, build), tmp_path / "model.onnx")
    assert [info.name for info in model.graph.output] == ["parts:0", "parts:1", "parts:2", "shapes:0", "shapes:1"]


def test_the_rate_of_dropout_is_a_scalar(tmp_path):
    def build():
        x, keep = v1.placeholder(tf.float32, [None, 2]), v1.placeholder(tf.float32)
        return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x))), v1.nn.dropout(x, v1.placeholder(tf.float32))

    model = convert(frozen(tmp_path, build), tmp_path / "model.onnx")
    assert [shape_of(info) for info in model.graph.input[1:]] == [[], []]


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x + tf.random.uniform(tf.shape(x)),
        lambda x: tf.floor(x + tf.random.uniform(tf.shape(x))),
        lambda x: tf.raw_ops.MatMul(a=x * np.ones((3, 2), np.float32), b=np.ones((2, 2), np.float32)),
    ],
)
def test_a_rank_that_its_use_leaves_open_is_not_made_up(use, tmp_path):
    source = frozen(tmp_path, lambda: use(v1.placeholder(tf.float32, name="x")))
    assert netgraft_json("inspect", source)["inputs"][0]["shape"] is None
