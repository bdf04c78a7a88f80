"""ONNX to TFLite, beside onnx2tf and TensorFlow's own converter. Arguments name further ONNX files."""

import collections
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from timing import MODELS, NETGRAFT, ROOT, environment, exported_from_torch, in_turns, measure, print_table


def counts_of(path: Path) -> str:
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    codes = [model.operatorCodes[op.opcodeIndex].builtinCode for graph in model.subgraphs for op in graph.operators]
    return f"{len(codes)}, {collections.Counter(codes)[schema.BuiltinOperator.TRANSPOSE]}"


def inference_times(paths: list[Path]) -> str:
    """In XNNPACK, on one thread."""
    interpreters: list[Any] = [Interpreter(str(path), num_threads=1) for path in paths]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
        for x in interpreter.get_input_details():
            interpreter.set_tensor(x["index"], np.random.default_rng(0).random(x["shape"]).astype(x["dtype"]))
    return in_turns([interpreter.invoke for interpreter in interpreters])


def beside_onnx2tf(source: Path, folder: Path) -> list[object]:
    """onnx2tf makes the interface NHWC."""
    ours, theirs = folder / "netgraft.tflite", folder / "peer"
    own = measure([NETGRAFT, "convert", source, "-o", ours, "--layout", "nhwc", "--batch-size", "1"], 9, ours)
    prefix = environment("onnx2tf")
    peer = measure(
        ["env", f"PATH={prefix}/bin:/usr/bin:/bin", "onnx2tf", "-i", source, "-o", theirs, "-b", "1"], 1, theirs
    )
    result = next(theirs.glob("*float32.tflite"))
    counts = f"{counts_of(ours)} / {counts_of(result)}"
    return [source.stem, own, peer, f"{peer.seconds / own.seconds:.0f}", counts, inference_times([ours, result])]


def beside_tensorflow(folder: Path) -> list[object]:
    subprocess.run([environment("tensorflow") / "bin/python", ROOT / "bench/tflite_models.py"], check=True)
    ours, theirs = folder / "netgraft.tflite", MODELS / "mobilenet_v2.float32.tflite"
    own = measure([NETGRAFT, "convert", MODELS / "mobilenet_v2.keras", "-o", ours, "--batch-size", "1"], 9, ours)
    counts = f"{counts_of(ours)} / {counts_of(theirs)}"
    return ["Keras's MobileNetV2, beside TensorFlow", own, "", "", counts, inference_times([ours, theirs])]


if __name__ == "__main__":
    sources = [*map(Path, sys.argv[1:])] or list(
        map(exported_from_torch, ["resnet50", "mobilenet_v3", "shufflenet_v2"])
    )
    with tempfile.TemporaryDirectory() as scratch:
        rows = [*(beside_onnx2tf(source, Path(scratch)) for source in sources), beside_tensorflow(Path(scratch))]
    print_table(["Model", "netgraft", "onnx2tf", "Times faster", "Operators, transposes", "In XNNPACK"], rows)
