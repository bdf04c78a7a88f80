"""Builds engines with TensorRT for RTX, which needs no GPU for that."""

import numpy as np
from onnx import numpy_helper

from harness.onnx_text import parse, saved
from harness.program import environment, netgraft_json


def tensorrt_python():
    return str(environment("tensorrt") / "bin/python")


def build(source, target, *flags, status=0):
    return netgraft_json("convert", source, "-o", target, "--python", tensorrt_python(), *flags, status=status)


def profile(name, *shapes):
    bounds = zip(("min", "opt", "max"), shapes, strict=True)
    return [
        word for bound, shape in bounds for word in (f"--trt-{bound}-shapes", f"{name}:{list(shape)}".replace(" ", ""))
    ]


def check_three_precisions(source, folder, name, sample, output, *flags):
    """The model must be mostly weights. `sample` and `output` are shapes without the batch."""
    sizes = []
    for precision in ([], ["--fp16"], ["--int8", "--calibrate-from", "random"]):
        ranges = profile(name, *([batch, *sample] for batch in (1, 2, 8)))
        engine = build(source, folder / "model.engine", *ranges, *precision, *flags)
        assert (engine["flavor"], engine["version"][:16]) == ("rtx", "TensorRT for RTX")
        assert engine["inputs"] == [{"name": name, "dtype": "float32", "shape": [None, *sample]}]
        assert [(y["dtype"], y["shape"]) for y in engine["outputs"]] == [("float32", [None, *output])]
        assert engine["profiles"] == [{name: [[batch, *sample] for batch in (1, 2, 8)]}]
        sizes.append((folder / "model.engine").stat().st_size)
    assert sizes[1] < 0.65 * sizes[0] and sizes[2] < 0.75 * sizes[1], sizes


def residual_network(folder, width=16):
    rng = np.random.default_rng(0)
    model = parse("""g (float[n,16,8,8] x) => (float[n,10] y) {
        [first] a = Conv<pads = [1,1,1,1]>(x, w1, b1) r = Relu(a)
        [second] b = Conv<pads = [1,1,1,1]>(r, w2) s = Add(b, r)
        t = Relu(s) p = GlobalAveragePool(t) f = Flatten(p) [last] y = Gemm<transB = 1>(f, w3) }""")
    for name, shape in {"w1": (width, 16, 3, 3), "b1": (width,), "w2": (width, width, 3, 3), "w3": (10, width)}.items():
        weights = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    return saved(model, folder)
