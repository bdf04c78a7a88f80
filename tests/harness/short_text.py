"""ONNX text with constants written where they are used: `y = Reshape(x, [6, -1])`, `y = Mul(x, 0.5)`.

A literal is an int64, a float or a bool, unless it names its type: `[1, 2]:int32`. Names that start with y are the
graph's outputs.
"""

import ast
import re

import numpy as np
import onnx
from onnx import numpy_helper

from harness.onnx_text import check_rewrite, parse, random_inputs
from harness.program import assert_same, run

_OPERANDS = re.compile(r"(?<=[\w>])\(([^()]*)\)")
_TYPES = {"i": "int64", "f": "float32", "b": "bool"}


def _operands(text):
    """Splits at the commas that are outside brackets."""
    operands, depth = [""], 0
    for letter in text:
        depth += (letter == "[") - (letter == "]")
        if letter == "," and depth == 0:
            operands.append("")
        else:
            operands[-1] += letter
    return [operand.strip() for operand in operands]


def model_of(inputs, body, opset=18):
    constants = []

    def name_of(operand):
        literal, _, dtype = operand.replace("END", str(2**63 - 1)).partition(":")
        if not re.match(r"[-\d\[]|True|False", literal):
            return operand
        array = np.asarray(ast.literal_eval(literal))
        constants.append(numpy_helper.from_array(array.astype(dtype or _TYPES[array.dtype.kind]), f"c{len(constants)}"))
        return constants[-1].name

    body = _OPERANDS.sub(lambda call: f"({', '.join(map(name_of, _operands(call[1])))})", body)
    outputs = ", ".join(sorted(set(re.findall(r"\by\d*\b", body))))
    model = parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset)
    model.graph.initializer.extend(constants)
    for output, inferred in zip(model.graph.output, onnx.shape_inference.infer_shapes(model).graph.output, strict=True):
        output.type.tensor_type.elem_type = inferred.type.tensor_type.elem_type
    return model


def check_simplified(folder, inputs, before, after=None, opset=18, flags=()):
    """As check_rewrite, and then again with other values for the free sizes."""
    model = model_of(inputs, before, opset)
    check_rewrite(folder, model, after and model_of(inputs, after, opset), flags=flags)
    feeds = random_inputs(model, {"n": 2, "h": 8, "w": 6})
    assert_same(run(folder / "once.onnx", feeds), run(model, feeds))
