"""A 5 GB model in every format. Peak memory must stay under 100 MB plus three times its largest tensor.

It needs 25 GB of free disk, and deletes its files. WIDTH in the environment sets the side of each weight.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from large_models import WIDTH, Floats, computed
from timing import MODELS, NETGRAFT, ROOT, Timing, environment, measure, measure_copy, print_table

LIMIT_MEGABYTES = 100 + 3 * WIDTH * WIDTH * 4 / 1e6
X = np.random.default_rng(1).standard_normal((1, WIDTH), np.float32)
# By the environment that saves them: the source, what `cp` copies, and the command. Extracting moves every weight.
ROUTES = {
    "onnx": {
        "ONNX": ("model.onnx", "model.data", "convert"),
        "ONNX, `--fp16`": ("model.onnx", "model.data", "convert --fp16"),
        "ONNX, `surgeon extract`": ("model.onnx", "model.data", "surgeon extract --inputs x0:auto:auto"),
        "ONNX to Paddle": ("model.onnx", "model.data", "convert --to paddle"),
    },
    "tensorflow": {
        "SavedModel": ("saved_model", "saved_model", "convert"),
        "Keras": ("model.keras", "model.keras", "convert"),
    },
    "torch": {"TorchScript": ("model.pt", "model.pt", "convert"), "`.pt2`": ("model.pt2", "model.pt2", "convert")},
    "paddle": {"Paddle": ("model", "model.pdiparams", "convert")},
}


def evaluate(model: Path) -> Floats:
    if model.is_dir():
        (model / "model.pdparams").unlink()
        subprocess.run(
            [NETGRAFT, "convert", model / "inference_model", "-o", model / "back.onnx", "--silent"], check=True
        )
        model /= "back.onnx"
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    session = onnxruntime.InferenceSession(model, options)
    return np.asarray(session.run(None, {session.get_inputs()[0].name: X})[0])


def compare(source: Path, weights: Path, command: str, expected: Floats, runs: int) -> tuple[list[object], bool]:
    """Returns the figures, and whether the result is right and within the limit."""
    results = source.parent / "results"
    words, result = command.split(), results / ("paddle" if "paddle" in command else "out.onnx")
    cut = 2 if words[0] == "surgeon" else 1
    conversion: list[str | Path] = [NETGRAFT, *words[:cut], source, "-o", result, *words[cut:]]
    # Fresh pages of a virtual machine can take several times as long to fill, so the fastest counts.
    rounds = [(measure_copy(weights, results, 1), measure(conversion, 1, results)) for _ in range(runs)]
    copy, ours = (Timing.best_of(runs) for runs in zip(*rounds, strict=True))
    error = np.abs(evaluate(result) - expected).max() / np.abs(expected).max()
    shutil.rmtree(results)
    passes = ours.peak_megabytes < LIMIT_MEGABYTES and error < (1e-2 if "fp16" in command else 1e-4)
    return [ours, f"{copy.seconds:.2f} s", f"{ours.seconds / copy.seconds:.1f}", f"{error:.1e}"], bool(passes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=75, help="each with one weight")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("formats", nargs="*", default=ROUTES, help=", ".join(ROUTES))
    options = parser.parse_args()
    expected = computed(X, options.layers)
    MODELS.mkdir(parents=True, exist_ok=True)
    rows, failed = [], []
    for name in options.formats:
        with tempfile.TemporaryDirectory(dir=MODELS) as folder:
            saver = [environment(name) / "bin/python", ROOT / "bench/large_models.py"]
            subprocess.run([*saver, name, str(options.layers), folder], check=True)
            for route, (source, weights, command) in ROUTES[name].items():
                figures, passes = compare(Path(folder, source), Path(folder, weights), command, expected, options.runs)
                rows.append([route, *figures])
                failed += [] if passes else [route]
    print_table(["Route", "netgraft", "`cp`", "Times as long", "Relative error"], rows)
    print(f"\nThe limit is {LIMIT_MEGABYTES:.0f} MB. Over it, or wrong: {', '.join(failed) or 'none'}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
