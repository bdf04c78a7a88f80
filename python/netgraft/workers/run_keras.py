import builtins
import importlib.util
import json
import os
import sys
import zipfile
from typing import Any

from .common import Arrays, Names, Settings, by_position, pinned, require_no_state, require_whole

keras: Any = None


class Saved:
    """What a file says of itself. Keras goes by the extension, and netgraft by the content."""

    def __init__(self, path: str) -> None:
        h5py = importlib.import_module("h5py")
        self.extension = ".keras"
        if os.path.isdir(path):
            self.config, metadata = (read(os.path.join(path, name)) for name in ("config.json", "metadata.json"))
            version = json.loads(metadata or "{}").get("keras_version")
        elif h5py.is_hdf5(path):
            self.extension = ".h5"
            with h5py.File(path, "r") as file:
                self.config, version = (as_text(file.attrs.get(key, "")) for key in ("model_config", "keras_version"))
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                self.config = as_text(archive.read("config.json"))
                version = json.loads(archive.read("metadata.json")).get("keras_version")
        else:
            self.extension, self.config = ".json", read(path)
            if self.config.lstrip().startswith('"'):
                self.config = json.loads(self.config)
            version = json.loads(self.config).get("keras_version")
        self.is_keras_2 = version.startswith(("1.", "2.")) if version else '"batch_shape"' not in self.config


def as_text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def read(path: str) -> str:
    if not os.path.exists(path):
        return ""
    with open(path, encoding="utf-8-sig") as file:
        return file.read()


def model_file(settings: Settings) -> str:
    return str(settings["files"].get("model", settings["path"]))


def import_framework(settings: Settings) -> str:
    """Keras 2 lives on as tf-keras. Keras 3 opens only some of its files, and has another hard_sigmoid."""
    global keras
    # oneDNN's rewrites round differently from run to run.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    has_tf_keras = importlib.util.find_spec("tf_keras") is not None
    if not has_tf_keras:
        keras = importlib.import_module("keras")
    saved = Saved(model_file(settings))
    if has_tf_keras:
        keras = importlib.import_module("tf_keras" if saved.is_keras_2 else "keras")
    version = keras.__version__
    if not saved.is_keras_2 and version.startswith("2."):
        raise ImportError(f"the file is from Keras 3, and this is Keras {version}")
    if saved.is_keras_2 and not version.startswith("2.") and '"hard_sigmoid"' in saved.config:
        raise ImportError("the file is from Keras 2, whose hard_sigmoid Keras 3 lacks; pip install tf-keras")
    return f"Keras {version}"


def linked(path: str, scratch: str, name: str) -> str:
    if os.path.isdir(path):
        return path
    os.symlink(path, os.path.join(scratch, name))
    return os.path.join(scratch, name)


def load_model(settings: Settings, saved: Saved) -> Any:
    # A Lambda layer is code, which the user has agreed to run.
    getattr(getattr(keras, "config", None), "enable_unsafe_deserialization", bool)()
    # Its code looks for the modules that it was written with.
    modules = {"keras": keras, "K": keras.backend, "np": importlib.import_module("numpy")}
    modules |= {"ops": keras.ops} if hasattr(keras, "ops") else {}
    modules |= {"tf": sys.modules["tensorflow"]} if "tensorflow" in sys.modules else {}
    for name, module in modules.items():
        vars(builtins).setdefault(name, module)
    if saved.extension == ".json":
        model = keras.models.model_from_json(saved.config)
    else:
        path = linked(model_file(settings), settings["scratch"], "model" + saved.extension)
        options = {"safe_mode": False} if saved.extension == ".keras" else {}
        model = keras.models.load_model(path, compile=False, **options)
    weights = settings["files"].get("weights", settings["weights"])
    if weights:
        with importlib.import_module("h5py").File(weights, "r") as file:
            is_old = "model_weights" in file or any(key.startswith("layer_names") for key in file.attrs)
        model.load_weights(linked(weights, settings["scratch"], "weights.h5" if is_old else "model.weights.h5"))
    return model


def leaves(structure: Any) -> Any:
    if isinstance(structure, dict):
        structure = list(structure.values())
    if type(structure) in (list, tuple):
        return [leaf for item in structure for leaf in leaves(item)]
    return [structure]


def clear(states: Any) -> None:
    """Keras 3's own reset_states() fails on stacked cells."""
    if hasattr(states, "assign"):
        states.assign(importlib.import_module("numpy").zeros_like(states.numpy()))
    else:
        for state in states:
            clear(state)


class Worker:
    def __init__(self, settings: Settings) -> None:
        require_whole(settings)
        self.settings = settings
        saved = Saved(model_file(settings))
        try:
            self.model = load_model(settings, saved)
        except Exception as error:
            if saved.is_keras_2 and not keras.__version__.startswith("2."):
                raise ValueError("the file is from Keras 2; pip install tf-keras, which opens those") from error
            raise

    def run(self, inputs: Arrays, tensors: Any) -> Any:
        values = list(inputs.values())
        for position, tensor in enumerate(self.model.inputs):
            if tensor.name in pinned(self.settings):
                values.insert(position, importlib.import_module("numpy").array(pinned(self.settings)[tensor.name]))
        model = keras.Model(self.model.inputs, tensors)
        # The layers may be given other sizes than they were built for.
        model.input_spec = None
        for layer in model._flatten_layers():
            if getattr(layer, "stateful", False) and hasattr(layer, "cell"):
                clear(layer.states)
        results = leaves(model(values, training=False))
        return [keras.ops.convert_to_numpy(y) if hasattr(keras, "ops") else y.numpy() for y in results]

    def inner(self, inputs: Arrays, names: Names) -> Arrays:
        tensors = {}
        for layer in getattr(self.model, "operations", None) or self.model.layers:
            # A layer that was called more than once has no one output.
            if len(layer._inbound_nodes) == 1:
                for i, tensor in enumerate(leaves(layer._inbound_nodes[0].outputs)):
                    tensors[layer.name + (f":{i}" if i else "")] = tensor
        found = [name for name in names if name in tensors]
        return by_position(found, self.run(inputs, [tensors[name] for name in found]) if found else [])

    def outputs(self, inputs: Arrays, names: Names) -> Arrays:
        require_no_state(inputs, names)
        if not self.settings["ends_inside"]:
            return by_position(names, self.run(inputs, self.model.outputs))
        return by_position(names, list(self.inner(inputs, names).values()))
