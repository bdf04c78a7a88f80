"""`convert --check` on the several ways in which Keras saves. Each check starts TensorFlow."""

import sys

import keras
import tf_keras

from harness.program import checked, netgraft


def network(package):
    package.utils.set_random_seed(0)
    tokens = package.Input((5,), name="tokens")
    x = package.layers.Embedding(300, 4, embeddings_initializer="ones", name="table")(tokens)
    model = package.Model(tokens, package.layers.Dense(3, activation="hard_sigmoid")(x))
    model.get_layer("table").set_weights([keras.random.normal((300, 4), seed=0).numpy()])
    return model


def test_json_with_weights_and_token_ids_in_floats(tmp_path):
    model = network(keras)
    (tmp_path / "model.json").write_text(model.to_json())
    model.save_weights(tmp_path / "model.weights.h5")
    weights = (tmp_path / "model.weights.h5").rename(tmp_path / "trained.hdf5")
    result = checked(tmp_path / "model.json", tmp_path, "--weights", weights)
    assert result["match"] and result["first"] == f"Keras {keras.__version__}"
    assert not any("Other inputs give the same" in note for note in result["notes"])


def test_a_file_of_keras_2_runs_in_keras_2(tmp_path):
    """Keras 3 opens this one too, but has another hard_sigmoid."""
    network(tf_keras).save(tmp_path / "model.h5")
    result = checked(tmp_path / "model.h5", tmp_path)
    assert result["match"] and result["first"] == f"Keras {tf_keras.__version__}"


def test_the_frameworks_message_is_shown_plainly(tmp_path):
    """A stand-in for Keras fails as it does: in colour, and with the reason after a long config."""
    network(keras).save(tmp_path / "model.keras")
    (tmp_path / "keras.py").write_text("""
__version__ = "3.0"
class backend:
    def backend():
        return "tensorflow"
class models:
    def load_model(*_, **__):
        raise TypeError("In \\x1b[1mDense\\x1b[0m: " + "config " * 999 + '\\n  File "a.py"\\n    code()\\nno such unit')
""")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    flags = ["-o", tmp_path / "model.onnx", "--check", "--python", python]
    message = netgraft("convert", tmp_path / "model.keras", *flags, status=1).stderr
    assert "Keras 3.0 can't open it: TypeError: In Dense: config" in message and message.endswith("no such unit\n")
    assert len(message) < 900 and "x1b" not in message and "a.py" not in message
