"""Runs the netgraft executable, and ONNX Runtime on what it writes."""

import functools
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
EXECUTABLE = Path(os.environ.get("NETGRAFT", ROOT / "build/bin/netgraft"))
OPSETS = range(9, 26)
os.environ["NETGRAFT_VERIFY"] = "1"


@functools.cache
def environment(name):
    return Path(subprocess.check_output([ROOT / "scripts/environment", name], text=True).strip())


def netgraft(*arguments, status=0):
    """Asserts the exit status, unless that is None."""
    done = subprocess.run([EXECUTABLE, *map(str, arguments)], capture_output=True, text=True, errors="replace")
    assert status in (None, done.returncode), f"exit {done.returncode}: {done.stderr}{done.stdout[:2000]}"
    return done


def netgraft_json(*arguments, status=0):
    return json.loads(netgraft(*arguments, "--json", status=status).stdout)


def convert(source, target, *flags):
    """Returns the result, once ONNX's checker has passed it."""
    netgraft("convert", source, "-o", target, *flags)
    onnx.checker.check_model(str(target), full_check=True)
    return onnx.load(str(target))


def refusal(source, target, *flags, status=1):
    """Returns the message of a conversion that must fail and write nothing."""
    message = netgraft("convert", source, "-o", target, *flags, status=status).stderr
    assert not Path(target).exists()
    return message


def library(folder, text):
    """Saves an operator library, and returns the flags that use it."""
    (folder / "library.txt").write_text(text)
    return ["--op-library", folder / "library.txt"]


def session_for(model):
    """The runtime's optimiser is off, because it has wrong rewrites of its own."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options)


def runtime_session(path):
    """With the runtime's default flags, as users open a model."""
    return onnxruntime.InferenceSession(str(path))


def run(model, inputs):
    """`model` is a path, a ModelProto or a session. `inputs` is a dict, or a list in the model's order."""
    session = model if isinstance(model, onnxruntime.InferenceSession) else session_for(model)
    if not isinstance(inputs, dict):
        inputs = dict(zip((info.name for info in session.get_inputs()), inputs, strict=True))
    return session.run(None, {name: np.asarray(value) for name, value in inputs.items()})


def assert_same(actual, expected):
    """Compares lists of arrays: types, shapes and integers exactly, floats to a few roundings of their type."""
    assert len(actual) == len(expected)
    for got, wanted in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{got!r} instead of {wanted!r}"
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted)
            continue
        tolerance = 4e-3 if wanted.dtype == np.float16 else 1e-4
        scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance / 10 * min(max(scale, 1e-2), 100))


def operators_of(model):
    return [node.op_type for node in model.graph.node]


def optimised_operators(path):
    """What the runtime makes of a model with its default flags."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path.with_name("optimised.onnx")), 3
    onnxruntime.InferenceSession(str(path), options)
    return operators_of(onnx.load(options.optimized_model_filepath))


def count_attentions(model):
    """The fused ones, and the Softmax nodes that are left."""
    operators = operators_of(model)
    return sum(op.endswith("Attention") for op in operators), operators.count("Softmax")


def shape_of(info):
    """Numbers, names, and None for a size that has neither."""
    dims = info.type.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims]


def checked(source, folder, *flags, python=sys.executable, status=0):
    """What `convert --check` finds."""
    target = ["-o", folder / "checked"] if "--to" in flags else ["-o", folder / "checked.onnx"]
    done = netgraft("convert", source, *target, "--check", "--python", python, "--json", *flags, status=status)
    result = json.loads(done.stdout)
    assert "error" not in result, result["error"]
    return result["check"]


def modest_refusal(source, target, *flags):
    """The same as `refusal`, but the process can't get more than 500 MB of memory."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))

    done = subprocess.run(
        [EXECUTABLE, "convert", source, "-o", target, *flags], capture_output=True, text=True, preexec_fn=limit
    )
    assert done.returncode == 1 and not Path(target).exists(), f"exit {done.returncode}: {done.stderr}"
    return done.stderr
