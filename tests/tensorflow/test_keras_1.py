"""Files that Keras 1.2.2 wrote, on TensorFlow and on Theano, with what it computed."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness.program import assert_same, convert, refusal, run

STORED = Path(__file__).with_name("stored")
NAMES = [f"{backend}_{name}" for backend in ("tensorflow", "theano") for name in ("th", "tf")]


def assert_matches(name, source, folder):
    *inputs, expected = np.load(STORED / f"keras_1_{name}.npz").values()
    assert_same(run(convert(source, folder / "m.onnx"), inputs), [expected])


@pytest.mark.parametrize("name", [*NAMES, "tensorflow_sequences", "tensorflow_functional", "theano_signal"])
def test_it_computes_what_keras_1_did(name, tmp_path):
    assert_matches(name, STORED / f"keras_1_{name}.h5", tmp_path)


def split_up(name, folder, change=lambda text: text):
    shutil.copy(STORED / f"keras_1_{name}.h5", folder / "weights.h5")
    with h5py.File(folder / "weights.h5", "r+") as file:
        config = json.loads(file.attrs.pop("model_config")) | {"keras_version": "1.2.2"}
    (folder / "net.json").write_text(change(json.dumps(config)))
    return folder / "net.json"


def test_json_that_was_dumped_twice(tmp_path):
    assert_matches("theano_th", split_up("theano_th", tmp_path, json.dumps), tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"mode": 0', '"mode": 1', "mode 1"),
        ('"1.2.2"', '"1.0.3"', "before Keras 1.0.8"),
        ('"border_mode": "valid"', '"border_mode": "same"', "Theano"),
    ],
)
def test_what_had_another_meaning_is_refused(old, new, message, tmp_path):
    source = split_up("theano_tf", tmp_path, lambda text: text.replace(old, new))
    assert message in refusal(source, tmp_path / "m.onnx", "--weights", tmp_path / "weights.h5")
