"""Simplifying ONNX: netgraft beside onnxslim, Polygraphy and cp."""

import sys
import tempfile
from pathlib import Path

import onnx

from timing import NETGRAFT, exported_from_torch, measure, measure_copy, print_table

NETWORKS = ("bert", "swin_t")
TOOLS = Path(sys.executable).parent


def node_count(path: Path) -> int:
    return len(onnx.load(path).graph.node)


def compare(name: str, scratch: Path) -> list[list[object]]:
    source, result = exported_from_torch(name), scratch / "result.onnx"
    commands: dict[str, list[str | Path]] = {
        "netgraft": [NETGRAFT, "convert", source, "-o", result],
        "onnxslim": [TOOLS / "onnxslim", source, result],
        "Polygraphy": [TOOLS / "polygraphy", "surgeon", "sanitize", source, "--fold-constants", "-o", result],
    }
    measured = {
        tool: (measure(command, 9 if tool == "netgraft" else 3, result), node_count(result))
        for tool, command in commands.items()
    }
    measured["cp"] = measure_copy(source, result), node_count(source)
    ours = measured["netgraft"][0].seconds
    return [[name, tool, timing, f"{timing.seconds / ours:.1f}", nodes] for tool, (timing, nodes) in measured.items()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for name in NETWORKS for row in compare(name, Path(folder))]
    print_table(["Model", "Tool", "Whole process", "Time over netgraft's", "Nodes"], rows)
