"""How often a classifier under --int8, in TFLite Micro, chooses as it does in float32: micro_agreement.py MODEL INPUTS

INPUTS is a .npy file of real samples along its first axis. A tenth of them, and at most 200, calibrate.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tflite_micro.python.tflite_micro import runtime

from timing import NETGRAFT


def choices_in_litert(path: Path, samples: Any) -> list[int]:
    interpreter, choices = Interpreter(str(path)), []
    interpreter.allocate_tensors()
    for x in samples:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        choices.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).argmax())
    return choices


def choices_in_micro(path: Path, samples: Any) -> list[int]:
    interpreter, choices = runtime.Interpreter.from_file(str(path)), []
    for x in samples:
        interpreter.set_input(x, 0)
        interpreter.invoke()
        choices.append(interpreter.get_output(0).argmax())
    return choices


def main(model: str, inputs: str, folder: Path) -> None:
    samples = np.random.default_rng(0).permutation(np.load(inputs))[:, None]
    calibration, held_out = np.split(samples, [min(len(samples) // 10, 200)])
    (folder / "data").mkdir()
    for number, x in enumerate(calibration):
        np.save(folder / f"data/{number}.npy", x)
    convert: list[str | Path] = [NETGRAFT, "convert", model, "--batch-size", "1", "-o"]
    subprocess.run([*convert, folder / "float32.tflite"], check=True, capture_output=True)
    subprocess.run([*convert, folder / "int8.tflite", "--int8", "--load-inputs", folder / "data"], check=True)
    exact = choices_in_litert(folder / "float32.tflite", held_out)
    share = np.mean(np.equal(choices_in_micro(folder / "int8.tflite", held_out), exact))
    print(f"Top-1 agrees on {share:.1%} of {len(held_out)} held-out inputs.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2], Path(scratch))
