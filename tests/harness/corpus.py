"""Folders with a model, a case.json, inputs and expected outputs."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from harness.program import run

TOLERANCE = 1e-3


def by_name(names, values):
    plain = {name.removesuffix(":0"): value for name, value in values.items()}
    keys = [name.removesuffix(":0") for name in names]
    return [plain[key] for key in keys] if set(keys) == set(plain) else list(values.values())


class CorpusCase:
    def __init__(self, folder):
        self.folder, self.fields = folder, json.loads((folder / "case.json").read_text())
        self.source, weights = folder / self.fields["model"], self.fields.get("weights")
        self.flags = [*self.fields.get("flags", []), *(["--weights", folder / weights] if weights else [])]

    def inputs(self, names):
        rng = np.random.default_rng(0)
        stated = {
            name: np.load(self.folder / spec["file"])
            if "file" in spec
            else rng.random(spec["shape"]).astype(spec["dtype"])
            for name, spec in self.fields["inputs"].items()
        }
        return by_name(names, stated)

    def expected(self, model, inputs):
        """Without stored values, they are those of `model`, the case in ONNX."""
        if not (files := self.fields.get("expected")):
            return run(model, inputs)
        stored = zip(self.fields.get("outputs", files), files, strict=True)
        return by_name(
            [y.name for y in model.graph.output], {name: np.load(self.folder / file) for name, file in stored}
        )

    def assert_matches(self, actual, expected, way=""):
        for got, wanted in zip(actual, expected, strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), (way, got.shape, wanted.shape)
            bound = self.fields.get("tolerance", TOLERANCE) * np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=bound * (wanted.dtype.kind == "f"), err_msg=way)


def check_folders(check):
    """Calls check(case, scratch) for each folder on the command line. That may return a remark."""
    failed = False
    for folder in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                print("ok  ", folder, check(CorpusCase(folder), Path(scratch)) or "", flush=True)
            except Exception as error:
                failed = True
                print("FAIL", folder, " ".join(str(error).split())[-400:], flush=True)
    sys.exit(failed)
