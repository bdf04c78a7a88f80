"""PyTorch to ONNX: netgraft beside loading the file and calling torch.onnx.export. The aim is 10 times faster."""

import sys
import tempfile
from pathlib import Path

import onnx
import torch

from export_from_torch import built
from timing import MODELS, NETGRAFT, measure, measure_copy, print_table

PEERS = {
    "pt": "m = torch.jit.load(source); x = torch.load(example); torch.onnx.export(m, (x,), result, dynamo=False)",
    "pt2": "torch.onnx.export(torch.export.load(source), f=result, external_data=False, verbose=False)",
}


def saved(name: str) -> Path:
    """Returns the example input, beside which the two forms are."""
    example = MODELS / f"{name}.example"
    if not example.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        with torch.no_grad():
            network, x = built(name)
            torch.jit.trace(network, x, check_trace=False).save(example.with_suffix(".pt"))
            torch.export.save(torch.export.export(network, (x,)), example.with_suffix(".pt2"))
        torch.save(x, example)
    return example


def compare(name: str, form: str, scratch: Path) -> list[object]:
    example, result = saved(name), scratch / "result.onnx"
    source = example.with_suffix(f".{form}")
    ours = measure([NETGRAFT, "convert", source, "-o", result], 9, result)
    nodes = len(onnx.load(result).graph.node)
    script = f"import sys, torch; source, example, result = sys.argv[1:]; {PEERS[form]}"
    peer = measure([sys.executable, "-c", script, source, example, result], 3, result)
    peer_nodes = len(onnx.load(result).graph.node)
    return [
        source.name,
        ours,
        peer,
        f"{peer.seconds / ours.seconds:.0f}",
        measure_copy(source, result),
        nodes,
        peer_nodes,
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(name, form, Path(folder)) for name in ("resnet50", "bert") for form in PEERS]
    print_table(["File", "netgraft", "torch.onnx.export", "Times faster", "cp", "Nodes", "The peer's"], rows)
