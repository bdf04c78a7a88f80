"""Stateful layers, and variables that a model changes, over several calls."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness.keras_cases import outputs_of, randomised, saved
from harness.program import assert_same, checked, convert, netgraft, refusal, run, shape_of
from harness.tensorflow_graphs import old_session, v1

CALLS = np.random.default_rng(0).uniform(-2, 2, (3, 2, 4, 3)).astype("float32")


def assert_keeps_state(source, folder, expected, start=None):
    """`expected` has the one output of each call. The state starts as zeros, or as `start` says by name."""
    model = convert(source, folder / "m.onnx")
    names = [info.name for info in model.graph.input[1:]]
    assert names and [info.name for info in model.graph.output[1:]] == [f"{name}_next" for name in names]
    state = [np.full(shape_of(info), (start or {}).get(info.name, 0), "float32") for info in model.graph.input[1:]]
    for x, wanted in zip(CALLS, expected, strict=True):
        y, *state = run(model, [x, *state])
        assert_same([y], [wanted])
    assert_same(run(convert(source, folder / "frozen.onnx", "--freeze-state"), [CALLS[0]]), expected[:1])


def stateful_model(k):
    L = k.layers
    layers = [
        L.LSTM(3, stateful=True, return_sequences=True),
        L.Bidirectional(L.GRU(2, stateful=True, return_sequences=True)),
        L.RNN([L.SimpleRNNCell(2), L.LSTMCell(3)], stateful=True),
    ]
    return randomised(k.Sequential([k.Input(batch_shape=(2, 4, 3)), *layers]))


@pytest.mark.parametrize("k", [tf_keras, keras], ids=["keras2", "keras3"])
@pytest.mark.parametrize("form", ["keras", "h5"])
def test_stateful_layers(k, form, tmp_path):
    model = stateful_model(k)
    source = saved(model, tmp_path / f"m.{form}")
    assert_keeps_state(source, tmp_path, [outputs_of(model, [x])[0] for x in CALLS])
    if form == "keras":
        assert checked(source, tmp_path, "--freeze-state")["match"]


def test_stateful_layers_in_a_saved_model(tmp_path):
    model = randomised(tf_keras.Sequential([tf_keras.layers.LSTM(3, stateful=True, batch_input_shape=(2, 4, 3))]))
    tf.saved_model.save(model, str(tmp_path / "m"))
    assert_keeps_state(tmp_path / "m", tmp_path, [outputs_of(model, [x])[0] for x in CALLS])


def exported(folder, function, **variables):
    module = tf.Module()
    module.state = variables
    tf.saved_model.save(module, str(folder), tf.function(function).get_concrete_function(tf.TensorSpec((2, 4, 3))))
    return folder


def test_reads_see_the_assignments_before_them(tmp_path):
    total, last, unread = (
        tf.Variable(value, name=name) for name, value in [("total", 2.0), ("last", 0.0), ("unread", 0.0)]
    )
    inner = tf.function(lambda y: total.assign_sub(y * 0.5) * last)

    def step(x):
        before = total + 0
        total.assign_add(tf.reduce_sum(x))
        y = before * x + total + inner(x[0, 0, 0])
        last.assign(tf.reduce_max(y) + total)
        unread.assign_add(1.0)
        return y - last

    source = exported(tmp_path / "m", step, total=total, last=last, unread=unread)
    assert "'total' with 2 at first" in netgraft("convert", source, "-o", tmp_path / "said.onnx").stderr
    assert_keeps_state(source, tmp_path, [step(x).numpy() for x in CALLS], {"total": 2})
    assert checked(source, tmp_path, "--freeze-state")["match"]


def test_a_change_under_a_condition_is_refused(tmp_path):
    total = tf.Variable(0.0)

    def step(x):
        tf.cond(x[0, 0, 0] > 0, lambda: total.assign_add(1.0), lambda: total + 0)
        return x + total

    assert "under a condition" in refusal(exported(tmp_path / "m", step, total=total), tmp_path / "m.onnx")


@pytest.mark.parametrize("is_ordered", [True, False])
def test_variables_of_tensorflow_1(is_ordered, tmp_path):
    with old_session() as session:
        x = v1.placeholder(tf.float32, (2, 4, 3))
        state = v1.get_variable("state", initializer=np.zeros((2, 4, 3), "float32"), use_resource=False)
        mixed = tf.tanh(x + state)
        with tf.control_dependencies([state.assign(mixed if is_ordered else x)]):
            y = tf.identity(mixed)
        session.run(state.initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x}, {"y": y})
        expected = [session.run(y, {x: value}) for value in CALLS]
    if is_ordered:
        assert_keeps_state(tmp_path / "m", tmp_path, expected)
    else:
        assert "no fixed order" in refusal(tmp_path / "m", tmp_path / "m.onnx")
