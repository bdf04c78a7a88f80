"""SavedModel to ONNX: netgraft beside tf2onnx and cp."""

import sys
import tempfile
from pathlib import Path

import keras
import onnx

from timing import MODELS, NETGRAFT, measure, measure_copy, print_table

NETWORKS = {"efficientnet_b0": keras.applications.EfficientNetB0, "resnet50": keras.applications.ResNet50}


def saved_model(name: str) -> Path:
    folder = MODELS / f"{name}.savedmodel"
    if not (folder / "saved_model.pb").exists():
        keras.utils.set_random_seed(0)
        network = NETWORKS[name](weights=None)
        # Initial biases and statistics are all equal, which would let a converter share or drop them.
        for weight in network.weights:
            if weight.ndim == 1:
                weight.assign(keras.random.uniform(weight.shape, 0.5, 1.5))
        network.export(folder, verbose=False)
    return folder


def nodes(path: Path) -> str:
    operators = [node.op_type for node in onnx.load(path).graph.node]
    return f"{len(operators)} ({operators.count('Transpose')})"


def compare(name: str, scratch: Path) -> list[object]:
    source, ours, theirs = saved_model(name), scratch / "netgraft.onnx", scratch / "tf2onnx.onnx"
    copy = measure_copy(source, scratch / "copy")
    netgraft = measure([NETGRAFT, "convert", source, "-o", ours, "--opset", "18"], 9, ours)
    command = [sys.executable, "-m", "tf2onnx.convert", "--saved-model", str(source), "--opset", "18"]
    peer = measure([*command, "--output", theirs], 3, theirs)
    return [name, netgraft, peer, f"{peer.seconds / netgraft.seconds:.0f}", copy, nodes(ours), nodes(theirs)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            ["Model", "netgraft", "tf2onnx", "Times faster", "cp", "Nodes (transposes)", "tf2onnx's"],
            [compare(name, Path(folder)) for name in NETWORKS],
        )
