"""One conversion to ONNX beside a peer's and `cp`: a row of the table in docs/performance.md."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from timing import NETGRAFT, in_turns, measure, measure_copy

HEADER = ["Route", "netgraft", "Peer", "Times faster", "`cp`", "Nodes", "In ONNX Runtime"]


def inference_times(models: Sequence[Path], x: Any) -> str:
    """Of two models, with the runtime's own optimiser on."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    sessions = [onnxruntime.InferenceSession(str(model), options) for model in models]
    return in_turns([functools.partial(session.run, None, {session.get_inputs()[0].name: x}) for session in sessions])


def image(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, np.float32)


def beside_peer(
    title: str, source: Path, flags: Sequence[str], peer: str, command: Sequence[str | Path], result: Path, x: Any
) -> list[object]:
    """The peer's `command` writes `result`. `x` is an input for the models."""
    our_result = result.with_name("netgraft.onnx")
    copy = measure_copy(source, result.with_name("copy"))
    ours = measure([NETGRAFT, "convert", source, "-o", our_result, *flags], 9, our_result)
    theirs = measure(command, 3, result)
    nodes = " / ".join(str(len(onnx.load(path).graph.node)) for path in (our_result, result))
    inference = inference_times([our_result, result], x)
    ratio = f"{theirs.seconds / ours.seconds:.0f}"
    return [title, ours, f"{peer}: {theirs}", ratio, f"{copy.seconds:.3f} s", nodes, inference]
