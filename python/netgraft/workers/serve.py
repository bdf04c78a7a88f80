"""Answers the executable: one line of JSON for each that it sends.

The first request names a worker and gives its settings. Each later one calls a method, with arrays as .npy files.
"""

import importlib
import json
import os
import sys
import traceback
from typing import Any

from .common import Sequence
from .messages import message_of

Json = Any


def load(path: str) -> Any:
    import numpy

    array = numpy.load(path)
    return array.astype(object) if array.dtype.kind == "U" else array


def save(path: str, value: Any) -> str:
    import numpy

    array = numpy.asarray(value)
    if array.dtype.kind in "OS":
        texts = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in array.ravel().tolist()]
        array = numpy.array(texts, str).reshape(array.shape)
    if array.dtype.name == "bfloat16":
        array = array.astype("float32")
    numpy.save(path, array, allow_pickle=False)
    return path


def in_parts(results: Any) -> Any:
    """Names the parts of a sequence as the executable names those that ONNX Runtime gives."""
    parts = {}
    for name, value in results.items():
        if isinstance(value, Sequence):
            parts[name + ".length"] = len(value.items)
            parts.update({f"{name}[{i}]": item for i, item in enumerate(value.items)})
        else:
            parts[name] = value
    return parts


class Server:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.worker: Any = None

    def start(self, request: Json) -> Json:
        module = importlib.import_module("." + request["worker"], __package__)
        try:
            version = module.import_framework(request["settings"])
        except ImportError as error:
            return {"missing": str(error)}
        try:
            self.worker = module.Worker(request["settings"])
        except Exception as error:
            if not version:
                raise
            traceback.print_exc()
            return {"error": f"{version} can't open it: {message_of(error)}"}
        return {"version": version, "obstacle": getattr(self.worker, "obstacle", "")}

    def call(self, request: Json) -> Json:
        if "data" in request:
            return {"data": getattr(self.worker, request["method"])(request["data"])}
        inputs = {name: load(path) for name, path in request["inputs"]}
        results = getattr(self.worker, request["method"])(inputs, request["names"])
        results = in_parts(results)
        paths = (os.path.join(self.folder, f"result{i}.npy") for i in range(len(results)))
        return {"tensors": [[name, save(next(paths), value)] for name, value in results.items()]}

    def answer(self, request: Json) -> Json:
        try:
            return self.start(request) if self.worker is None else self.call(request)
        except Exception as error:
            traceback.print_exc()
            return {"error": message_of(error)}


def main(folder: str) -> None:
    # Frameworks and users' scripts print to standard output.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    server = Server(folder)
    for line in sys.stdin:
        print(json.dumps(server.answer(json.loads(line))), file=answers, flush=True)
    # Some frameworks take seconds to shut down.
    os._exit(0)
