"""One network in every format: large_models.py FORMAT LAYERS FOLDER, in that framework's Python.

Its layers are residual, and each has a product and a batch norm to fold into it.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

WIDTH = int(os.environ.get("WIDTH", "4096"))
EPSILON = 1e-5
Floats = npt.NDArray[np.float32]


def layers(count: int) -> Iterator[tuple[Floats, list[Floats]]]:
    """A matrix of outputs by inputs, and the norm's scale, bias, mean and variance."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(WIDTH * WIDTH + count, np.float32) / np.float32(WIDTH**0.5)
    for i in range(count):
        yield noise[i : i + WIDTH * WIDTH].reshape(WIDTH, WIDTH), list(rng.uniform(0.1, 0.2, (4, WIDTH)).astype("f"))


def computed(x: Floats, count: int) -> Floats:
    for matrix, (scale, bias, mean, variance) in layers(count):
        x = x + np.tanh((x @ matrix.T - mean) / np.sqrt(variance + EPSILON) * scale + bias)
    return x


def save_onnx(count: int, folder: Path) -> None:
    """The first weight lies in a Constant node."""
    from onnx import TensorProto, helper, numpy_helper, save

    nodes, initializers = [], []
    with (folder / "model.data").open("wb") as data:
        for i, (matrix, statistics) in enumerate(layers(count)):
            weight = TensorProto(name=f"w{i}", dims=matrix.shape, data_type=TensorProto.FLOAT)
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "model.data", "offset": data.tell(), "length": matrix.nbytes}.items():
                weight.external_data.add(key=key, value=str(value))
            matrix.tofile(data)
            if i == 0:
                nodes.append(helper.make_node("Constant", [], [weight.name], value=weight))
            else:
                initializers.append(weight)
            names = [f"{name}{i}" for name in ("scale", "bias", "mean", "variance")]
            initializers += map(numpy_helper.from_array, statistics, names)
            nodes += [
                helper.make_node("Transpose", [weight.name], [f"transposed{i}"]),
                helper.make_node("MatMul", [f"x{i}", f"transposed{i}"], [f"product{i}"]),
                helper.make_node("BatchNormalization", [f"product{i}", *names], [f"normal{i}"]),
                helper.make_node("Tanh", [f"normal{i}"], [f"update{i}"]),
                helper.make_node("Add", [f"x{i}", f"update{i}"], [f"x{i + 1}"]),
            ]
    first, last = (helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["N", WIDTH]) for i in (0, count))
    graph = helper.make_graph(nodes, "large", [first], [last], initializers)
    save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "model.onnx")


def save_tensorflow(count: int, folder: Path) -> None:
    import keras

    x = first = keras.Input((WIDTH,))
    for matrix, statistics in layers(count):
        dense = keras.layers.Dense(WIDTH, use_bias=False, kernel_initializer="zeros")
        norm = keras.layers.BatchNormalization(epsilon=EPSILON)
        x = x + keras.ops.tanh(norm(dense(x)))
        dense.set_weights([matrix.T])
        norm.set_weights(statistics)
    model = keras.Model(first, x)
    model.save(folder / "model.keras")
    save_once(model, folder / "saved_model")


def save_once(model: Any, folder: Path) -> None:
    """Keras's own export stores every weight twice."""
    import tensorflow as tf

    holder = tf.Module()
    function = tf.function(model.call).get_concrete_function(tf.TensorSpec([None, WIDTH]))
    holder.held = list(function.variables)
    tf.saved_model.save(holder, str(folder), signatures=function)


def residual(base: Any, tanh: Any, *parts: Any) -> Any:
    class Residual(base):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.dense, self.norm = parts

        def forward(self, x: Any) -> Any:
            return x + tanh(self.norm(self.dense(x)))

    return Residual()


def save_torch(count: int, folder: Path) -> None:
    import torch
    from torch import nn

    model = nn.Sequential()
    for matrix, statistics in layers(count):
        dense, norm = nn.Linear(WIDTH, WIDTH, bias=False, device="meta"), nn.BatchNorm1d(WIDTH)
        dense.weight = nn.Parameter(torch.tensor(matrix))
        norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var = map(torch.tensor, statistics)
        model.append(residual(nn.Module, torch.tanh, dense, norm))
    x = torch.zeros(1, WIDTH)
    torch.jit.trace(model.eval(), x, check_trace=False).save(folder / "model.pt")
    torch.export.save(torch.export.export(model, (x,)), folder / "model.pt2")


def save_paddle(count: int, folder: Path) -> None:
    import paddle
    from paddle import nn

    parts = []
    for matrix, statistics in layers(count):
        dense, norm = nn.Linear(WIDTH, WIDTH, nn.initializer.Constant(), False), nn.BatchNorm1D(WIDTH)
        for weight, values in zip([dense.weight, *norm.parameters()], [matrix.T.copy(), *statistics], strict=True):
            weight.set_value(values)
        parts.append(residual(nn.Layer, paddle.tanh, dense, norm))
    paddle.jit.save(nn.Sequential(*parts), str(folder / "model"), [paddle.static.InputSpec([None, WIDTH])])


if __name__ == "__main__":
    savers = {"onnx": save_onnx, "tensorflow": save_tensorflow, "torch": save_torch, "paddle": save_paddle}
    savers[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3]))
