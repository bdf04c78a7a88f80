"""Writes the archives beside it. Run it with PyTorch 2.1, 2.3 and 2.4; the last must have XNNPACK."""

import json
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.mobile_optimizer import optimize_for_mobile

FOLDER, RELEASE = Path(__file__).parent, torch.__version__[:3]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1, groups=2), nn.BatchNorm2d(4), nn.ReLU())
        self.second = nn.Sequential(
            nn.ConvTranspose2d(4, 2, 2, 2, output_padding=1), nn.Conv2d(2, 2, 1), nn.Hardtanh(-0.1, 0.2)
        )
        self.last = nn.Sequential(nn.Linear(2, 5), nn.ReLU(), nn.Linear(5, 3))

    def forward(self, x):
        return self.last(self.second(self.first(x))[:, :, 1:].mean([2, 3]))


def without_traces(path):
    """They name the files of the machine that wrote them."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist() if "debug" not in name}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            if name.endswith("program.json"):
                program = json.loads(content)
                for node in program["graph_module"]["graph"]["nodes"]:
                    node["metadata"] = {}
                content = json.dumps(program)
            archive.writestr(name, content)


torch.manual_seed(0)
net, x = Net().eval(), torch.randn(3, 2, 5, 5)
if RELEASE == "2.1":
    batch = torch.export.dynamic_dim(x, 0)
    options = {"constraints": [batch >= 2, torch.export.dynamic_dim(x, 0) <= 9]}
else:
    options = {"dynamic_shapes": ({0: torch.export.Dim("batch", max=9)},)}
archives = {f"exported_{RELEASE}.pt2": net}
torch.export.save(torch.export.export(net, (x,), **options), str(FOLDER / f"exported_{RELEASE}.pt2"))
if RELEASE == "2.4":
    archives["mobile.ptl"] = optimize_for_mobile(torch.jit.script(net))
    archives["mobile.ptl"]._save_for_lite_interpreter(str(FOLDER / "mobile.ptl"))
for name, module in archives.items():
    without_traces(FOLDER / name)
    np.savez(FOLDER / f"{name}.npz", x[:2].numpy(), module(x[:2]).detach().numpy())
