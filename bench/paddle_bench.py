"""Paddle to ONNX: ResNet-50 beside paddle2onnx and cp. The aim is at least 10 times faster, with no more nodes."""

import sys
import tempfile
from pathlib import Path

import onnx
import paddle

from timing import MODELS, NETGRAFT, measure, measure_copy, print_table


def exported() -> Path:
    folder = MODELS / "resnet50.paddle"
    if not (folder / "model.pdiparams").exists():
        paddle.seed(0)
        network = paddle.vision.models.resnet50()
        # Initial biases and statistics are all equal, which would let a converter share or drop them.
        for weight in network.parameters():
            if weight.ndim == 1:
                weight.set_value(paddle.uniform(weight.shape, min=0.5, max=1.5))
        paddle.jit.save(network, str(folder / "model"), [paddle.static.InputSpec([None, 3, 224, 224], name="x")])
    return folder


def compare(scratch: Path) -> list[list[object]]:
    source, result = exported(), scratch / "result.onnx"
    files = ["--model_filename", "model.pdmodel", "--params_filename", "model.pdiparams"]
    peer: list[str | Path] = [Path(sys.executable).parent / "paddle2onnx", "--model_dir", source, *files]
    commands: dict[str, list[str | Path]] = {
        "netgraft": [NETGRAFT, "convert", source, "--opset", "13", "-o", result],
        "paddle2onnx": [*peer, "--opset_version", "13", "--save_file", result],
    }
    measured = {
        tool: (measure(command, 9, result), str(len(onnx.load(result).graph.node)))
        for tool, command in commands.items()
    }
    measured["cp"] = measure_copy(source, result), ""
    ours = measured["netgraft"][0].seconds
    return [[tool, timing, f"{timing.seconds / ours:.1f}", nodes] for tool, (timing, nodes) in measured.items()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(["ResNet-50", "Whole process", "Time over netgraft's", "Nodes"], compare(Path(folder)))
