"""A scripted detector of torchvision, with its loops over classes and its suppression."""

import torch
from torchvision.models import detection

from harness.program import netgraft


def test_the_simplifier_settles(tmp_path):
    network = detection.ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None, num_classes=3)
    torch.jit.script(network.eval()).save(tmp_path / "model.pt")
    done = netgraft(
        "convert", tmp_path / "model.pt", "-o", tmp_path / "model.onnx", "--input-shapes", "[3,h,w]:float32"
    )
    assert "settled" not in done.stderr
