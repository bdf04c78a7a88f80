"""Compares conversions of real models with Paddle Inference: compare_corpus.py FOLDER_OF_CASES.

A program that comes without parameters gets made-up ones. An OCR model is compared at a second size too.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from paddle import inference
from paddle.base.proto import framework_pb2 as pb

from harness.paddle_cases import pir_operators
from harness.paddle_files import DENSE_TENSOR, record, tensor_of
from harness.program import convert, run

TOLERANCE = 1e-3


def parameter_shapes(program):
    if program.suffix == ".json":
        operators = pir_operators(json.loads(program.read_text())["program"])
        return {op["A"][3]: op["O"]["TT"]["D"][1] for op in operators if op["#"] == "p"}
    variables = (v for block in pb.ProgramDesc.FromString(program.read_bytes()).blocks for v in block.vars)
    return {v.name: list(tensor_of(v).dims) for v in variables if v.persistable and v.type.type == DENSE_TENSOR}


def made_up(name, shape, rng):
    """Scaled so that a signal neither dies nor explodes on its way through."""
    if len(shape) > 1:
        return rng.normal(0, (np.prod(shape[1:]) if len(shape) == 4 else shape[0]) ** -0.5, shape)
    is_shift = name.split("_deepcopy")[0].endswith((".b_0", "_offset", "_mean")) or ("norm" in name and ".w_1" in name)
    return rng.normal(0, 0.1, shape) if is_shift else rng.uniform(0.8, 1.2, shape)


def predict(program, parameters, x):
    config = inference.Config(str(program), str(parameters))
    config.disable_glog_info()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    predictor = inference.create_predictor(config)
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


def is_ocr(folder):
    return any(word in folder.name for word in ("ocr", "slanet", "textline"))


def compare(folder, case, scratch):
    rng = np.random.default_rng(0)
    program = scratch / f"model{Path(case['model']).suffix or '.pdmodel'}"
    parameters = program.with_suffix(".pdiparams")
    shutil.copy(folder / case["model"], program)
    if case.get("graph_only"):
        shapes = sorted(parameter_shapes(program).items())
        parameters.write_bytes(b"".join(record(made_up(*item, rng).astype(np.float32)) for item in shapes))
    else:
        shutil.copy(folder / case["weights"], parameters)
    ((name, stated),) = case["inputs"].items()
    batch, channels, height, width = stated["shape"]
    shapes = [stated["shape"], *([[batch + 1, channels, height, width + 64]] if is_ocr(folder) else [])]
    flags = ["--input-shapes", f"{name}:[N,{channels},{height},W]"] if len(shapes) > 1 else []
    model = convert(program, scratch / "model.onnx", *flags)
    # A trained detector finds nothing in noise, which would leave only zeros to compare.
    image = np.load(folder / stated["file"]) if "file" in stated else rng.uniform(-1, 1, shapes[0]).astype(np.float32)
    for shape in shapes:
        x = np.pad(image, [(0, extra) for extra in np.subtract(shape, image.shape)], "wrap")
        for got, wanted in zip(run(model, [x]), predict(program, parameters, x), strict=True):
            assert got.shape == wanted.shape, (folder, got.shape, wanted.shape)
            error = np.abs(got - wanted).max() / np.abs(wanted).max()
            print(f"{folder.name} at {shape}: error {error:.1e}")
            assert error < TOLERANCE


if __name__ == "__main__":
    cases = {file.parent: json.loads(file.read_text()) for file in sorted(Path(sys.argv[1]).glob("*/case.json"))}
    chosen = {folder: case for folder, case in cases.items() if case.get("graph_only") or is_ocr(folder)}
    assert chosen
    for folder, case in chosen.items():
        with tempfile.TemporaryDirectory() as scratch:
            compare(folder, case, Path(scratch))
