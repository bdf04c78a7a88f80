"""Writes real models for Paddle, and runs them in every way: write_corpus.py CASE_FOLDER...

Paddle's own models go through ONNX first. A case without expected values is compared with its ONNX conversion.
"""

import json

from harness.corpus import check_folders
from harness.paddle_runs import RUNNERS, to_paddle
from harness.program import convert


def check(case, scratch):
    source, flags = case.source, case.flags
    model = convert(source, scratch / "model.onnx", *flags)
    if case.folder.parent.name == "paddle":
        source, flags = scratch / "model.onnx", []
    names = [info["name"] for info in json.loads(to_paddle(source, scratch, *flags, "--json").stdout)["inputs"]]
    inputs = case.inputs(names)
    expected = case.expected(model, inputs)
    for way, runner in RUNNERS.items():
        case.assert_matches(runner(scratch, dict(zip(names, inputs, strict=True))), expected, way)


if __name__ == "__main__":
    check_folders(check)
