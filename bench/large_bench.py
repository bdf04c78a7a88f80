"""Peak memory on a 5 GB model, which must stay under 100 MB plus three times its largest tensor.

It needs 10 GB of free disk, and deletes its files.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from timing import MODELS, NETGRAFT, measure, measure_copy, print_table

WIDTH = 4096
LARGEST_BYTES = WIDTH * WIDTH * 4
LIMIT_MEGABYTES = 100 + 3 * LARGEST_BYTES / 1e6

Floats = npt.NDArray[np.float32]


def append_external(path: Path, name: str, values: Floats) -> TensorProto:
    tensor = TensorProto(name=name, dims=values.shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    with path.open("ab") as file:
        for key, value in {"location": path.name, "offset": file.tell(), "length": values.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        values.tofile(file)
    return tensor


def write_model(path: Path, layers: int) -> None:
    """Residual layers whose every weight must be transposed and rescaled. The first lies in a Constant node."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(WIDTH * WIDTH + layers, np.float32) / np.float32(WIDTH**0.5)
    nodes, initializers = [], []
    for i in range(layers):
        weight = append_external(path.with_suffix(".data"), f"w{i}", noise[i : i + WIDTH * WIDTH].reshape(WIDTH, WIDTH))
        if i == 0:
            nodes.append(helper.make_node("Constant", [], [weight.name], value=weight))
        else:
            initializers.append(weight)
        statistics = [f"{name}{i}" for name in ("scale", "bias", "mean", "variance")]
        initializers += [numpy_helper.from_array(rng.uniform(0.1, 0.2, WIDTH).astype("f"), name) for name in statistics]
        nodes += [
            helper.make_node("Transpose", [weight.name], [f"transposed{i}"]),
            helper.make_node("MatMul", [f"x{i}", f"transposed{i}"], [f"product{i}"]),
            helper.make_node("BatchNormalization", [f"product{i}", *statistics], [f"normal{i}"]),
            helper.make_node("Tanh", [f"normal{i}"], [f"update{i}"]),
            helper.make_node("Add", [f"x{i}", f"update{i}"], [f"x{i + 1}"]),
        ]
    first, last = (helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["N", WIDTH]) for i in (0, layers))
    graph = helper.make_graph(nodes, "large", [first], [last], initializers)
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


def evaluate(model: Path) -> Floats:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    x = np.random.default_rng(1).standard_normal((1, WIDTH), np.float32)
    return np.asarray(onnxruntime.InferenceSession(model, options).run(None, {"x0": x})[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=75, help="of 67 MB each")
    layers = parser.parse_args().layers
    # The command, its flags, and the error allowed. Extracting from end to end moves every weight.
    jobs = {
        "simplify": (["convert"], [], 1e-4),
        "extract": (["surgeon", "extract"], ["--inputs", "x0:auto:auto", "--outputs", f"x{layers}:auto"], 1e-4),
        "cast to fp16": (["convert"], ["--fp16"], 1e-2),
    }
    MODELS.mkdir(parents=True, exist_ok=True)
    rows, failed = [], []
    with tempfile.TemporaryDirectory(dir=MODELS) as folder:
        source, results = Path(folder, "large.onnx"), Path(folder, "results")
        write_model(source, layers)
        expected = evaluate(source)
        rows.append(["cp", measure_copy(source.with_suffix(".data"), results, runs=1), "", ""])
        for name, (command, flags, tolerance) in jobs.items():
            timing = measure([NETGRAFT, *command, source, "-o", results / "out.onnx", *flags], 1, results)
            written = sum(file.stat().st_size for file in results.iterdir())
            error = np.abs(evaluate(results / "out.onnx") - expected).max() / np.abs(expected).max()
            rows.append([name, timing, f"{written / 1e9:.2f} GB", f"{error:.1e}"])
            if not (timing.peak_megabytes < LIMIT_MEGABYTES and error < tolerance):
                failed.append(name)
    print_table(
        [f"{layers * LARGEST_BYTES / 1e9:.2f} GB model", "Time, peak memory", "Written", "Relative error"], rows
    )
    print(f"\nThe limit is {LIMIT_MEGABYTES:.0f} MB. Over it, or wrong: {', '.join(failed) or 'none'}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
