"""TensorFlow 1's checkpoints, with all that training adds to their graphs."""

import numpy as np
import pytest
import tensorflow as tf

from harness.program import assert_same, convert, netgraft, refusal, run
from harness.tensorflow_graphs import PIPELINES, TRAINED, compare_with_session, old_session, source_operators, v1

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (4, 3)).astype(np.float32)


def dense(x, name, width, **options):
    return x @ v1.get_variable(name, [x.shape[1], width], **options) + v1.get_variable(f"{name}_bias", [width])


def train(folder, head, steps=2):
    """Returns what the logits and their softmax are after each step. Only the first checkpoint has the graph."""
    with old_session() as session:
        x, labels = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.int32, [None], "labels")
        hidden = tf.nn.relu(dense(x, "first", 5, use_resource=False))
        logits = tf.identity(dense(hidden, "last", 2), "logits")
        loss = head(logits, labels) + 0.01 * tf.add_n([tf.nn.l2_loss(w) for w in v1.trainable_variables()])
        accuracy = tf.reduce_mean(tf.cast(tf.nn.in_top_k(labels, logits, 1), tf.float32))
        v1.summary.scalar("accuracy", accuracy)
        v1.summary.histogram("hidden", hidden)
        step = v1.train.AdamOptimizer(0.1).minimize(loss, v1.train.create_global_step())
        session.run(v1.global_variables_initializer())
        assert source_operators(session) >= TRAINED
        saver = v1.train.Saver()
        history = []
        for number in range(steps):
            session.run(step, {x: X, labels: [0, 1, 1, 0]})
            saver.save(session, str(folder / "model.ckpt"), number, write_meta_graph=number == 0)
            history.append(session.run(logits, {x: X}))
        return history


def cross_entropy(logits, labels):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "où"
    history = train(folder, cross_entropy)
    # The file 'checkpoint' holds absolute paths.
    return folder.rename(folder.with_name("moved")), history


@pytest.mark.parametrize(
    ("name", "flags", "step"),
    [
        ("", [], 1),
        ("", ["--ckpt", "model.ckpt-0"], 0),
        ("model.ckpt-0.meta", [], 0),
        ("model.ckpt-0.meta", ["--ckpt", "model.ckpt-1"], 1),
        ("model.ckpt-0", [], 0),
        ("model.ckpt-0.index", [], 0),
    ],
)
def test_ways_to_name_a_checkpoint(name, flags, step, trained, tmp_path):
    folder, history = trained
    model = convert(folder / name, tmp_path / "model.onnx", *flags)
    assert [info.name for info in (*model.graph.input, *model.graph.output)] == ["x:0", "logits:0"]
    assert_same(run(model, [X]), [history[step]])


def test_a_wrong_name_lists_the_checkpoints(trained, tmp_path):
    assert "'model.ckpt-0', 'model.ckpt-1'" in refusal(trained[0], tmp_path / "model.onnx", "--ckpt", "best")


def test_the_prediction_that_nothing_reads_is_the_output(tmp_path):
    def head(logits, labels):
        tf.nn.softmax(logits, name="probabilities")
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(labels, 2), logits))

    (logits,) = train(tmp_path, head, steps=1)
    assert_same(run(convert(tmp_path, tmp_path / "model.onnx"), [X]), [tf.nn.softmax(logits).numpy()])


def test_a_handwritten_loss_shows_the_prediction(tmp_path):
    def head(logits, labels):
        return -tf.reduce_sum(tf.one_hot(labels, 2) * tf.math.log(tf.nn.softmax(logits, name="probabilities")))

    (logits,) = train(tmp_path, head, steps=1)
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert_same(run(convert(tmp_path, tmp_path / "model.onnx"), [X]), [probabilities])
    assert_same(run(convert(tmp_path, tmp_path / "model.onnx", "--outputs", "logits"), [X]), [logits])


def test_unclear_outputs_are_listed_and_can_be_inspected(tmp_path):
    def head(logits, labels):
        other = tf.nn.sigmoid(dense(logits, "second", 2), name="other")
        return cross_entropy(logits, labels) + cross_entropy(other, labels)

    train(tmp_path, head, steps=1)
    assert "The likeliest are\n    'other' (Sigmoid)" in refusal(tmp_path, tmp_path / "model.onnx")
    assert "other" in netgraft("inspect", tmp_path).stdout


def test_a_frozen_graph_that_kept_its_training_nodes(tmp_path):
    with old_session() as session:
        x, labels = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.int32, [None], "labels")
        y = x @ v1.get_variable("w", [3, 2], use_resource=False) + v1.get_variable("b", [2], use_resource=False)
        v1.train.GradientDescentOptimizer(0.1).minimize(cross_entropy(y, labels))
        session.run(v1.global_variables_initializer())
        logits, graph = session.run(y, {x: X}), session.graph.as_graph_def()
        for node in (node for node in graph.node if node.op == "VariableV2"):
            value = tf.make_tensor_proto(session.run(f"{node.name}:0"))
            node.CopyFrom(
                v1.NodeDef(
                    name=node.name, op="Const", attr={"dtype": node.attr["dtype"], "value": v1.AttrValue(tensor=value)}
                )
            )
    (tmp_path / "frozen.pb").write_bytes(graph.SerializeToString())
    assert_same(run(convert(tmp_path / "frozen.pb", tmp_path / "model.onnx"), [X]), [logits])


def test_a_checkpoint_of_tensorflow_2_has_no_graph(tmp_path):
    tf.train.Checkpoint(w=tf.Variable(X)).save(str(tmp_path / "ckpt"))
    assert "weights but no graph" in refusal(tmp_path, tmp_path / "model.onnx")


def test_what_a_pipeline_hands_out_is_an_input(tmp_path):
    with old_session() as session:
        queue = tf.queue.FIFOQueue(9, [tf.float32, tf.int32], [[3], []])
        batches = v1.data.Iterator.from_structure((tf.int32, tf.float32), ([None], [None, 3]))
        fed = [queue.dequeue()[0], queue.dequeue_many(4)[0], queue.dequeue_up_to(4)[0], batches.get_next()[1]]
        fed.append(v1.placeholder(tf.float32, [3]))
        y = tf.identity(sum(x * scale for scale, x in enumerate(fed, 1)), "y")
        assert source_operators(session) >= PIPELINES
        graph = session.graph.as_graph_def()
        # TensorFlow no longer builds it, but old files have it.
        next(node for node in graph.node if node.op == "Placeholder").op = "PlaceholderV2"
        (tmp_path / "graph.pb").write_bytes(graph.SerializeToString())
        model = convert(tmp_path / "graph.pb", tmp_path / "graph.onnx", "--outputs", "y")
        compare_with_session(model, session, [y], [dict(zip(fed, [X[0], X, -X, X * X, X[1]], strict=True))])
