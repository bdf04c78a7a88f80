"""Builds an RTX engine of each real model, and checks its parsed network: build_corpus.py CASE_FOLDER...

A case also passes if the pre-flight check refuses it.
"""

import json
import sys

import numpy as np

from harness.corpus import check_folders
from harness.engines import profile
from harness.program import netgraft, netgraft_json


def check(case, scratch):
    converting = ["convert", case.source, *case.flags, "-o", scratch / "model.onnx"]
    plain = netgraft_json(*converting)
    names = [info["name"] for info in plain["inputs"]]
    inputs = dict(zip(names, case.inputs(names), strict=True))
    if any(len(info["shape"] or []) != inputs[info["name"]].ndim for info in plain["inputs"]):
        shapes = [f"{name}:[{','.join(map(str, x.shape))}]" for name, x in inputs.items()]
        plain = netgraft_json(*converting, "--input-shapes", *shapes)
    np.savez(scratch / "inputs.npz", **inputs)
    flags = ["--python", sys.executable, "--compute-capabilities", "8.9"]
    for info in plain["inputs"]:
        if not all(isinstance(size, int) for size in info["shape"] or []):
            flags += profile(info["name"], *[inputs[info["name"]].shape] * 3)
    command = ["convert", scratch / "model.onnx", *flags, "--json"]
    refusal = json.loads(netgraft(*command, "--target", "tensorrt", "-o", scratch / "out.onnx", status=None).stdout)
    if "error" in refusal:
        return "is refused: " + " ".join(refusal["error"].split()[1:])[:200]
    checking = ["--check", "--load-inputs", scratch / "inputs.npz"]
    done = netgraft(*command, "-o", scratch / "model.engine", *checking, status=None)
    result = json.loads(done.stdout)
    if "decides shapes" in result.get("error", ""):
        return "is refused: " + result["error"].partition(": ")[2]
    assert done.returncode == 0, result.get("error") or (
        result["check"]["outputs"],
        result["check"]["first_difference"],
    )
    return "is built, and its weights can't be read back" if result["checked"] == "onnx" else ""


if __name__ == "__main__":
    check_folders(check)
