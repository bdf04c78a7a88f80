"""Saves models with TensorFlow, and compares conversions with what TensorFlow makes of the same files."""

import contextlib

import numpy as np
import tensorflow as tf

from harness.program import assert_same, convert, session_for

v1 = tf.compat.v1


def sample(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def save(folder, function, *specs, **tracked):
    """A TensorFlow 2 SavedModel whose default signature is `function`."""
    module = tf.Module()
    for name, value in tracked.items():
        setattr(module, name, value)
    tf.saved_model.save(module, str(folder), signatures=tf.function(function).get_concrete_function(*specs))
    return folder


@contextlib.contextmanager
def graph_mode(devices=1):
    """A session on a fresh graph, with TensorFlow 1's reference variables."""
    config = v1.ConfigProto(device_count={"CPU": devices})
    with tf.Graph().as_default(), v1.variable_scope("", use_resource=False), v1.Session(config=config) as session:
        yield session


def signature(inputs, outputs):
    return v1.saved_model.predict_signature_def(inputs, outputs)


def save_session(folder, session, signatures, tags=("serve",), as_text=False):
    session.run(v1.global_variables_initializer())
    builder = v1.saved_model.Builder(str(folder))
    builder.add_meta_graph_and_variables(session, list(tags), signatures, strip_default_attrs=True)
    builder.save(as_text)
    return folder


def as_array(tensor):
    return np.vectorize(bytes.decode, [object])(tensor.numpy()) if tensor.dtype == tf.string else tensor.numpy()


def results_of(model, inputs):
    session = session_for(model)
    return dict(zip((info.name for info in session.get_outputs()), session.run(None, inputs), strict=True))


def check_saved_model(folder, inputs, *flags, key="serving_default", tags=None):
    """Converts, and compares names and values with the signature as TensorFlow loads it."""
    model = convert(folder, folder.parent / "converted.onnx", *flags)
    loaded = tf.saved_model.load(str(folder), tags)
    expected = loaded.signatures[key](**{name: tf.constant(value) for name, value in inputs.items()})
    actual = results_of(model, inputs)
    assert set(actual) == set(expected)
    assert_same(list(actual.values()), [as_array(expected[name]) for name in actual])
    return model
