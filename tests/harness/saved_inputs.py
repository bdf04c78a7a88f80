"""What netgraft feeds to a model, as `run --save-inputs` tells."""

import base64
import io
import json

import numpy as np

from harness.onnx_text import saved
from harness.program import netgraft


def passing_on(folder, *inputs):
    """A model that returns its inputs, each of which is given as 'float[n,3] x'."""
    types, names = zip(*(text.split(" ", 1) for text in inputs), strict=True)
    outputs = ", ".join(f"{kind} out{i}" for i, kind in enumerate(types))
    nodes = " ".join(f"out{i} = Identity({name})" for i, name in enumerate(names))
    return saved(f"g ({', '.join(inputs)}) => ({outputs}) {{ {nodes} }}", folder)


def fed(model, *flags):
    """A dict of arrays for each set of inputs."""
    file = model.with_name("fed.json")
    netgraft("run", model, "--save-inputs", file, *flags)
    sets = json.loads(file.read_text())
    file.unlink()
    return [{name: np.load(io.BytesIO(base64.b64decode(x["array"]))) for name, x in one.items()} for one in sets]
